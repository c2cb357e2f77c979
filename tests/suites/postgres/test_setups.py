"""The servers, roles, URLs and poolers that people have."""

import random
from dataclasses import replace

import pytest

from lab import TENURE, free_port, until
from lab.certificates import Identity
from lab.postgres import Postgres, pgbouncer
from lab.process import run

PASSWORD, ENCODED = "open/se@same %", "open%2Fse%40same%20%25"


def refused(lab, store, *flags, env=None):
    """What a broker says that exits instead of serving."""
    process = lab.broker(store, *flags, env=env, wait=False).process
    assert process.wait() == 1, process.report()
    return "\n".join(process.stderr.history())


def hands_over(lab, first, second):
    leader = lab.session(first, "a").join("g")
    token = leader.elected()
    successor = lab.session(second, "b").join("g")
    successor.expect("waiting")
    leader.leave()
    assert successor.elected() > token


def test_brokers_that_start_together_make_one_store_and_hold_two_connections_each(lab, shared_postgres):
    store = shared_postgres.store.isolated()
    store = replace(store, query=f"?application_name={store.schema}")
    brokers = [lab.broker(store, wait=False) for _ in range(6)]
    for broker in brokers:
        broker.wait_for_health("SERVING")
    assert len({broker.api.cluster().cluster_id for broker in brokers}) == 1
    hands_over(lab, brokers[0], brokers[-1])
    count = f"SELECT count(*) FROM pg_stat_activity WHERE application_name = '{store.schema}'"
    until(lambda: shared_postgres.admin.sql(count) == "12", "two connections for each broker")


def test_each_schema_is_a_cluster_of_its_own(lab, store):
    brokers = [lab.broker(store), lab.broker(store.isolated().established())]
    for broker, name in zip(brokers, "ab", strict=True):
        lab.session(broker, name).join("g").elected()
    assert [broker.api.queue("g") for broker in brokers] == [["a"], ["b"]]


def test_a_database_that_publishes_all_its_tables_will_do(lab, server):
    server.admin.sql("CREATE PUBLICATION everything FOR ALL TABLES")
    broker = lab.broker(server.store)
    hands_over(lab, broker, broker)


def test_a_role_needs_only_a_schema_of_its_own(lab, shared_postgres):
    store = shared_postgres.store.isolated()
    store = replace(store, user=store.schema)
    shared_postgres.admin.sql(f"CREATE ROLE {store.user} LOGIN")
    assert f'CREATE SCHEMA "{store.schema}" AUTHORIZATION' in refused(lab, store)
    shared_postgres.admin.sql(f"CREATE SCHEMA {store.schema} AUTHORIZATION {store.user}")
    broker = lab.broker(store.established())
    hands_over(lab, broker, broker)


@pytest.mark.parametrize("has_tables", [False, True])
def test_a_schema_that_the_role_may_not_use_is_named_as_such(lab, shared_postgres, has_tables):
    store = shared_postgres.store.isolated()
    shared_postgres.admin.sql(f"CREATE ROLE {store.schema} LOGIN")
    if has_tables:
        store.established()
    else:
        shared_postgres.admin.sql(f"CREATE SCHEMA {store.schema}")
    store = replace(store, user=store.schema)
    assert "lacks the right USAGE" in run(TENURE, "export-store", lab.folder() / "export", *store.flags()).stderr
    assert "lacks the right USAGE" in refused(lab, store)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("UPDATE cluster SET format = 2", "has the format 2, and this version of Tenure reads 1"),
        ("UPDATE cluster SET record = '{}'", "not Tenure's record"),
        ("DROP TABLE cluster CASCADE", "--postgres-schema"),
    ],
)
def test_a_schema_that_it_cannot_read_is_left_alone(lab, store, change, message):
    store.sql(change)
    assert message in refused(lab, store)
    assert store.sql("SELECT count(*) FROM owners") == "0"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--postgres=host=localhost password=sesame"], "postgres://USER@HOST"),
        (["--postgres=postgres://me:sesame/x@localhost/db"], "%2F"),
        (["--postgres=postgres://me:sesame@localhost/db?sslmode=maybe"], "verify-full"),
        (["--postgres=postgres://me:sesame@localhost/db?sslmode=verify-ca"], "sslrootcert"),
        (["--postgres=postgres://me:sesame@localhost/db?schema=x"], "--postgres-schema"),
        (["--postgres={url}", "--postgres-schema=a;b"], "letters, digits"),
        (["--postgres={url}", "--postgres-password-file=/missing"], "/missing"),
        (["--postgres={url}", "--zookeeper=127.0.0.1:1"], "two stores"),
        (["--postgres={url}", "--embedded"], "two stores"),
        (["--postgres={url}", "--share=/a"], "--share needs --zookeeper"),
        (["--postgres={url}x"], 'database "appx" does not exist'),
        (["--postgres={url}?options=-c%20statement_timeout%3Dx"], "statement_timeout"),
        (["--postgres={url}?options=-c%20shared_buffers%3D1GB"], "shared_buffers"),
    ],
)
def test_a_mistake_in_the_options_is_named(shared_postgres, flags, message):
    flags = [flag.format(url=shared_postgres.store.url) for flag in flags]
    done = run(TENURE, "serve", f"--listen=127.0.0.1:{free_port()}", *flags)
    assert done.returncode != 0
    assert message in done.stderr
    assert "sesame" not in done.stderr


@pytest.mark.parametrize(
    "words",
    [
        ["serve", "--postgres={url}&password=sesame"],
        ["serve", "--postgres={url} password=sesame"],
        ["serve", "--postgres={url}?sslmode=require&sslrootcert=ca.pem?Password=sesame"],
        ["serve", "--postgres=postgres://tenure;pwd=sesame@{address}/app"],
        ["serve", "--postgres=postgres://localhost:12?sesame=x@{address}/app"],
        ["serve", "--postgres", "{url}", "password=sesame"],
        ["serve", "postgres://me:sesame@{address}/app"],
        ["serve", "--listen=postgresql://me:sesame@{address}/app"],
        ["import-store", "postgres://me:sesame@{address}/app"],
        ["postgres://me:sesame@{address}/app"],
    ],
)
def test_a_slip_in_typing_does_not_show_the_password(shared_postgres, words):
    done = run(TENURE, *(word.format(url=shared_postgres.store.url, address=shared_postgres.address) for word in words))
    assert done.returncode != 0
    assert "sesame" not in done.stderr.lower()
    assert "--postgres" in done.stderr


def test_a_url_in_the_wrong_variable_is_not_shown():
    done = run(TENURE, "serve", env={"TENURE_STORE_OUTAGE": "postgres://me:sesame@localhost/app"})
    assert (done.returncode, "sesame" in done.stderr, "TENURE_STORE_OUTAGE" in done.stderr) == (2, False, True)


def test_the_password_comes_from_the_url_a_variable_or_a_file_and_is_never_logged(lab, server):
    server.admin.sql(f"ALTER ROLE tenure PASSWORD '{PASSWORD}'")
    server.admit("host all tenure all scram-sha-256")
    store, file, verbose = server.store, lab.folder() / "password", "--log-level=trace"
    file.write_bytes(f"{PASSWORD}\r\n".encode())
    with_password = replace(store, user=f"tenure:{ENCODED}")
    brokers = [
        lab.broker(with_password, verbose),
        lab.broker(store, verbose, env={"PGPASSWORD": PASSWORD}),
        lab.broker(store, verbose, f"--postgres-password-file={file}"),
    ]
    logs = [refused(lab, store), refused(lab, replace(store, user="tenure:same-but-wrong"))]
    assert "--postgres-password-file" in logs[0]
    assert "password authentication failed" in logs[1]

    file.write_text("the same again")
    server.admin.sql("ALTER ROLE tenure PASSWORD 'the same again'")
    server.admin.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'tenure'")
    brokers[0].process.expect_log("password authentication failed")
    for _ in range(2):
        brokers[2].process.expect_log("connected to PostgreSQL")

    logs += [line for broker in brokers for line in broker.process.stderr.history()]
    logs.append(run(TENURE, "serve", "--help", env={"TENURE_POSTGRES": with_password.url}).stdout)
    assert [log for log in logs if any(part in log for part in ("se@same", "%40same", "same-but", "same again"))] == []


def test_the_server_s_certificate_is_checked_as_sslmode_says(lab, server, authority):
    def store(query, host="127.0.0.1"):
        return replace(server.store.via(f"{host}:{server.port}"), query=f"?{query}")

    def show(identity, rule):
        files = {"ssl_cert_file": identity.cert, "ssl_key_file": identity.key, "ssl_ca_file": authority.cert}
        server.config |= {"ssl": "on"} | {name: server.own(file) for name, file in files.items()}
        server.admit(rule)

    assert "sslmode=disable" in refused(lab, store("sslmode=require"))
    show(authority.issue("DNS:localhost"), "hostssl all tenure all trust")
    ca, stranger = f"sslrootcert={authority.cert}", Identity.request(lab.folder(), "stranger", "-x509")
    for accepted in [store(ca, "localhost"), store(f"sslmode=verify-ca&{ca}"), store("sslmode=require"), server.store]:
        lab.broker(accepted).stop()
    assert "not valid for name" in refused(lab, store(ca))
    assert "sslrootcert=FILE" in refused(lab, store("sslmode=verify-full", "localhost"))
    assert "UnknownIssuer" in refused(lab, store(f"sslmode=require&sslrootcert={stranger.cert}"))
    assert "no encryption" in refused(lab, store("sslmode=disable"))

    self_signed = Identity.request(lab.folder(), "db", "-x509", "-addext", "subjectAltName=IP:127.0.0.1")
    show(self_signed, "hostssl all tenure all cert")
    own = authority.issue(subject="tenure")
    lab.broker(store(f"sslrootcert={self_signed.cert}&sslcert={own.cert}&sslkey={own.key}"))


def test_a_standby_is_named_as_such_and_the_primary_is_found_among_several_hosts(lab, server):
    standby = Postgres(lab, standby_of=server.address)
    misled = lab.broker(standby.store, wait=False)
    misled.process.expect_log("it is a standby")
    socket = replace(server.store.via(""), query=f"?host={server.folder}&port={server.port}")
    several = server.store.via(f"127.0.0.1:{free_port()}", standby.address, server.address)
    hands_over(lab, lab.broker(several), lab.broker(socket))
    assert misled.api.health() == "NOT_SERVING"


def test_pgbouncer_works_in_session_mode_and_is_refused_in_transaction_mode(lab, shared_postgres, store):
    pooled = store.via(pgbouncer(lab, shared_postgres, "session"))
    hands_over(lab, lab.broker(pooled), lab.broker(pooled))
    pooled = store.via(pgbouncer(lab, shared_postgres, "transaction"))
    assert "pool_mode=session" in refused(lab, pooled)
    # Other programs share the pool's connections, so the broker must have left no setting there.
    assert run(*pooled.psql(), stdin="SHOW enable_seqscan").stdout == "on\n"


def test_tables_stay_flat_under_heartbeats_and_handovers(lab, store):
    """G8"""
    session = lab.session(lab.broker(store, "--store-outage=0s"), "a")
    for _ in range(300):
        candidacy = session.join("g", value="v")
        candidacy.elected()
        candidacy.leave()
        candidacy.expect("lost")
    rows = "SELECT (SELECT count(*) FROM nodes) + (SELECT count(*) FROM queues) + (SELECT count(*) FROM feed)"
    until(lambda: store.sql(rows) == "0", "the tables to empty")
    assert int(store.sql("SELECT pg_relation_size('owners') + pg_relation_size('cluster')")) <= 4 * 8192


def test_the_room_of_a_few_long_values_is_won_back(lab):
    """G8: a crash resets the server's counts of dead rows, so autovacuum must not wait for many."""
    server = Postgres(lab, {"autovacuum_naptime": "1s"})
    store = server.store.established()
    broker = lab.broker(store, "--history=off")
    session = lab.session(broker, "a")

    def overflow(table):
        return int(store.sql(f"SELECT pg_relation_size(reltoastrelid) FROM pg_class WHERE oid = '{table}'::regclass"))

    token = session.join("g").elected()
    broker.api.save("g", token, random.Random(1).randbytes(2048).hex(), 1)
    session.join_all([f"{number}{'%' * 200}" for number in range(10)])
    until(lambda: overflow("entries") and overflow("feed"), "long values in both tables")
    broker.api.save("g", token, "short", 2)
    until(lambda: overflow("entries") + overflow("feed") == 0, "their room to be won back")
