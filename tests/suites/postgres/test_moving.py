"""A cluster moves from one store to another, as docs/stores.md describes."""

import json
from dataclasses import replace

import pytest

from faults.history import judge
from faults.scenes import contend
from lab import TENURE
from lab.process import run

# Far ahead of the wall clock, which therefore cannot keep the tokens rising by itself.
HIGH = 2**60


def tenure(*arguments):
    done = run(TENURE, *arguments, timeout=120)
    return done.returncode, done.stdout + done.stderr


@pytest.fixture
def place(lab, request, shared_postgres):
    """Gives a broker that has not been started, on a store of that kind, and the flags that name the store."""

    def make(kind, is_new):
        if kind == "embedded":
            broker = lab.broker(None, "--embedded", start=False)
            return broker, [f"--data-dir={broker.data_dir}"]
        server = shared_postgres if kind == "postgres" else request.getfixturevalue("shared_zookeeper")
        store = server.store.isolated() if is_new else server.store.isolated().established()
        return lab.broker(store, start=False), store.flags()

    return make


@pytest.mark.parametrize(
    ("source", "target"), [("zookeeper", "postgres"), ("embedded", "postgres"), ("postgres", "zookeeper")]
)
def test_a_move_keeps_tokens_rising_and_checkpoints_and_drains(lab, place, client, source, target):
    """G1, G2, G10"""
    (old, old_flags), (new, new_flags), file = place(source, False), place(target, True), lab.folder() / "export"
    assert tenure("raise-tokens", f"--above={HIGH}", "--create", *old_flags)[0] == 0
    old.start()
    leader = client(old, "leader")
    token = contend(leader, "g", "acts")
    old.api.save("g", token, "größe\n42")
    assert tenure("drain", "web-1", f"--broker={old.address}")[0] == 0
    status, output = tenure("export-store", file, *old_flags)
    assert status == 1
    assert "broker" in output

    old.stop()
    assert tenure("export-store", file, *old_flags)[0] == 0
    status, output = tenure("import-store", file, "--wait=5s", *new_flags)
    assert (status, output[:32]) == (0, "imported 1 checkpoints, 1 drains")
    new.move_to(old.address)
    new.start()
    successor = client(new, "successor")
    successor.send("join", "other")
    assert successor.expect("elected", "other").token > token
    assert leader.expect("elected", "g").token > token
    assert new.api.checkpoint("g") == "größe\n42"
    assert "web-1" in tenure("drain", f"--broker={new.address}")[1]
    judge(leader)


def test_an_import_waits_out_the_old_leases_and_discards_nothing_unasked(lab, store):
    file, other = lab.folder() / "export", store.isolated().established()
    for each, value in [(store, "moved"), (other, "in the way")]:
        broker = lab.broker(each)
        broker.api.save("g", lab.session(broker, "a").join("g").elected(), value)
        broker.kill()
    assert "no store there" in tenure("export-store", file, *store.isolated().flags())[1]
    assert tenure("export-store", file, *store.flags())[0] == 0

    status, output = tenure("import-store", file, *other.flags())
    assert status == 1
    assert "--replace" in output
    assert tenure("import-store", file, "--replace", *other.flags())[0] == 0
    assert json.loads(other.sql("SELECT record FROM cluster"))["wait_ms"] == 31_000
    entries = "SELECT path, data FROM entries ORDER BY path"
    assert other.sql(entries) == store.sql(entries)

    file.write_text("{}")
    assert "export-store has not written it" in tenure("import-store", file, *other.flags())[1]


def exported_wait(lab, flags):
    file = lab.folder() / "export"
    status, output = tenure("export-store", file, *flags)
    assert status == 0, output
    return json.loads(file.read_text())["wait_ms"]


def test_the_exported_wait_covers_leases_that_the_export_s_own_options_would_not_allow(lab, store):
    """G1"""
    broker = lab.broker(store, "--postgres-max-lease=60s")
    lab.session(broker, "a").join("g").elected()
    broker.kill()
    assert exported_wait(lab, store.flags()) == 60_000


def test_the_exported_wait_covers_the_longest_session_that_zookeeper_grants(lab, shared_zookeeper):
    """G1"""
    store = shared_zookeeper.store.isolated().established()
    broker = lab.broker(replace(store, session_ms=60_000))
    lab.session(broker, "a").join("g").elected()
    broker.kill()
    assert exported_wait(lab, store.flags()) == 60_000


def test_the_export_of_a_restored_store_has_the_wait_for_the_leases_that_it_forgot(lab, store):
    """G1"""
    assert exported_wait(lab, store.flags()) == 0
    store.sql("UPDATE cluster SET lineage = 'that of the original'")
    assert exported_wait(lab, store.flags()) == 31_000


@pytest.mark.parametrize("kind", ["embedded", "postgres", "zookeeper"])
def test_a_wait_that_no_broker_has_sat_out_is_exported_again(lab, place, kind):
    """G1"""
    (_, flags), file = place(kind, True), lab.folder() / "export"
    file.write_text(json.dumps({"format": 1, "highest_token": 1, "wait_ms": 45_000, "entries": {}}))
    assert tenure("import-store", file, *flags)[0] == 0
    assert exported_wait(lab, flags) == 45_000


@pytest.mark.parametrize("kind", ["embedded", "postgres", "zookeeper"])
def test_only_the_command_that_has_the_option_suggests_making_a_missing_store(lab, place, kind):
    _, flags = place(kind, True)
    status, output = tenure("export-store", lab.folder() / "export", *flags)
    assert (status, "there is no store" in output, "--create" in output) == (1, True, False)
    assert "--create" in tenure("raise-tokens", "--above=1", *flags)[1]
