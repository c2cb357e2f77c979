"""`tenure observe --prefix`."""

import json

import pytest

from lab import TENURE, until


@pytest.mark.parametrize("form", ["text", "json"])
def test_it_prints_the_state_and_then_only_what_changes(lab, store, form):
    """G7"""
    home, first, second = (lab.broker(store) for _ in range(3))
    links = [lab.link(first), lab.link(second)]
    leader = lab.driver("rust", home, "a")
    tokens = {group: leader.lead(group).token for group in ("mail/0", "mail/1", "mail/2", "other")}
    argv = [TENURE, "observe", "--prefix=mail/", f"--broker={links[0].address},{links[1].address}"]
    observer = lab.process("observer", argv + ["--json"] * (form == "json"))

    def read():
        line = observer.expect_line()
        if form == "text":
            return line
        it = json.loads(line)
        if "prefix" in it:
            assert it.keys() == {"prefix", "state", "time"}
            return f"{it['prefix']}*: {it['state']}"
        return f"{it['group']}: {it['state']}" + (f" by {it['id']}, token {it['token']}" if "id" in it else "")

    def led(group):
        return f"{group}: led by a, token {tokens[group]}"

    assert [read() for _ in range(4)] == [led("mail/0"), led("mail/1"), led("mail/2"), "mail/*: complete"]
    leader.leave("other")
    leader.leave("mail/0")
    assert read() == "mail/0: vacant"

    # The next broker sends the whole state again, and none of it is news.
    first.stop()
    tokens["mail/3"] = leader.lead("mail/3").token
    assert read() == led("mail/3")

    links[1].cut()
    assert read() == "mail/*: unknown"
    leader.leave("mail/1")
    tokens["mail/4"] = leader.lead("mail/4").token
    until(lambda: second.api.get_leader("mail/4").leader.id, "the broker to see the last change")
    links[1].heal()
    assert [read() for _ in range(3)] == ["mail/1: vacant", led("mail/4"), "mail/*: complete"]
    assert observer.stop() == 0


def test_a_prefix_without_groups_is_complete_at_once(lab, broker):
    observer = lab.cli(broker, "observe", "--prefix", "")
    assert observer.expect().items() >= {"prefix": "", "state": "complete"}.items()


@pytest.mark.parametrize("arguments", [[], ["g", "--prefix=g"]], ids=str)
def test_it_takes_either_a_group_or_a_prefix(ask, arguments):
    assert ask("observe", *arguments).returncode == 2
