import contextlib
import signal

import pytest

from lab import LANGUAGES, Lab
from lab.certificates import Authority
from lab.driver import build
from lab.names import Names
from lab.postgres import Postgres

# A shell's background job, or nohup, ignores these, and the processes under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
for ignored in (signal.SIGHUP, signal.SIGQUIT):
    signal.signal(ignored, signal.SIG_DFL)


@pytest.fixture
def lab():
    with Lab() as lab:
        yield lab


@pytest.fixture(scope="session")
def shared_zookeeper():
    """One server for all of this worker's tests that leave it undisturbed."""
    with Lab() as lab:
        yield lab.zookeeper()


@pytest.fixture(scope="session")
def shared_postgres():
    """The same for PostgreSQL."""
    with Lab() as lab:
        yield Postgres(lab)


@pytest.fixture
def store(request):
    """A store without groups. It is in ZooKeeper, except in the second run of a test marked `postgres_too`."""
    return request.getfixturevalue(f"shared_{getattr(request, 'param', 'zookeeper')}").store.isolated().established()


def pytest_generate_tests(metafunc):
    marks = {mark.name for mark in metafunc.definition.iter_markers()}
    if "store" in metafunc.fixturenames and "postgres_too" in marks and "zookeeper_only" not in marks:
        metafunc.parametrize("store", ["zookeeper", "postgres"], indirect=True)


def pytest_collection_modifyitems(items):
    """A client cannot tell the stores apart, so one language is enough on PostgreSQL."""

    def is_redundant(item):
        chosen = getattr(getattr(item, "callspec", None), "params", {})
        return "postgres" in (chosen.get("store"), chosen.get("any_store")) and chosen.get("language", "rust") != "rust"

    items[:] = [item for item in items if not is_redundant(item)]


@pytest.fixture
def new_store(shared_zookeeper):
    """A chroot that does not exist yet. Its first broker waits for a lease before it serves."""
    return shared_zookeeper.store.isolated()


@pytest.fixture(params=["embedded", "zookeeper", "postgres"])
def any_store(request):
    """Runs a test on each store: None means the embedded one."""
    if request.param == "embedded":
        return None
    return request.getfixturevalue(f"shared_{request.param}").store.isolated().established()


@pytest.fixture
def authority(lab):
    """A new certificate authority."""
    return Authority(lab)


@pytest.fixture
def names(lab):
    """A name server of the test's own."""
    with contextlib.closing(Names(lab)) as names:
        yield names


@pytest.fixture(params=LANGUAGES)
def language(request):
    """Runs a test for each client."""
    build(request.param)
    return request.param


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Adds the output of a failed test's processes to its report."""
    report = yield
    if report.failed and (lab := (getattr(item, "funcargs", None) or {}).get("lab")):
        report.sections += [(process.name, process.report()) for process in lab.processes[-20:]]
    return report
