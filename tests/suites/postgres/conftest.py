import pytest

from lab.postgres import Postgres


@pytest.fixture
def store(shared_postgres):
    return shared_postgres.store.isolated().established()


@pytest.fixture
def server(lab):
    """A server of the test's own, with a store that is in use."""
    server = Postgres(lab)
    server.store.established()
    return server


@pytest.fixture
def client(lab):
    """Starts a Rust client."""

    def start(brokers, name, lease_ms=0):
        return lab.driver("rust", brokers, name, lease_ms)

    return start
