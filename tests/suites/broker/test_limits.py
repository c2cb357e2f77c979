"""What one client can cost the broker."""

import itertools

import grpc
import pytest

from lab import PATIENCE, duration, now, pb
from lab.generated.leadership_pb2_grpc import LeadershipStub

GROUP_LIMIT = 16_384
SESSION_LIMIT = 200_000


def assert_exhausted(candidacy, limit):
    lost = candidacy.expect("lost").lost
    assert (lost.reason, lost.code) == (pb.REASON_REFUSED, grpc.StatusCode.RESOURCE_EXHAUSTED.value[0])
    assert lost.HasField("retry_after")
    assert str(limit) in lost.message.replace(",", "")


def narrow_channel(broker):
    # Without a fixed window, gRPC would go on reading for the application.
    return grpc.insecure_channel(broker.address, [("grpc.http2.bdp_probe", 0), ("grpc.enable_http_proxy", 0)])


def test_a_full_broker_refuses_one_more(lab):
    broker = lab.broker(None, "--max-candidacies=12")
    session = lab.session(broker, "early")
    session.join_all([f"g{index}" for index in range(12)])
    session.expect_many(12, "elected")
    assert_exhausted(lab.session(broker, "late").join("g"), 12)


@pytest.mark.postgres_too
def test_latches_on_a_full_broker_can_join_again(lab, store):
    """G5"""
    broker = lab.broker(store, "--max-candidacies=60")
    client = lab.driver("rust", broker, "client", 1000)
    client.send("many", "g", 60)
    client.expect_many(60, "elected")
    broker.freeze()
    client.expect_many(60, "lost")
    broker.thaw()
    client.expect_many(60, "elected")


def test_a_full_group_refuses_one_more(lab):
    broker = lab.broker()
    crowd = lab.session(broker, "crowd", 30_000)
    leader, successor, *_ = crowd.join_all(["g"] * GROUP_LIMIT)
    crowd.expect_many(GROUP_LIMIT - 1, "waiting", timeout=120)
    latecomer = lab.session(broker, "latecomer")
    assert_exhausted(latecomer.join("g"), GROUP_LIMIT)

    leader.leave()
    leader.expect("lost")
    successor.elected()
    latecomer.join("g").expect("waiting")
    assert len(broker.api.queue("g")) == GROUP_LIMIT


def test_a_full_session_refuses_one_more(lab):
    broker = lab.broker()
    session = lab.session(broker, "greedy", 30_000)
    # In steps, so that renewals do not queue behind them all.
    for step in range(SESSION_LIMIT // 10_000):
        session.join_all([f"{step}/{index}" for index in range(10_000)])
        session.expect_many(10_000, "elected")
        session.events.drain()
    assert_exhausted(session.join("one-more"), SESSION_LIMIT)
    lab.session(broker, "modest").join("one-more").elected()


def test_observers_that_stop_reading_cost_little_and_delay_nobody(lab):
    """G7, G8"""
    broker = lab.broker()
    session = lab.session(broker, "leader", 12_000)
    leader = session.join("g")
    leader.elected()
    with narrow_channel(broker) as channel:
        stalled = [
            LeadershipStub(channel).Observe(pb.ObserveRequest(group="g"), timeout=5 * PATIENCE) for _ in range(40)
        ]
        for observer in stalled:
            next(observer)
        attentive = broker.api.stub.Observe(pb.ObserveRequest(group="g"), timeout=5 * PATIENCE)
        before = broker.process.resident_mib()

        # Queued for all of them, these would take 80 MiB.
        values = [f"{index:01024}" for index in range(2000)]
        for value in values:
            session.send(publish=[pb.Publish(candidacy=leader.join.candidacy, value=value)])
            while next(attentive).leader.value != value:
                pass
        assert broker.process.resident_mib() - before < 40

        caught_up = []
        while values[-1] not in caught_up[-1:]:
            caught_up.append(next(stalled[0]).leader.value)
        assert caught_up == sorted(caught_up)
        assert len(caught_up) < len(values)


def test_a_session_that_floods_and_never_reads_loses_its_lease(lab):
    """G5, G8"""
    broker = lab.broker()
    bystander = lab.session(broker, "bystander", 2000).join("elsewhere")
    token = bystander.elected()
    before = broker.process.resident_mib()

    def flood():
        yield pb.SessionRequest(open=pb.Open(lease=duration(2)), join=[pb.Join(candidacy=0, group="g", id="deaf")])
        for start in itertools.count(1, 1000):
            nameless = [pb.Join(candidacy=number) for number in range(start, start + 1000)]
            yield pb.SessionRequest(join=nameless, renew=pb.Renew(stamp=now()))

    with narrow_channel(broker) as channel:
        call = LeadershipStub(channel).Session(flood())
        broker.api.wait_for_queue("g", ["deaf"])
        lab.session(broker, "successor").join("g").elected()
        assert broker.process.resident_mib() - before < 40
        call.cancel()
    assert broker.api.check_token("elsewhere", token)
