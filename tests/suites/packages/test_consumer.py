"""The Rust client's example of a spread that resumes from checkpoints."""

import itertools
import signal
import threading

import pytest

from lab import ROOT, until
from packages.trial import output

SHARDS = 4
BATCH = 10


@pytest.mark.timeout(900)
def test_no_item_is_skipped_through_kills_and_rebalances(lab, store):
    """G6, G10"""
    output("cargo", "build", "--locked", "--workspace", "--example", "consume", cwd=ROOT, timeout=840)
    brokers = [lab.broker(store, socket=True) for _ in range(2)]
    folder, consumers, written, enough = lab.folder(), [], [], threading.Event()

    def produce():
        for number in itertools.count():
            with (folder / str(number % SHARDS)).open("a") as file:
                file.write(f"{number}\n")
            written.append(f"lines/{number % SHARDS} {number}")
            if enough.wait(0.002):
                return

    def start():
        # On a Unix socket, a consumer's death is noticed at once.
        env = {"TENURE_BROKER": ",".join(broker.socket_address for broker in brokers)}
        argv = [ROOT / "target/debug/examples/consume", folder, SHARDS]
        consumers.append(lab.process(f"consumer {len(consumers)}", argv, env))
        consumers[-1].expect_line("lines/")
        return consumers[-1]

    def handled():
        return [line for consumer in consumers for line in consumer.stdout.history()]

    for shard in range(SHARDS):
        (folder / str(shard)).touch()
    producer = threading.Thread(target=produce)
    producer.start()
    lab.at_exit(lambda: (enough.set(), producer.join()))
    first, second = start(), start()
    first.kill()
    third = start()
    brokers[0].kill()
    start()
    second.signal(signal.SIGINT)
    assert second.wait() == 0
    third.kill()
    enough.set()
    producer.join()

    until(lambda: set(handled()) == set(written), "every item to be handled")
    # Only the two kills may repeat items: a batch for each shard at most.
    assert len(handled()) - len(written) <= 2 * SHARDS * BATCH
