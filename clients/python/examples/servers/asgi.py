"""Runs a job twice a second in one worker of all servers: `uvicorn --workers 2 asgi:app`, in this folder."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from billing import bill
from starlette.applications import Starlette

import tenure.aio


@contextlib.asynccontextmanager
async def lifespan(app: Starlette) -> AsyncIterator[None]:
    async with tenure.aio.Client() as client:
        client.every("billing", 0.5, lambda term, tick: asyncio.to_thread(bill, term.token, tick))
        yield


app = Starlette(lifespan=lifespan)
