"""Runs docs/recipes.md as written."""

import pytest

from lab import free_port, manual

RECIPES = manual.blocks("docs/recipes.md", "console")


@pytest.mark.parametrize("heading", RECIPES)
def test_recipe(lab, broker, heading):
    ports = {fixed: f":{free_port()}" for fixed in (":8081", ":8082")}
    running = manual.follow(lab, RECIPES[heading], {"TENURE_BROKER": broker.address}, ports)
    assert running[0].running


@pytest.mark.parametrize("transcript", ["$ echo one\ntwo\n", "$ echo one\n", "$ false\n", "$ echo one &\ntwo\n"])
def test_a_page_that_is_wrong_fails(lab, transcript):
    with pytest.raises((AssertionError, EOFError)):
        manual.follow(lab, transcript)
