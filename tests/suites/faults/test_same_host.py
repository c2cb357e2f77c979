"""On the Unix socket a proved death frees the lead at once. Anything less leaves it to the lease."""

import os
import sys
from pathlib import Path

import pytest

from faults.history import judge
from faults.scenes import LEASE_MS, contend, outlast
from lab import pb, seconds_between

pytestmark = pytest.mark.postgres_too

LONG_LEASE_MS = 10_000


@pytest.fixture
def broker(lab, store):
    return lab.broker(store, socket=True)


@pytest.fixture
def line_up(client, broker):
    """Returns a leader that is started as given, and its successor."""

    def start(*arguments, **options):
        leader, successor = client(*arguments, **options), client(broker, "successor")
        contend(leader, "g", "acts")
        contend(successor, "g", "waiting")
        return leader, successor

    return start


def test_a_killed_leader_is_replaced_at_once_also_after_adoption(broker, line_up):
    """G5"""
    leader, successor = line_up(broker.socket_address, "leader", LONG_LEASE_MS)
    broker.restart()
    broker.process.expect_log("adopted a leader")
    killed = leader.kill()
    assert seconds_between(killed, successor.expect("acts", "g").nanos) < LONG_LEASE_MS / 2000
    judge(leader, successor)


def test_a_frozen_leader_keeps_its_lease(broker, line_up):
    """G1"""
    leader, successor = line_up(broker.socket_address, "leader")
    outlast(leader.freeze(), LEASE_MS / 4000)
    assert successor.seen("elected") == []
    successor.expect("acts", "g")
    leader.thaw()
    leader.expect("lost", "g")
    judge(leader, successor)


def test_the_death_of_a_relay_frees_nothing(lab, broker, line_up):
    """G1: the broker's peer is the relay, and the leader lives on."""
    socket = lab.folder() / "relay"
    argv = [sys.executable, Path(__file__).with_name("relay.py"), socket, broker.socket_address.removeprefix("unix:")]
    relay = lab.process("relay", argv)
    relay.expect_line("listening")
    leader, successor = line_up(f"unix:{socket}", "leader")
    relay.kill()
    successor.expect("acts", "g")
    assert leader.expect("lost", "g").reason == "expired"
    judge(leader, successor)


def test_only_the_very_process_at_the_socket_is_tied(lab, broker):
    """G1: behind a relay, a client elsewhere may happen to have the relay's pid."""
    truth = {
        "pid": os.getpid(),
        "pid_namespace": os.readlink("/proc/self/ns/pid"),
        "boot_id": Path("/proc/sys/kernel/random/boot_id").read_text().strip(),
    }

    def is_tied(address, **claim):
        session = lab.session(address, "raw", lease_ms=None)
        session.send(open=pb.Open(process=pb.Process(**truth | claim)))
        return session.responses.take(lambda response: response.HasField("opened"), "opened").opened.tied

    assert is_tied(broker.socket_address)
    assert not is_tied(broker.address)
    assert not is_tied(broker.socket_address, pid=os.getppid())
    assert not is_tied(broker.socket_address, pid_namespace="pid:[1]")
    assert not is_tied(broker.socket_address, boot_id="another machine")
