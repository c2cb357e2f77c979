"""Runs docs/recipes.md as written."""

import sqlite3
from contextlib import closing

import pytest

from lab import free_port, manual

RECIPES = manual.blocks("docs/recipes.md", "console")


@pytest.mark.parametrize("heading", RECIPES)
def test_recipe(lab, broker, heading):
    ports = {fixed: f":{free_port()}" for fixed in (":8081", ":8082")}
    running = manual.follow(lab, RECIPES[heading], {"TENURE_BROKER": broker.address}, ports)
    assert all(process.running for process in running[:1])


def test_the_fence_refuses_an_earlier_leader(lab, broker):
    first = lab.session(broker, "a").join("reports")
    old = first.elected()
    first.leave()
    new = lab.session(broker, "b").join("reports").elected()
    create, update, _ = manual.blocks("docs/recipes.md", "sql")["Fence writes with the token"].split(";")
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(create)
        database.execute("INSERT INTO reports (name) VALUES ('daily')")
        changed = [database.execute(update, {"body": "", "token": token}).rowcount for token in (old, new, new, old)]
    assert changed == [1, 1, 1, 0]


@pytest.mark.parametrize("transcript", ["$ echo one\ntwo\n", "$ echo one\n", "$ false\n", "$ echo one &\ntwo\n"])
def test_a_page_that_is_wrong_fails(lab, transcript):
    with pytest.raises((AssertionError, EOFError)):
        manual.follow(lab, transcript)
