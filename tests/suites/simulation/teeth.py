#!/usr/bin/env python3
"""Removes one rule of rules.toml at a time from a scratch copy, and prints how many seeds it takes to notice.

Usage: tests/suites/simulation/teeth.py [PART_OF_A_RULE'S_NAME…]
With --check, it only makes sure that each rule can still be removed from the source.
"""

import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[3]
SCRATCH = ROOT / "target/teeth"
SEEDS = 1_000_000


class Rule(NamedTuple):
    name: str
    file: str
    old: str
    new: str


def copy_sources() -> None:
    listing = subprocess.check_output(["git", "ls-files", "-z", "-co", "--exclude-standard"], cwd=ROOT, text=True)
    for name in filter(None, listing.split("\0")):
        (SCRATCH / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, SCRATCH / name)


def first_failure(rule: Rule) -> str | None:
    """Returns the line `seed N: VERDICT`, of the first seed that ends in a named error, and not in a panic."""
    file = SCRATCH / rule.file
    source = file.read_text()
    file.write_text(source.replace(rule.old, rule.new))
    build = ["cargo", "build", "-p", "tenure-simulation", "--target-dir", "target"]
    built = subprocess.run(build, cwd=SCRATCH, capture_output=True, text=True, check=False)
    file.write_text(source)
    if built.returncode != 0:
        sys.exit(built.stderr)
    command = [str(SCRATCH / "target/debug/tenure-simulation"), f"0..{SEEDS}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as simulation:
        verdicts = (line for line in simulation.stdout or [] if re.match(r"seed \d+: [A-Z]", line))
        failure = next(verdicts, None)
        simulation.kill()
    return failure


def main(wanted: list[str]) -> int:
    rules = [Rule(**rule) for rule in tomllib.loads(Path(__file__).with_name("rules.toml").read_text())["rule"]]
    if stale := [rule.name for rule in rules if (ROOT / rule.file).read_text().count(rule.old) != 1]:
        sys.exit("These rules of rules.toml no longer match the source:\n" + "\n".join(stale))
    if wanted == ["--check"]:
        return 0
    copy_sources()
    unnoticed = 0
    print("| Rule removed | Seeds until noticed | Verdict |\n|---|---|---|")
    for rule in rules:
        if wanted and not any(part in rule.name for part in wanted):
            continue
        if failure := first_failure(rule):
            seed, verdict, *_ = failure.removeprefix("seed ").strip().split(": ")
            print(f"| {rule.name} | {int(seed) + 1:,} | {verdict} |", flush=True)
        else:
            unnoticed += 1
            print(f"| {rule.name} | no named error in {SEEDS:,} | |", flush=True)
    return int(unnoticed > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
