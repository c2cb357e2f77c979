"""The Java client as a program of its own uses it. What needs Maven is in test_java_frameworks.py."""

import re
import zipfile

import pytest

from lab import ROOT, now, seconds_between, until
from lab.certificates import Authority
from lab.driver import build

LIGHT = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
CLIENT = ROOT / "clients/java"
AROUND_THE_README = """
import tenure.client.*;

class Readme {
  public static void main(String[] arguments) throws Exception {
    %s
  }

  static void bill(long token) throws InterruptedException {
    System.out.println("began " + token + " " + System.nanoTime());
    Thread.sleep(2000);
    System.out.println("ended " + token + " " + System.nanoTime());
  }
}
"""


def program(source, *arguments):
    """The command that runs one source file on the client, as the driver's script has built it."""
    build("java")
    built = CLIENT / "target/driver"
    return ["java", *LIGHT, "-cp", f"{built / 'driver.jar'}:{(built / 'dependencies').read_text()}", source, *arguments]


def lines(process, text):
    return [line for line in process.stdout.history() if text in line]


def await_new_work(process):
    before = len(lines(process, "began "))
    until(lambda: len(lines(process, "began ")) > before, f"{process.name} to begin a piece of work")


def transfer_during_work(broker, group, leader):
    """Returns the line with which the leader began that piece of work, and the one with which it ended its last."""
    until(lambda: len(broker.api.queue(group)) == 2, "the second to queue")
    await_new_work(leader)
    broker.api.transfer(group)
    until(lambda: len(lines(leader, "ended ")) == len(lines(leader, "began ")), "the work to end")
    return lines(leader, "began ")[-1], lines(leader, "ended ")[-1]


def test_the_readmes_loop_is_safe_through_a_transfer(lab):
    """G2, G9"""
    broker = lab.broker()
    [loop, _] = re.findall(r"```java\n(.*?)```", (CLIENT / "README.md").read_text(), re.DOTALL)
    source = lab.folder() / "Readme.java"
    source.write_text(AROUND_THE_README % loop.replace("127.0.0.1:7470", broker.address))
    first = lab.process("first", program(source))
    first.expect_line("began")
    second = lab.process("second", program(source))
    _, old, ended = transfer_during_work(broker, "billing", first)[1].split()
    _, new, began = second.expect_line("began").split()
    assert int(ended) < int(began)
    assert int(old) < int(new)


def start_exiting(lab, caller):
    """Returns a leader that has just been told to call System.exit, and the client that waits behind it."""
    broker = lab.broker()
    source = CLIENT / "src/test/java/tenure/client/Exiting.java"
    leader = lab.process("leader", program(source, caller), {"TENURE_BROKER": f" {broker.address}\r\n"})
    leader.expect_line("leading")
    waiter = lab.driver("java", broker, "waiter")
    waiter.queue_up("billing")
    leader.send("exit")
    return leader, waiter


@pytest.mark.parametrize("caller", ["task", "work", "term"])
def test_work_that_exits_beside_a_closing_hook_keeps_its_term_until_the_jvm_ends(lab, caller):
    """G5, G9"""
    leader, waiter = start_exiting(lab, caller)
    assert leader.wait(timeout=20) == 3
    assert int(leader.expect_line("closed at").split()[-1]) < waiter.expect("elected", "billing").nanos


def test_a_listener_may_exit_beside_a_closing_hook(lab):
    """G5"""
    leader, waiter = start_exiting(lab, "listener")
    assert leader.wait(timeout=20) == 3
    waiter.expect("elected", "billing")


def test_a_jvm_that_hangs_in_a_shutdown_hook_stops_renewing(lab):
    """G5: the program shortens the limit to 4 s and its lease to 2 s. A unit test pins the real limit."""
    leader, waiter = start_exiting(lab, "hook")
    exited = now()
    assert seconds_between(exited, waiter.expect("elected", "billing").nanos) > 4
    assert leader.running
    leader.kill()


@pytest.mark.parametrize("winners", [("grpc-netty-shaded", "grpc-core"), ("grpc-util",)], ids=["works", "fails"])
def test_a_single_jar_with_unmerged_service_files_works_or_says_why_not(lab, winners):
    """Several of gRPC's jars have service files of the same name, and a careless build keeps only the first of each."""
    *java, jars, example = program(CLIENT / "examples/Lead.java")
    single = lab.folder() / "single.jar"
    files = {}
    for jar in sorted(jars.split(":"), key=lambda jar: not any(winner in jar for winner in winners)):
        with zipfile.ZipFile(jar) as part:
            files = {name: part.read(name) for name in part.namelist()} | files
    with zipfile.ZipFile(single, "w") as whole:
        for name, content in files.items():
            whole.writestr(name, content)
    process = lab.process("single", [*java, single, example], {"TENURE_BROKER": f"localhost:{lab.broker().port}"})
    if "grpc-core" in winners:
        process.expect_line("leading")
    else:
        process.expect_log("merge the files in META-INF/services")
        assert process.wait() == 1


def test_a_name_with_an_underscore_gets_the_whole_check_of_its_certificate(lab, authority, names):
    """The JDK refuses such names, so the client compares them itself."""
    broker = authority.broker(identity=authority.issue("DNS:shop_tenure,DNS:*.shop.test,DNS:localhost,IP:127.0.0.1"))
    for name, trusted, answer in [
        ("shop_tenure", authority, "participants"),
        ("a_1.shop.test", authority, "participants"),
        ("a_1.b.shop.test", authority, "the certificate is not for a_1.b.shop.test"),
        ("shop_tenure", Authority(lab), "certification path|signature check failed"),
    ]:
        names.point(name, [broker])
        env = {"TENURE_TLS_CA": str(trusted.cert), "TENURE_SKIP_READY": "1"}
        driver = lab.driver("java", f"{name}:{broker.port}", "driver", env=env, under=names.under, wait=False)
        driver.send("participants g")
        event = driver.events.take(lambda event: event.group == "g", "an answer")
        assert re.search(answer, " ".join([event.kind, *event.fields]), re.IGNORECASE)
