"""What the two examples of web servers share: the job, and a WSGI application."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime


def bill(token: int, tick: datetime) -> None:
    say(f"began {tick.isoformat()} with token {token}")
    time.sleep(0.3)
    with ThreadPoolExecutor() as pool:  # This fails once Python has begun to exit, so the servers close their clients.
        pool.submit(time.sleep, 0.01).result()
    say(f"ended {tick.isoformat()} with token {token}")


def say(what: str) -> None:
    os.write(1, f"{time.monotonic():.6f} worker {os.getpid()} {what}\n".encode())


def app(environ: object, start_response: Callable[..., object]) -> list[bytes]:
    start_response("200 OK", [])
    return [b"hello\n"]
