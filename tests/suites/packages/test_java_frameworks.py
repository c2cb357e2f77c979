"""The Java packages, built outside the checkout: the jar, the Spring Boot starter, and a port from Curator."""

import fcntl
import json
import re
import shutil
import signal
import urllib.request
from datetime import UTC, datetime
from itertools import pairwise

import pytest

from lab import ROOT, TOOLS, until
from lab.policy import write_policy
from packages.test_java import CLIENT, LIGHT, await_new_work, lines
from packages.trial import lead_in_turn, output, repository

# Builds the examples against the packages' jars and poms, and leaves the user's Maven repository without either.
REACTOR = """
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>trial</groupId>
  <artifactId>trial</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <modules>
    <module>tenure/clients/java</module>
    <module>tenure/clients/java/spring-boot-starter</module>
    <module>tenure/clients/java/examples/spring-boot</module>
    <module>tenure/clients/java/examples/spring-integration</module>
  </modules>
</project>
"""
LIVE_TESTS = ["BrokerIT", "CuratorIT", "StarterIT"]
ROLE_PATH = "/spring-integration/leader/cluster"

# A test may have to wait for the build first.
pytestmark = pytest.mark.timeout(400)


@pytest.fixture
def built(lab, tmp_path_factory, worker_id):
    """The folder of a clone that Maven has built and tested. That is slow, so all workers share one."""
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "java"
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            build(lab, folder)
    assert (folder / "BOOT-INF").exists(), "the build has failed in another test"
    return folder


def build(lab, folder):
    shutil.copytree(ROOT / "proto", folder / "origin/proto")
    output("git", "clone", f"file://{repository(folder / 'origin', 'java')}", folder / "tenure")
    (folder / "pom.xml").write_text(REACTOR)
    env = {"TENURE_BROKER": lab.broker().address, "MAVEN_OPTS": " ".join(LIGHT)}
    flags = [
        f"-Dtest={','.join(LIVE_TESTS)}",
        f"-DargLine={' '.join(LIGHT)}",
        "-Dsurefire.failIfNoSpecifiedTests=false",
        "-Dmaven.compiler.failOnWarning",
    ]
    log = output("mvn", "--batch-mode", "--no-transfer-progress", "package", *flags, env=env, cwd=folder, timeout=300)
    assert sorted(re.findall(r"Running tenure\.\w+\.(\w+)", log)) == LIVE_TESTS
    output(
        "jar",
        "--extract",
        "--file",
        example(folder, "spring-boot/target/master-standby.jar"),
        "BOOT-INF/lib",
        cwd=folder,
    )


def example(built, path):
    return built / "tenure/clients/java/examples" / path


def logged_at(line):
    return datetime.fromisoformat(line.split()[0])


def pieces(process, killed_at=None):
    """When each piece of its work began and ended, with the line that began it. Only a kill may cut one short."""
    ends = [logged_at(line) for line in lines(process, "ended ")]
    began = lines(process, "began ")
    if len(ends) < len(began):
        assert killed_at, f"{process.name} did not finish its work"
        ends.append(killed_at)
    return [(logged_at(line), end, line) for line, end in zip(began, ends, strict=True)]


def hand_over_in_every_way(broker, group, first, second, start):
    """
    The first leads and the second waits. A transfer, a SIGTERM and a kill -9 each strike in the midst of work, which
    must never overlap. Returns the lines with which the work began, in order.
    """
    until(lambda: len(broker.api.queue(group)) == 2, "both to queue", timeout=60)
    await_new_work(first)
    broker.api.transfer(group)
    until(lambda: len(broker.api.queue(group)) == 2, "the first to queue again")
    await_new_work(second)
    assert second.stop() == 128 + signal.SIGTERM
    assert len(broker.api.queue(group)) == 1, "its term was left to expire"

    third = start("third")
    until(lambda: len(broker.api.queue(group)) == 2, "the third to queue", timeout=60)
    await_new_work(first)
    first.kill()
    killed_at = datetime.now(UTC)
    await_new_work(third)
    third.stop()

    work = sorted([*pieces(first, killed_at), *pieces(second), *pieces(third)])
    for (_, ended, earlier), (began, _, later) in pairwise(work):
        assert ended <= began, f"{earlier!r} overlaps {later!r}"
    return [line for _, _, line in work]


def assert_four_rising_tokens(work):
    tokens = [int(line.split()[-1]) for line in work]
    assert tokens == sorted(tokens)
    assert len(set(tokens)) == 4


def health(service):
    port = re.search(r"started on port (\d+)", lines(service, "Tomcat started")[0])[1]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{port}/actuator/health", timeout=20) as response:
        return response.status, json.load(response)["components"]["tenure"]["details"]


def test_the_jar_runs_its_example(lab, built):
    command = ["java", *LIGHT, "-cp", built / "BOOT-INF/lib/*", example(built, "Lead.java")]
    # A JVM cannot handle Ctrl-C if its parent ignores it, and exits with 128 plus the signal's number.
    lead_in_turn(lab, command, stop=signal.SIGTERM, status=128 + signal.SIGTERM)


def test_a_scheduled_job_runs_on_one_instance_at_a_time(lab, built, authority):
    """G1, G2, G5, G9: the broker serves only clients with a certificate, which the properties name."""
    rights = {"certificate": "worker", "campaign": "master", "administer": "master"}
    policy, worker = write_policy(lab.folder() / "policy.toml", worker=rights), authority.issue("DNS:worker")
    broker = authority.broker(f"--tls-client-ca={authority.cert}", f"--policy={policy}")
    broker.api = authority.api(broker, worker)
    settings = {"brokers": broker.address, "tls-ca": authority.cert, "tls-cert": worker.cert, "tls-key": worker.key}
    properties = [f"--tenure.{name}={value}" for name, value in settings.items()]

    def start(name):
        jar = example(built, "spring-boot/target/master-standby.jar")
        return lab.process(name, ["java", *LIGHT, "-jar", jar, *properties])

    first = start("first")
    first.expect_line("Leading master", timeout=60)
    second = start("second")
    assert_four_rising_tokens(hand_over_in_every_way(broker, "master", first, second, start))
    assert all("after 20 accounts" in line for line in lines(first, "ended ") + lines(second, "ended "))


def test_a_role_moves_from_a_zookeeper_initiator_and_between_instances(lab, store, built):
    """G1, G2, G5, G7, G9: ZooKeeper's LeaderInitiator is a Curator selector on this path."""
    broker = lab.broker(store, "--share=/spring-integration/leader=lock")
    veteran = lab.peer("curator", store, "veteran")
    veteran.send("select", ROLE_PATH)
    veteran.expect("elected")

    def start(name):
        jar = example(built, "spring-integration/target/poller.jar")
        properties = [f"--tenure.roles.cluster={ROLE_PATH}", f"--tenure.id={name}"]
        return lab.process(name, ["java", *LIGHT, "-jar", jar, *properties], {"TENURE_BROKER": broker.address})

    def shown(service):
        return {"id": service.name, "connected": True, "groups": {ROLE_PATH: {"state": "standby"}}}

    services = {name: start(name) for name in ["one", "two"]}
    for service in services.values():
        service.expect_line("Started Poller", timeout=90)
        assert health(service) == (200, shown(service))
        assert not lines(service, "granted cluster") + lines(service, "polled")

    first, second = (services[name] for name in broker.api.queue(ROLE_PATH)[1:])
    veteran.leave(ROLE_PATH)
    token = int(first.expect_line("granted cluster").split()[-1])
    assert health(first)[1]["groups"] == {ROLE_PATH: {"state": "leading", "token": token}}
    assert_four_rising_tokens(hand_over_in_every_way(broker, ROLE_PATH, first, second, start))
    log = "".join(first.stdout.history())
    after_transfer = log.split("Standing by")[2].split("Leading")[0]
    assert "polled" not in after_transfer
    events = [re.findall(r"(granted|revoked) cluster", "".join(each.stdout.history())) for each in (first, second)]
    assert events == [["granted", "revoked", "granted"], ["granted", "revoked"]]


def test_a_curator_selector_is_ported_by_its_imports_and_its_constructor(lab, store, built):
    """G1, G5, G7, G9"""
    broker = lab.broker(store, "--share=/billing=lock")
    original = CLIENT / "src/test/curator/Billing.java"
    text = re.sub(r"(import org.apache.curator.*\n)+", "import tenure.client.*;\n", original.read_text())
    made = "TenureClient.builder().brokers(arguments[0]).build();"
    text = re.sub(r"CuratorFrameworkFactory\.newClient.*", made, text).replace("CuratorFramework", "TenureClient")
    ported = lab.folder() / "Billing.java"
    ported.write_text(text)
    jars = built / "BOOT-INF/lib/*"
    output("javac", *(f"-J{flag}" for flag in LIGHT), "-proc:none", "-cp", jars, ported)

    def start(name):
        return lab.process(name, ["java", *LIGHT, "-cp", f"{ported.parent}:{jars}", "Billing", broker.address, name])

    curator = ["java", *LIGHT, "-cp", TOOLS / "jars/current/*", original, store.connect, "veteran"]
    veteran = lab.process("veteran", curator)
    veteran.expect_line("first in the queue: true", timeout=60)
    first = start("first")
    broker.api.wait_for_queue("/billing", ["veteran", "first"])
    veteran.stop()
    first.expect_line("first in the queue: true")
    assert pieces(veteran)[-1][1] <= logged_at(first.expect_line("began "))
    hand_over_in_every_way(broker, "/billing", first, start("second"), start)

    last = start("last")
    await_new_work(last)
    broker.freeze()
    last.expect_line("client LOST")
    broker.thaw()
    await_new_work(last)
    last.expect_line("client RECONNECTED")
    assert [line.split()[-1] for line in lines(last, "client ")][:4] == [
        "CONNECTED",
        "SUSPENDED",
        "LOST",
        "RECONNECTED",
    ]
