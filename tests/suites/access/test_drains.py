"""Who may drain a host, and what the log says of it."""

import json

from lab import pb, refusal
from lab.policy import bearer, write_policy


def test_a_drain_needs_the_right_on_all_groups_and_is_logged_with_its_caller(lab, policy):
    write_policy(policy, team={"administer": "a/"}, viewer={"observe": "*", "campaign": "*"}, ops={"administer": "*"})
    broker = lab.broker(None, f"--policy={policy}", "--log-format=json")
    stub, listing = broker.api.stub, pb.ListDrainsRequest()

    def logged(message):
        line = json.loads(broker.process.expect_log(f'"{message}"'))
        return line["caller"], line["host"], line["from"]

    assert refusal(stub.ListDrains, listing, metadata=bearer("team")).code == "PERMISSION_DENIED"
    for action, call, request, before, after in [
        ("drain", stub.Drain, pb.DrainRequest(host="web-1"), [], ["web-1"]),
        ("undrain", stub.Undrain, pb.UndrainRequest(host="web-1"), ["web-1"], []),
    ]:
        for caller in ("team", "viewer"):
            assert "administer on all groups" in refusal(call, request, metadata=bearer(caller)).message
            assert logged(f"{action} failed") == (caller, "web-1", "127.0.0.1")
        assert stub.ListDrains(listing, metadata=bearer("viewer")).hosts == before
        call(request, metadata=bearer("ops"))
        assert logged(f"{action} done") == ("ops", "web-1", "127.0.0.1")
        assert stub.ListDrains(listing, metadata=bearer("viewer")).hosts == after
