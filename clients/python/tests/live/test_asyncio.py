import asyncio
import time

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
