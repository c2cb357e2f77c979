#!/usr/bin/env python3
"""Removes one safety rule at a time from a scratch copy, and prints how many seeds the simulation needs to notice.

Usage: tests/simulation/teeth.py [PART_OF_A_RULE'S_NAME…]
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
SCRATCH = ROOT / "target/teeth"
SEEDS = 100_000
CLIENT = "clients/rust/src/session/mod.rs"
CORE = "server/core/src/broker"


class Mutation(NamedTuple):
    rule: str
    file: str
    old: str
    new: str


MUTATIONS = [
    Mutation("The deadline counts from the send time", CLIENT, "let deadline = sent + ", "let deadline = now + "),
    Mutation("The deadline allows for drift", CLIENT, " * 99 / 100", ""),
    Mutation(
        "Nothing is revived after the deadline",
        CLIENT,
        "self.check_deadline(now);\n        if !self.is_current(attempt)",
        "if !self.is_current(attempt)",
    ),
    Mutation("A client heeds only its newest stream", CLIENT, "if !self.is_current(attempt)", "if false"),
    Mutation(
        "A closed stream's promise is waited out",
        f"{CORE}/mod.rs",
        "Input::Disconnected(session) => self.close(session, Ok(()))",
        "Input::Disconnected(session) => self.end_session(session, false)",
    ),
    Mutation(
        "A dismissal waits out the promise",
        f"{CORE}/lifecycle.rs",
        "let until = self.sessions[&key.session].promise;",
        "let until = self.now;",
    ),
    Mutation("An expired promise allows no early grant", f"{CORE}/lifecycle.rs", "stopped || dead", "true"),
    Mutation(
        "Only a higher attempt adopts",
        f"{CORE}/candidacy.rs",
        "claim.attempt < self.attempt",
        "claim.attempt != self.attempt",
    ),
    Mutation("No extension before a resume is confirmed", f"{CORE}/sessions.rs", "if session.resuming > 0", "if false"),
    Mutation(
        "A renewal is capped by the proof",
        f"{CORE}/sessions.rs",
        "session.lease.min(self.safe_until.saturating_sub(self.now))",
        "session.lease",
    ),
    Mutation(
        "A stream is accepted only if the proof covers a lease",
        f"{CORE}/mod.rs",
        "self.safe_until <= self.now + lease",
        "self.safe_until <= self.now",
    ),
    Mutation(
        "A lost ZooKeeper session ends all streams",
        f"{CORE}/mod.rs",
        'has lost its ZooKeeper session", |_| true',
        'has lost its ZooKeeper session", |_| false',
    ),
    Mutation(
        "A grant comes only through the mirror",
        f"{CORE}/placement.rs",
        "candidacy.place = Some(node.sequence);\n                candidacy.token",
        """candidacy.place = Some(node.sequence);
        let (Step::Append { path, .. }, _) = self.append_step(&self.candidacies[&key], None) else { return };
        if self.candidacies[&key].phase == Phase::Joining {
            let made = Node::parse_own(&format!("{}{}", path.name, node.sequence)).unwrap();
            self.group_mut(&path.dir.group).queue.insert(made);
        }
        let candidacy = self.candidacy_mut(key);
        candidacy.token""",
    ),
    Mutation(
        "Stepping aside keeps the order of joining",
        f"{CORE}/placement.rs",
        "candidacy.seat.is_none().then_some(old.rank().1)",
        "None",
    ),
    Mutation("A restart waits out earlier promises", f"{CORE}/sessions.rs", "self.ops.push(Op::Cover(lease));", ""),
]


def copy_sources() -> None:
    listing = subprocess.check_output(["git", "ls-files", "-z", "-co", "--exclude-standard"], cwd=ROOT, text=True)
    for name in filter(None, listing.split("\0")):
        (SCRATCH / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, SCRATCH / name)


def first_failure(mutation: Mutation) -> str | None:
    """Returns the line `seed N: VERDICT`, of the first seed that breaks a guarantee."""
    file = SCRATCH / mutation.file
    source = file.read_text()
    if source.count(mutation.old) != 1:
        sys.exit(f"{mutation.file} must hold this text once: {mutation.old}")
    file.write_text(source.replace(mutation.old, mutation.new))
    build = ["cargo", "build", "-p", "tenure-simulation", "--target-dir", "target"]
    built = subprocess.run(build, cwd=SCRATCH, capture_output=True, text=True, check=False)
    file.write_text(source)
    if built.returncode != 0:
        sys.exit(built.stderr)
    command = [str(SCRATCH / "target/debug/tenure-simulation"), f"0..{SEEDS}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as simulation:
        failure = next((line for line in simulation.stdout or [] if re.match(r"seed \d+: G\d ", line)), None)
        simulation.kill()
    return failure


def main() -> int:
    copy_sources()
    unnoticed = 0
    print("| Rule removed | Seeds until noticed | Verdict |\n|---|---|---|")
    for mutation in MUTATIONS:
        if len(sys.argv) > 1 and not any(part in mutation.rule for part in sys.argv[1:]):
            continue
        if failure := first_failure(mutation):
            seed, verdict, *_ = failure.removeprefix("seed ").strip().split(": ")
            print(f"| {mutation.rule} | {int(seed) + 1:,} | {verdict} |", flush=True)
        else:
            unnoticed += 1
            print(f"| {mutation.rule} | not in {SEEDS:,} | |", flush=True)
    return int(unnoticed > 0)


if __name__ == "__main__":
    sys.exit(main())
