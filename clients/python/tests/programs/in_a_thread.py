"""Usage: in_a_thread.py FORM. It leads with work in `asyncio.to_thread`, which returns after a line of input.

SIGINT and SIGTERM end it. Once the client has let go of the term, the work says so.
"""

import asyncio
import contextlib
import signal
import sys
import time

import tenure.aio

form = sys.argv[1]


def work(term: tenure.aio.Term) -> None:
    print("leading", flush=True)
    while term.is_valid():
        time.sleep(0.01)
    print("left behind", flush=True)
    sys.stdin.readline()


async def task(term: tenure.aio.Term) -> None:
    await asyncio.to_thread(work, term)


async def main() -> None:
    async with tenure.aio.Client(id="leader", lease=2) as client:
        if form == "lead":
            async with client.lead("g") as term:
                await task(term)
        elif form == "latch":
            latch = client.latch("g")
            await latch.wait()
            await latch.run_if_leader(task)
        elif form == "select":
            await client.select("g", task).wait_closed()
        else:
            await client.every("g", 1, lambda term, tick: task(term)).wait_closed()


signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
with contextlib.suppress(KeyboardInterrupt):
    asyncio.run(main())
