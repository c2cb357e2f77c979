"""A broker takes over more than it can adopt in one go. The benchmark has the full sizes."""

import pytest

from faults.scenes import outlast
from lab import now, until
from lab.fleet import Census, Fleet

pytestmark = pytest.mark.postgres_too

LEASE_MS = 5000


def test_a_planned_stop_hands_over_in_parts_and_ends_no_term(lab, store):
    """G6: on this lease, 10,000 candidacies may be on their way at once."""
    leaving, heir = (lab.broker(store, "--log-level=warn") for _ in range(2))
    bystander = Fleet(lab, heir, "bystander", 1, 1, LEASE_MS)
    fleet = Fleet(lab, [leaving, heir], "fleet", 24, 500, LEASE_MS)
    assert leaving.stop() == 0
    until(lambda: heir.metrics()["tenure_terms_adopted_total"] == fleet.size, "the adoption")
    outlast(now(), LEASE_MS / 1000)
    assert [fleet.census(), bystander.census()] == [Census(fleet.size, 0), Census(1, 0)]


def test_groups_whose_terms_could_not_be_saved_are_all_led_again(lab, store):
    """G5: the heir's writes are held up until every deadline has passed, while the clients keep coming back."""
    link = lab.link(store.servers)
    doomed, heir = lab.broker(store, "--log-level=warn"), lab.broker(store.via(link.address), "--log-level=warn")
    fleet = Fleet(lab, [doomed, heir], "fleet", 12, 500, 2000)
    link.hold()
    doomed.kill()
    until(lambda: fleet.census().leading == 0, "the deadlines to pass")
    link.release()
    until(lambda: fleet.census().leading == fleet.size, "all groups to be led again")
    until(lambda: heir.metrics()["tenure_candidacies"] == fleet.size, "the earlier copies to go")
