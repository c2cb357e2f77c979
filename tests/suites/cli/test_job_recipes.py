"""Runs the recipes for everyday jobs on two brokers, the first of which dies in the middle."""

import pytest

from lab import manual

RECIPES = manual.blocks("docs/recipes.md", "console")


@pytest.mark.parametrize(
    ("heading", "steps_before"),
    [
        ("Skip a job that is already running", 1),
        ("Run a cron job once across hosts", 1),
        ("Resume from a checkpoint", 4),
    ],
)
def test_recipe_through_the_death_of_a_broker(lab, store, heading, steps_before):
    """G6, G10"""
    first, second = lab.broker(store), lab.broker(store)
    steps = ["".join(f"{line}\n" for line in [f"$ {it.command}", *it.output]) for it in manual.steps(RECIPES[heading])]
    steps.insert(steps_before, f"$ kill -9 {first.process.pid}\n")
    manual.follow(lab, "".join(steps), {"TENURE_BROKER": f"{first.address},{second.address}"})
    assert not first.process.running
