"""`tenure campaign` and `tenure observe`."""

import fcntl
import http.client
import json
import os
import signal
import subprocess
from contextlib import contextmanager

import pytest

from lab import PATIENCE, TENURE, free_port, until
from lab.process import environment, run


@contextmanager
def printing_to(stream, broker, *arguments):
    argv = [TENURE, *arguments, "--broker", broker.address]
    with subprocess.Popen(argv, stdout=stream, stderr=stream, env=environment()) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_resigns_every_group(lab, broker, number):
    """G3, G5"""
    first = lab.cli(broker, "campaign", "x", "y", "x", "--id=first", "--lease=60s")
    tokens = {group: first.expect(event="elected", group=group)["token"] for group in "xy"}
    second = lab.cli(broker, "campaign", "x", "--id=second")
    assert second.expect() == {"event": "waiting", "group": "x"}
    first.signal(number)
    assert first.wait() == 0
    for group, token in tokens.items():
        first.expect(event="lost", group=group, token=token, reason="resigned")
    assert len(first.objects()) == 4
    assert second.expect(event="elected")["token"] > tokens["x"]


def test_it_exits_when_evicted_from_its_last_group(lab, broker):
    campaign = lab.cli(broker, "campaign", "x", "y", "--id=a")
    campaign.expect(event="elected", group="x")
    campaign.expect(event="elected", group="y")
    broker.api.evict("x", "a")
    campaign.expect(event="lost", group="x", reason="evicted")
    campaign.expect_log('evicted from "x"')
    assert broker.api.queue("y") == ["a"]
    broker.api.evict("y", "a")
    assert campaign.wait() == 79


@pytest.mark.parametrize("command", [["campaign"], ["observe"], ["run", "--", "true"]], ids=lambda words: words[0])
def test_a_refusal_ends_it(ask, command):
    done = ask(command[0], "/not/shared", *command[1:])
    assert done.returncode == 77
    assert "share" in done.stderr


def test_it_says_that_there_is_no_broker_and_keeps_trying(lab):
    broker = lab.broker(start=False)
    campaign, observe = lab.cli(broker, "campaign", "x", "--id=a"), lab.cli(broker, "observe", "x")
    wrapper = lab.cli(broker, "run", "y", "--", "true")
    for process in (campaign, observe, wrapper):
        process.expect_log(f"no broker at {broker.address}", "tenure serve", "still trying")
    first = observe.expect()
    assert (first["group"], first["state"]) == ("x", "unknown")
    broker.start()
    observe.expect(state="led", id="a", token=campaign.expect(event="elected")["token"])
    assert wrapper.wait() == 0


def test_observers_follow_the_leader_and_its_value(lab, broker):
    """G7"""
    observe = lab.cli(broker, "observe", "x")
    observe.expect(state="vacant")
    campaign = lab.cli(broker, "campaign", "x", "--id=a", "--value=one", "--value-stdin")
    token = campaign.expect(event="elected")["token"]
    observe.expect(id="a", token=token, value="one")
    campaign.send("two\r")
    observe.expect(id="a", token=token, value="two")
    assert campaign.stop() == 0
    observe.expect(state="vacant")
    assert observe.stop() == 0


def test_priorities_and_preemption(lab, broker):
    low = lab.cli(broker, "campaign", "x", "--id=low", "--priority", "-1")
    low.expect(event="elected")
    lab.cli(broker, "campaign", "x", "--id=patient").expect(event="waiting")
    lab.cli(broker, "campaign", "x", "--id=high", "--priority=1", "--preempt").expect(event="elected")
    low.expect(event="lost", reason="preempted")
    broker.api.wait_for_queue("x", ["high", "patient", "low"])


def test_shards_are_shared_and_handed_back(lab, broker):
    def leaders():
        return sorted(group.leader.id for group in broker.api.groups("set/"))

    first = lab.cli(broker, "campaign", "set", "--shards=6", "--id=a")
    until(lambda: leaders() == list("aaaaaa"), "a to lead all")
    second = lab.cli(broker, "campaign", "set", "--shards=6", "--id=b")
    until(lambda: leaders() == list("aaabbb"), "even shares")
    moved = first.expect(event="lost", reason="rebalanced")
    assert second.expect(event="elected", group=moved["group"])["token"] > moved["token"]
    assert first.stop() == 0
    until(lambda: leaders() == list("bbbbbb"), "b to lead all")
    events = [line["event"] for line in first.objects()]
    assert events.count("elected") == events.count("lost")


@pytest.mark.parametrize("command", ["campaign", "observe"])
def test_it_ends_quietly_when_its_reader_has_gone(broker, command):
    """G5"""
    done = run("bash", "-o", "pipefail", "-c", f"{TENURE} {command} x --broker {broker.address} | head -1")
    assert (done.returncode, done.stderr, done.stdout[:3]) == (0, "", "x: ")
    assert broker.api.queue("x") == []


def test_a_full_disk_is_an_error(broker):
    done = run("sh", "-c", f"{TENURE} campaign x --broker {broker.address} >/dev/full")
    assert (done.returncode, broker.api.queue("x")) == (1, [])
    assert "cannot write to standard output" in done.stderr


def test_a_reader_that_never_reads_delays_no_resignation(broker):
    """G5"""
    unread, full = os.pipe()
    with open(unread), open(full, "wb", buffering=0) as stream:
        stream.write(bytes(fcntl.fcntl(full, fcntl.F_GETPIPE_SZ)))
        with printing_to(stream, broker, "campaign", "x", "--id=a", "--lease=60s") as campaign:
            broker.api.wait_for_queue("x", ["a"])
            campaign.terminate()
            assert campaign.wait(PATIENCE) == 0
    assert broker.api.queue("x") == []


def request(port, method="GET"):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    connection.request(method, "/ready")
    return connection


def fetch(port, method="GET"):
    response = request(port, method).getresponse()
    assert response.status == 405 or response.headers["cache-control"] == "no-store"
    return response


def test_http_says_who_leads(lab, broker):
    ports = free_port(), free_port()
    token = lab.cli(broker, "campaign", "x", f"--http=127.0.0.1:{ports[0]}").expect(event="elected")["token"]
    lab.cli(broker, "campaign", "x", f"--http=127.0.0.1:{ports[1]}").expect(event="waiting")
    body = json.load(fetch(ports[0]))
    assert 0 < body.pop("valid_for_ms") <= 5000
    assert body == {"group": "x", "leader": True, "token": token}
    head = fetch(ports[0], "HEAD")
    assert (head.status, head.headers["tenure-token"]) == (200, str(token))
    assert 0 < int(head.headers["tenure-valid-for-ms"]) <= 5000
    assert [fetch(ports[1], method).status for method in ("GET", "HEAD", "POST")] == [503, 503, 405]
    broker.api.transfer("x")
    assert fetch(ports[0]).status == 503


def test_http_answers_no_to_a_request_that_waited_out_a_freeze(lab, broker):
    """G1"""
    port = free_port()
    first = lab.cli(broker, "campaign", "x", "--lease=1s", f"--http=127.0.0.1:{port}")
    first.expect(event="elected")
    first.freeze()
    pending = request(port)
    lab.session(broker, "second").join("x").elected()
    first.thaw()
    assert pending.getresponse().status == 503
