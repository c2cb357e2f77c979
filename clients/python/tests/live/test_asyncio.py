import asyncio
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import pytest

import tenure
import tenure.aio


def run(scenario, **options):
    async def main():
        async with tenure.aio.Client(id="client", **options) as client, tenure.aio.Client(id="rival") as rival:
            await asyncio.wait_for(scenario(client, rival), 30)

    asyncio.run(main())


async def queue_up(client, group):
    events = asyncio.Queue()
    latch = client.latch(group, events.put_nowait)
    assert await events.get() == tenure.Waiting()
    return latch


def test_a_task_is_cancelled_and_awaited_before_the_successor_starts(group):
    """G1"""

    async def scenario(client, rival):
        log = asyncio.Queue()

        async def task(term):
            log.put_nowait("began")
            try:
                await asyncio.Future()
            finally:
                log.put_nowait((term.reason, await successor.wait(0.2)))

        client.select(group, task)
        assert await log.get() == "began"
        successor = await queue_up(rival, group)
        assert (await rival.transfer(group)).id == "rival"
        assert log.get_nowait() == (tenure.Reason.TRANSFERRED, False)
        await successor.close()
        assert await log.get() == "began"

    run(scenario)


def test_work_holds_a_latchs_term_through_a_transfer_and_a_close(group):
    """G9"""

    async def scenario(client, rival):
        latch, moves = client.latch(group), []
        await latch.wait()
        successor = await queue_up(rival, group)

        async def work(term):
            moves.append(asyncio.create_task(rival.transfer(group)))
            await term.wait()
            await client.close()
            assert (term.reason, term.is_valid(), latch.is_leader()) == (tenure.Reason.TRANSFERRED, True, False)
            assert not await successor.wait(0.2)

        assert not await successor.run_if_leader(work)
        assert await latch.run_if_leader(work)
        assert (await moves[0]).id == "rival"

    run(scenario)


def test_the_candidates_of_a_closed_event_loop_leave(group, rival):
    """G5"""
    client = tenure.aio.Client()

    async def forget_to_close():
        await client.latch(group).wait()

    asyncio.run(forget_to_close())
    assert rival.latch(group).wait(30)
    asyncio.run(client.close())


def test_cancelling_the_wait_leaves_the_queue(group):
    """G8"""

    async def scenario(client, rival):
        async def lead():
            async with client.lead(group):
                pytest.fail("two leaders")

        async with rival.lead(group):
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(lead(), 0.2)
            await queue_up(client, group)
            assert [member.id for member in await client.participants(group)] == ["rival", "client"]

    run(scenario)


def test_a_blocked_event_loop_delays_no_renewal(group):
    async def scenario(client, rival):
        async with client.lead(group) as term:
            time.sleep(2.2)  # noqa: ASYNC251
            assert term.is_valid()
            assert await rival.check_token(group, term.token)

    run(scenario, lease=2)


def test_an_observer_follows_values_and_an_eviction_raises(group):
    """G7"""

    async def scenario(client, rival):
        async with rival.observe(group) as observer:
            assert (await anext(observer)).state is tenure.State.VACANT
            latch = client.latch(group, value="old")
            assert (await anext(observer)).leader.id == "client"
            latch.publish("new")
            async for seen in observer:
                if seen.leader.value == "new":
                    break
        await rival.evict(group, "client")
        with pytest.raises(tenure.Evicted):
            await latch.wait()

    run(scenario)


def test_a_spread_runs_a_task_for_each_shard(group):
    async def scenario(client, rival):
        led = asyncio.Queue()

        async def task(term):
            led.put_nowait(term.group)
            await term.wait()

        async with client.spread(group, 3, task):
            assert {await led.get() for _ in range(3)} == {f"{group}/{shard}" for shard in range(3)}
        assert await client.groups(group) == []

    run(scenario)


def test_a_loop_that_shuts_down_lets_a_task_clean_up(group):
    """G9"""
    steps = []

    async def main():
        started = asyncio.Event()

        async def task(term):
            try:
                started.set()
                await asyncio.Event().wait()
            finally:
                await asyncio.sleep(0.1)
                steps.append(term.is_valid())

        client.select(group, task)
        await started.wait()

    client = tenure.aio.Client()
    asyncio.run(main())
    asyncio.run(client.close())
    assert steps == [True]


def test_a_cancelled_task_saves_its_position_for_the_next_holder_of_its_slot(group):
    """G10"""

    async def scenario(client, rival):
        started = asyncio.Event()

        async def task(term):
            try:
                assert await term.checkpoint() is None
                started.set()
                await asyncio.Future()
            finally:
                await term.save("41")

        client.select(group, task, slots=1)
        await started.wait()
        with pytest.raises(TimeoutError):
            async with rival.lead(group, slots=1, timeout=0):
                pytest.fail("two leaders")
        await client.close()
        async with rival.lead(group, slots=1, timeout=0) as term:
            assert (term.group, term.slot, await term.checkpoint()) == (f"{group}/0", 0, "41")
        assert (await rival.checkpoint(term.group)).token < term.token
        latch = rival.latch(group, slots=1)
        assert await latch.wait() and latch.slot == 0
        await latch.close()
        assert latch.slot is None

    run(scenario)


@pytest.mark.parametrize("form", ["select", "spread"])
@pytest.mark.parametrize("executor", ["default", "own"])
def test_a_cancelled_tasks_thread_holds_the_term(group, form, executor):
    """G1, G9"""
    may_return = threading.Event()

    async def scenario(client, rival):
        loop, log = asyncio.get_running_loop(), asyncio.Queue()

        def work(term):
            loop.call_soon_threadsafe(log.put_nowait, term)
            may_return.wait(10)

        async def task(term):
            await (asyncio.to_thread(work, term) if executor == "default" else loop.run_in_executor(pool, work, term))

        selector = client.select(group, task) if form == "select" else client.spread(group, 1, task)
        term = await log.get()
        closing = asyncio.create_task(selector.close())
        assert not (await asyncio.wait([closing], timeout=0.2))[0]
        assert await rival.check_token(term.group, term.token)
        may_return.set()
        await closing
        assert not await rival.check_token(term.group, term.token)

    with ThreadPoolExecutor() as pool:
        run(scenario)


def test_a_selector_queues_again_when_the_thread_that_it_left_has_returned(group):
    """G1"""
    may_return = threading.Event()

    async def scenario(client, rival):
        terms = asyncio.Queue()

        async def task(term):
            asyncio.get_running_loop().run_in_executor(None, may_return.wait, 10)
            terms.put_nowait(term)

        client.select(group, task)
        await (await terms.get()).wait()
        successor = await queue_up(rival, group)
        assert [member.id for member in await client.participants(group)] == ["client", "rival"]
        may_return.set()
        await successor.wait()
        await successor.close()
        await terms.get()

    run(scenario)


def test_a_thread_that_was_left_behind_may_close_the_client(group):
    may_close = threading.Event()

    async def scenario(client, rival):
        loop, latch, threads = asyncio.get_running_loop(), client.latch(group), []

        def close():
            may_close.wait(10)
            asyncio.run_coroutine_threadsafe(client.close(), loop).result(10)

        async def work(term):
            threads.append(asyncio.create_task(asyncio.to_thread(close)))
            await asyncio.sleep(0)

        await latch.wait()
        await latch.run_if_leader(work)
        may_close.set()
        await threads[0]

    run(scenario)


def test_calls_that_never_ran_or_are_not_the_terms_hold_nothing(group):
    """G5"""
    may_return = threading.Event()

    async def scenario(client, rival):
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(1))
        other = loop.run_in_executor(None, may_return.wait, 10)
        async with client.lead(group):
            loop.run_in_executor(None, pytest.fail, "it was cancelled").cancel()
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                assert await loop.run_in_executor(pool, abs, -1) == 1
            with pytest.raises(RuntimeError, match="after shutdown"):
                loop.run_in_executor(pool, abs, -1)
        await rival.latch(group).wait()
        may_return.set()
        assert await other

    run(scenario)
