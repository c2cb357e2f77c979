"""PostgreSQL restarts, crashes, fails over, is restored and fills up; brokers freeze and lose their answers."""

import shutil

import pytest

from faults.history import judge
from faults.scenes import contend, outlast
from lab import TENURE, Broker, Direction, now, seconds_between, until
from lab.postgres import NOBODY, UNPRIVILEGED, Postgres, private_folder, program, succeed

SHORT_WAIT = "--postgres-max-lease=5s"
OUTAGE_S, HORIZON_S = 5, 7
# With these, a commit that does not wait for the disk stays in the server's memory.
LAZY_WRITER = {"wal_writer_delay": "10s", "bgwriter_lru_maxpages": 0, "autovacuum": "off"}


@pytest.mark.parametrize("outage", ["restart", "crash", "freeze", "black hole"])
def test_an_outage_of_five_seconds_ends_no_term(lab, server, client, outage):
    """G6"""
    link = lab.link(server.address)
    brokers = [lab.broker(server.store.via(link.address)) for _ in range(3)]
    leaders = [client(broker, f"g{index}") for index, broker in enumerate(brokers)]
    for leader in leaders:
        leader.send("select", leader.name)
    tokens = [leader.expect("elected").token for leader in leaders]

    began = now()
    if outage == "freeze":
        server.freeze()
    elif outage == "black hole":
        link.black_hole()
    else:
        # The link makes the outage last its full time, however quickly the server is back.
        link.cut()
        server.stop() if outage == "restart" else server.crash()
        server.start()
    outlast(began, OUTAGE_S)
    server.thaw() if outage == "freeze" else link.heal()

    outlast(began, HORIZON_S + 2)
    assert [leader.seen("stopping", "lost", "error") for leader in leaders] == [[]] * 3
    assert all(brokers[0].api.check_token(f"g{index}", token) for index, token in enumerate(tokens))


@pytest.mark.parametrize("witness", ["a broker survives", "nobody survives"])
def test_a_promoted_standby_that_lacks_commits_makes_no_second_leader(lab, server, client, witness):
    """G1, G2: the leader's node never reaches the standby, and its broker never learns of the failover."""
    replication = lab.link(server.address)
    standby = Postgres(lab, standby_of=replication.address)
    both = server.store.via(server.address, standby.address)
    cut_off = lab.broker(server.store, SHORT_WAIT)
    other = lab.broker(both, SHORT_WAIT, start=witness == "a broker survives")
    leader = client(cut_off, "leader")
    standby.catch_up_with(server)
    replication.cut()
    token = contend(leader, "g", "acts")

    server.crash()
    assert standby.store.nodes() == []
    standby.promote()
    if witness == "nobody survives":
        other.start(wait=False)
    other.process.expect_log("starts over")
    successor = client(other, "successor")
    assert contend(successor, "g", "acts") > token
    assert leader.expect("lost", "g").reason == "expired"
    judge(leader, successor)


@pytest.mark.parametrize("backup", ["files", "dump", "none"])
def test_a_restored_or_emptied_store_makes_no_second_leader(lab, server, client, backup):
    """G1, G2: a copy of the files has the same timeline, so only the broker that has seen later writes can tell."""
    link, copy = lab.link(server.address), server.folder / "copy"
    if backup == "files":
        server.stop()
        succeed("cp", "-a", server.data, copy)
        server.start()
    dump = succeed(program("pg_dump"), "--schema=tenure", server.store.url) if backup == "dump" else ""
    cut_off, other = lab.broker(server.store.via(link.address), SHORT_WAIT), lab.broker(server.store, SHORT_WAIT)
    leader, successor = client(cut_off, "leader"), client(other, "successor")
    token = contend(leader, "g", "acts")
    other.api.wait_for_queue("g", ["leader"])

    link.cut()
    if backup == "files":
        server.crash()
        shutil.rmtree(server.data)
        copy.rename(server.data)
        server.start()
    else:
        other.freeze()
        server.store.sql(f"DROP SCHEMA tenure CASCADE; {dump}")
        other.thaw()
    other.process.expect_log("may have lost data")
    assert contend(successor, "g", "acts") > token
    judge(leader, successor)
    link.heal()
    cut_off.process.expect_log("may have lost data")
    contend(client(cut_off, "late"), "g", "waiting")


def test_a_server_s_own_defaults_lose_no_node_in_a_crash(lab, client):
    """G1, G6"""
    server = Postgres(lab, LAZY_WRITER)
    server.store.established()
    defaults = ["synchronous_commit = off", "default_transaction_isolation = serializable", "statement_timeout = 1"]
    server.admin.sql(";".join(f"ALTER ROLE tenure SET {default}" for default in defaults))
    brokers = [lab.broker(server.store) for _ in range(2)]
    lab.session(brokers[1], "crowd").join_all([f"many/{index}" for index in range(1000)])[-1].elected()
    leader = client(brokers[0], "leader")
    token = leader.lead("g").token
    server.crash()
    server.start()
    assert len(server.admin.nodes()) == 1001
    for _ in range(2):
        brokers[0].process.expect_log("connected to PostgreSQL")
    assert brokers[0].api.check_token("g", token)
    assert leader.seen("lost") == []


@pytest.fixture
def unflushed(lab):
    """A leader has resigned, and its successor on another broker leads, while the delete is only in memory.

    No heartbeat flushes the log, and the server stalls between the delete and its flush.
    """
    server = Postgres(lab, LAZY_WRITER)
    store = server.store.established()
    links = [lab.link(server.address) for _ in range(2)]
    # Nobody is fenced within a test.
    old, new = (lab.broker(store.via(link.address), "--store-outage=120s", "--history=off") for link in links)
    leader = lab.session(old, "a", 30_000).join("g")
    new.api.save("g", leader.elected(), "saved")
    successor = lab.session(new, "b", 30_000).join("g")
    successor.expect("waiting")
    store.sql("""
        CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF pg_postmaster_start_time() < TG_ARGV[0]::timestamptz THEN
                PERFORM pg_sleep(60);
            END IF;
            RETURN NULL;
        END $$;
        SELECT format('CREATE TRIGGER stall BEFORE %s ON %s EXECUTE FUNCTION stall(%L)', event, name, now())
        FROM (VALUES ('DELETE', 'queues'), ('UPDATE', 'owners')) targets (event, name) \\gexec
    """)
    stalled = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    until(lambda: store.sql(stalled) == "2", "both heartbeats to stall")
    [log_writer] = server.admin.sql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'").split()
    succeed("kill", "-STOP", log_writer)
    leader.leave()
    token = successor.elected()
    assert "lost" not in leader.heard()
    links[0].cut()
    return server, links, lambda: new.api.checkpoint("g", token)


@pytest.mark.parametrize("survivor", ["the old leader's broker", "the new leader's broker"])
def test_a_resigned_node_that_a_crash_brings_back_is_deleted_again(unflushed, survivor):
    """G5, G8"""
    server, links, _ = unflushed
    links[1].cut()
    server.crash()
    server.start()
    resigned, kept = server.store.nodes("g")
    links[survivor == "the new leader's broker"].heal()
    until(lambda: server.store.nodes("g") == [kept], f"{resigned} to go again")


def test_no_crash_brings_a_resigned_node_back_once_its_successor_has_read_the_checkpoint(unflushed):
    """G10"""
    server, links, read_checkpoint = unflushed
    server.store.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE query LIKE 'CALL release%'")
    assert read_checkpoint() == "saved"
    links[1].cut()
    server.crash()
    server.start()
    assert len(server.store.nodes("g")) == 1


@pytest.mark.parametrize("fault", [Broker.kill, Broker.freeze, Broker.stop])
def test_losing_a_broker_changes_no_leader_token_or_order(lab, store, client, fault):
    """G1, G6"""
    first, second = lab.broker(store), lab.broker(store, start=False)
    drivers = [client([first, second], name) for name in "abc"]
    for driver, outcome in zip(drivers, ["acts", "waiting", "waiting"], strict=True):
        contend(driver, "g", outcome, f"value={driver.name}")
    before = first.api.get_leader("g")
    second.start()
    fault(first)
    until(lambda: store.sql("SELECT count(*) FROM owners") == "1", "the lost broker to be fenced and cleared")
    assert second.api.get_leader("g") == before
    assert [driver.seen("lost") for driver in drivers] == [[]] * 3
    judge(*drivers)


def test_a_broker_that_freezes_in_the_middle_of_its_writes_holds_nobody_up(lab, store, client):
    """G1, G5"""
    frozen, other = lab.broker(store, "--log-level=warn"), lab.broker(store)
    leader, successor = client(frozen, "leader"), client(other, "successor")
    contend(leader, "g", "acts")
    contend(successor, "g", "waiting")
    # The broker's batch waits for this lock, and so runs only once the broker is frozen.
    blocker = lab.process("psql", store.psql())
    blocker.send(f"BEGIN; SELECT 'held' FROM {store.schema}.cluster FOR UPDATE;")
    blocker.expect_line("held")
    lab.session(frozen, "crowd").join_all([f"many/{index}" for index in range(3000)])
    waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE 'CALL %'"
    until(lambda: store.sql(waiting) != "0", "a write to be under way")
    began = frozen.freeze()
    blocker.close_input()

    assert seconds_between(began, successor.lead("other").nanos) < HORIZON_S / 2
    successor.expect("acts", "g")
    until(lambda: len(store.nodes()) == 2, "the frozen broker's nodes to go")
    frozen.thaw()
    frozen.process.expect_log("has fenced this one")
    contend(client(frozen, "late"), "g", "waiting")
    judge(leader, successor)


def test_a_write_that_arrives_after_its_broker_has_given_up_on_it_makes_no_node(lab, store):
    """G8"""
    # The broker would otherwise raise the offset when it connects again, and that alone would make the old write fail.
    succeed(TENURE, "raise-tokens", f"--above={2**60}", *store.flags())
    slow = lab.link(store.servers)
    balancer = lab.link(slow)
    broker = lab.broker(store.via(balancer.address), "--history=off")
    session = lab.session(broker, "a", 20_000)
    # This has the broker prepare its statements, so that the join is one message.
    session.join("first").elected()

    slow.hold(Direction.TO_SERVER)
    balancer.backends = [store.servers]
    session.join("g").elected()
    slow.release()
    until(lambda: not slow.is_in_use, "the server to read the old connections to their end")
    assert len(store.nodes("g")) == 1


def test_a_broker_that_can_beat_but_not_write_lets_itself_be_fenced(lab, store, client):
    """G5"""
    link = lab.link(store.servers)
    crippled, other = lab.broker(store.via(link.address), "--store-outage=2s"), lab.broker(store)
    leader, successor = client(crippled, "leader", 2000), client(other, "successor")
    contend(leader, "g", "acts")
    contend(successor, "g", "waiting")
    link.backends = []
    owner = "(SELECT owner FROM nodes ORDER BY created LIMIT 1)"
    # The link keeps the connection for heartbeats, and the other one can no longer write.
    store.sql(f"UPDATE owners SET link = link + 1 WHERE name = {owner}")
    leader.send("leave", "g")
    successor.expect("acts", "g")
    judge(leader, successor)


def test_on_a_full_disk_joins_are_refused_and_terms_go_on_and_are_handed_over(lab, client):
    """G5, G6: the tables have a small file system of their own. A full log would stop the server, as in any outage."""
    small = private_folder(lab)
    user = NOBODY if UNPRIVILEGED else small.stat().st_uid
    mount = f'mount -t tmpfs -o size=2m,mode=700 none {small} && exec unshare --map-user={user} "$@"'
    server = Postgres(lab, under=["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"])
    server.admin.sql(
        f"CREATE TABLESPACE small OWNER tenure LOCATION '{small}'; ALTER ROLE tenure SET default_tablespace = small"
    )
    store = server.store.established()
    brokers = [lab.broker(store) for _ in range(2)]
    leader, successor = client(brokers[0], "leader"), client(brokers[1], "successor")
    contend(leader, "g", "acts")
    contend(successor, "g", "waiting")
    store.sql("""
        CREATE TABLE ballast (filling text);
        DO $$ BEGIN LOOP INSERT INTO ballast VALUES (repeat('x', 1000)); END LOOP;
        EXCEPTION WHEN disk_full THEN NULL; END $$
    """)
    crowd = lab.session(brokers[0], "crowd")
    crowd.join_all([f"many/{index}" for index in range(500)], value="v" * 1000)
    refusal = crowd.events.take(lambda event: event.HasField("lost"), "a refusal")
    assert "no room" in str(refusal)

    # The feed's pages may still have a gap for a short message, so this makes sure that they have none.
    store.sql("""
        CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
        CREATE TRIGGER no_room BEFORE INSERT ON feed EXECUTE FUNCTION no_room()
    """)
    assert leader.seen("lost") == []
    leader.leave("g")
    successor.expect("acts", "g")
    store.sql("DROP TABLE ballast; DROP FUNCTION no_room CASCADE")
    leader.lead("later")
    judge(leader, successor)
