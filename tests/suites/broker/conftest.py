import pytest

from lab import Store


@pytest.fixture
def pair(lab, store):
    """Two brokers on one store, which share `/shared` if that is in ZooKeeper."""
    flags = ["--share=/shared"] if isinstance(store, Store) else []
    brokers = [lab.broker(store, *flags, wait=False) for _ in range(2)]
    for broker in brokers:
        broker.wait_for_health("SERVING")
    return brokers
