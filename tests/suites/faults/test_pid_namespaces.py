"""A client in a container, on the host's Unix socket: its session is tied beyond doubt, or both sides say why not."""

import os
import sys
from pathlib import Path

import pytest

from faults.history import judge
from faults.scenes import LEASE_MS, contend
from lab import pb, seconds_between

LONG_LEASE_MS = 10_000
CONTAINER = ["unshare", "--map-root-user", "--pid", "--kill-child", "--mount-proc"]
UNTIED = "not tied to its process"

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to change user")


def relay_to(lab, broker, under=()):
    socket = lab.folder() / "relay"
    argv = [sys.executable, Path(__file__).with_name("relay.py"), socket, broker.socket_address.removeprefix("unix:")]
    relay = lab.process("relay", [*under, *argv])
    relay.expect_line("listening")
    return relay, f"unix:{socket}"


def opened(lab, address, **claim):
    claim.setdefault("boot_id", Path("/proc/sys/kernel/random/boot_id").read_text().strip())
    session = lab.session(address, "raw", lease_ms=None)
    session.send(open=pb.Open(process=pb.Process(**claim)))
    return session.responses.take(lambda response: response.HasField("opened"), "opened").opened


def warnings(process):
    return [line for line in process.stderr.history() if UNTIED in line]


def test_a_killed_leader_in_a_container_is_replaced_at_once(lab, store, language):
    """G5"""
    broker = lab.broker(store, socket=True)
    leader = lab.driver(language, broker.socket_address, "leader", LONG_LEASE_MS, under=CONTAINER)
    successor = lab.driver("rust", broker, "successor")
    contend(leader, "g", "acts")
    contend(successor, "g", "waiting")
    killed = leader.kill()
    assert seconds_between(killed, successor.expect("acts", "g").nanos) < LONG_LEASE_MS / 2000
    assert warnings(leader) + warnings(successor) + warnings(broker.process) == []
    judge(leader, successor)


def test_the_death_of_a_relay_with_the_clients_pid_frees_nothing(lab, store):
    """G1: each is the first process of its container, so only their namespaces differ."""
    broker = lab.broker(store, socket=True)
    relay, address = relay_to(lab, broker, CONTAINER)
    leader = lab.driver("rust", address, "leader", LEASE_MS, under=CONTAINER)
    successor = lab.driver("rust", broker, "successor")
    contend(leader, "g", "acts")
    contend(successor, "g", "waiting")
    leader.expect_log(UNTIED, "relay")
    relay.kill()
    successor.expect("acts", "g")
    assert leader.expect("lost", "g").reason == "expired"
    judge(leader, successor)


def test_a_claim_must_match_the_peer_in_every_part(lab, store):
    """G1: the relay stands in for a peer in a container, so that the test can make any claim for it."""
    broker = lab.broker(store, socket=True)
    relay, address = relay_to(lab, broker, CONTAINER)
    outer_pid = int(Path(f"/proc/{relay.pid}/task/{relay.pid}/children").read_text())
    truth = {"pid": 1, "pid_namespace": os.readlink(f"/proc/{outer_pid}/ns/pid")}
    answer = opened(lab, address, **truth)
    assert (answer.tied, answer.tie_warning) == (True, "")
    for claim, cause in [
        ({"pid": 2}, "relay"),
        ({"pid": outer_pid}, "relay"),
        ({"pid_namespace": "pid:[1]"}, "relay"),
        ({"pid_namespace": os.readlink("/proc/self/ns/pid")}, "relay"),
        ({"boot_id": "another machine"}, "relay"),
        ({"pid_namespace": "", "boot_id": ""}, "mount /proc"),
    ]:
        answer = opened(lab, address, **truth | claim)
        assert (answer.tied, cause in answer.tie_warning) == (False, True), claim
    assert "over TCP" in opened(lab, broker.address, **truth).tie_warning


def test_both_sides_say_once_why_there_is_no_tie(lab, store, language):
    broker = lab.broker(store, socket=True, under=CONTAINER)
    driver = lab.driver(language, broker.socket_address, "a", LONG_LEASE_MS)
    driver.lead("g")
    driver.expect_log(UNTIED, "outside the broker's pid namespace", "--pid=host")
    assert not opened(lab, broker.socket_address, pid=1, pid_namespace="pid:[1]").tied
    lab.session(broker, "other").join("marker").elected()
    broker.process.expect_log("elected", "marker")
    assert ["--pid=host" in line for line in warnings(broker.process)] == [True]

    broker.process.kill()
    broker.start()
    broker.process.expect_log("adopted a leader")
    driver.lead("h")
    driver.kill()
    assert len(warnings(driver)) == 1


def test_a_broker_does_not_believe_the_proc_of_an_outer_namespace(lab, store):
    """G1: there the peer's pid names another process."""
    broker = lab.broker(store, socket=True, under=CONTAINER[:-1])
    inner = int(Path(f"/proc/{broker.process.pid}/task/{broker.process.pid}/children").read_text())
    enter = ["nsenter", f"--target={inner}", "--user", "--preserve-credentials", "--pid"]
    driver = lab.driver("rust", broker.socket_address, "a", under=[*enter, *CONTAINER])
    driver.lead("g")
    driver.expect_log(UNTIED, "the broker's /proc")


@needs_root
@pytest.mark.parametrize("capability", ["-all", "-all,+sys_ptrace"])
def test_another_users_container_is_tied_only_with_the_capability(lab, store, capability):
    """The broker has no capability, as under deploy/tenure.service, or the one that the manual adds."""
    broker = lab.broker(store, socket=True, under=["setpriv", f"--bounding-set={capability}"])
    # The relay stands in for the other user's client. It may still reach the test's files.
    rights = ["--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
    other_user = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--pdeathsig=KILL", *rights]
    relay, address = relay_to(lab, broker, other_user)
    assert opened(lab, address, pid=relay.pid, pid_namespace=os.readlink("/proc/self/ns/pid")).tied

    relay, address = relay_to(lab, broker, ["unshare", "--pid", "--kill-child", *other_user])
    outer_pid = int(Path(f"/proc/{relay.pid}/task/{relay.pid}/children").read_text())
    answer = opened(lab, address, pid=1, pid_namespace=os.readlink(f"/proc/{outer_pid}/ns/pid"))
    assert answer.tied == ("sys_ptrace" in capability) != ("CAP_SYS_PTRACE" in answer.tie_warning)
