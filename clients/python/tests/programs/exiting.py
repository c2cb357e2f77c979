"""Usage: exiting.py KIND. It leads without ever closing its client, and exits after a line of input.

Work that is told to stop says so, and returns after a second line.
"""

import asyncio
import sys
import threading
import time

import tenure
import tenure.aio

kind, is_leading = sys.argv[1], threading.Event()
options = {"id": "leader", "lease": 12, "stop_margin": 0.5}


def wind_down() -> None:
    print("stopping", flush=True)
    sys.stdin.readline()


def task(term: tenure.Term) -> None:
    is_leading.set()
    term.wait()
    wind_down()


def listen(event: tenure.Event) -> None:
    if isinstance(event, tenure.Lost):
        wind_down()
    is_leading.set()


def lead() -> None:
    with tenure.Client(**options).lead("g") as term:
        task(term)


async def leave_behind() -> None:
    await tenure.aio.Client(**options).latch("g", lambda event: None).wait()


if kind == "task":
    tenure.Client(**options).select("g", task)
elif kind == "listener":
    tenure.Client(**options).latch("g", listen)
elif kind == "block":
    threading.Thread(target=lead, daemon=True).start()
elif kind == "loop":
    asyncio.new_event_loop().run_until_complete(leave_behind())
    is_leading.set()
else:
    latch = tenure.Client(**options).latch("g")
    latch.wait()
    is_leading.set()
is_leading.wait()
print("leading", flush=True)
sys.stdin.readline()
if kind == "latch":
    print("asked", time.monotonic_ns(), latch.is_leader(), flush=True)
