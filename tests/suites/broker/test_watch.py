"""The `Watch` call, and the limits that a broker tells its clients."""

import contextlib
import queue
import threading

import grpc

from lab import Feed, pb


class Watch:
    def __init__(self, api):
        self.requests = queue.SimpleQueue()
        self.call = api.stub.Watch(iter(self.requests.get, None))
        self.responses, self.changes = Feed("responses"), Feed("changes")
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with contextlib.suppress(grpc.RpcError):
            for response in self.call:
                self.responses.add(response)
                for change in response.changes:
                    self.changes.add(change)

    def subscribe(self, *names, first=1):
        """A name that ends in `*` is a prefix."""
        subscribe = [
            pb.Subscribe(subscription=number, name=name.rstrip("*"), is_prefix=name.endswith("*"))
            for number, name in enumerate(names, first)
        ]
        self.requests.put(pb.WatchRequest(subscribe=subscribe))

    def next(self, subscription):
        return self.changes.take(lambda change: change.subscription == subscription, f"news of {subscription}")


def test_a_broker_tells_its_limits_and_keeps_to_them(lab):
    session = lab.session(lab.broker(), "a", lease_ms=2000)
    limits = session.responses.take(lambda response: response.HasField("opened"), "opened").opened.limits
    assert (limits.renew_every.ToMilliseconds(), limits.patience.ToMilliseconds()) == (400, 400)
    name, value = "n" * limits.name_bytes, "v" * limits.value_bytes
    joins = [
        pb.Join(candidacy=n, group=f"{n:0{len(name)}}", id=name, value=value, secret=bytes(64))
        for n in range(1, limits.batch + 1)
    ]
    session.send(join=joins)
    session.events.take_many(limits.batch, lambda event: event.HasField("elected"), "elected")


def test_subscriptions_begin_fail_and_end_one_by_one(lab, any_store):
    """G7, G8"""
    broker = lab.broker(any_store)
    session, watch = lab.session(broker, "a"), Watch(broker.api)
    assert watch.responses.take(bool, "the first response").limits.batch > 0
    watch.subscribe("g", " bad", "/unshared", "g*")
    assert [watch.next(1).state, watch.next(2).code, watch.next(3).code] == [pb.STATE_VACANT, 3, 7]
    assert watch.next(4).complete

    candidacy = session.join("g")
    assert watch.next(1).leader.token == watch.next(4).leader.token == candidacy.elected()
    watch.requests.put(pb.WatchRequest(unsubscribe=[1, 99]))
    watch.responses.take(lambda response: response == pb.WatchResponse(), "a heartbeat")
    candidacy.leave()
    assert watch.next(4).state == pb.STATE_VACANT
    assert [change.subscription for change in watch.changes.history()].count(1) == 2

    broker.stop()
    assert watch.call.code() == grpc.StatusCode.UNAVAILABLE


def test_a_prefix_covers_another_brokers_groups_and_shared_ones(lab, store):
    """G7"""
    serving, watched = (lab.broker(store, "--share=/shared") for _ in range(2))
    names = ["/shared/g", *(f"s/{n}" for n in range(1500))]
    tokens = dict(zip(names, (it.elected() for it in lab.session(serving, "a").join_all(names)), strict=True))
    watch = Watch(watched.api)
    watch.subscribe("*")
    *state, end = watch.changes.take_many(len(names) + 1, bool, "the present state")
    assert end.complete
    assert {change.group: change.leader.token for change in state} == tokens


def test_subscriptions_past_the_limit_end_the_stream_and_free_their_room(lab):
    broker = lab.broker(None, "--max-subscriptions=8")
    greedy = Watch(broker.api)
    greedy.subscribe(*"abcdefg")
    assert greedy.call.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert "--max-subscriptions" in greedy.call.details()
    modest = Watch(broker.api)
    modest.subscribe(*"abcdef")
    assert len(modest.changes.take_many(6, bool, "each state")) == 6
