"""Measures Tenure beside Curator and etcd, and by itself. Prints Markdown tables."""

import argparse
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmark import alone, compare, failover, growth, operating, postgres, report, saving, sets, sharing
from benchmark.parts import Size
from lab import Lab

CASES: list[Callable[[Lab, Size], Iterator[report.Comparison | tuple[str, str]]]] = [
    compare.handover,
    compare.crash,
    compare.scale,
    postgres.postgres_handover,
    postgres.postgres_crash,
    postgres.postgres_scale,
    alone.capacity,
    alone.queue,
    growth.priorities,
    growth.transfer,
    sharing.filling,
    sharing.first_joins,
    sharing.container,
    alone.lookups,
    saving.saves,
    operating.history_cost,
    operating.history_flood,
    operating.commands,
    alone.clients,
    alone.observers,
    alone.following,
    alone.adoption,
    failover.long_lease,
    failover.outage,
    failover.hosts,
    failover.overload,
    alone.spreading,
    sets.large_set,
    sets.doubling,
    sets.set_moves,
    sets.resizing,
    sets.odd_sets,
    alone.languages,
    alone.idle,
    alone.busy,
]


def main() -> None:
    cases = {case.__name__: case for case in CASES}
    parser = argparse.ArgumentParser(prog="tests/tools/benchmark/run", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(cases)}; all by default")
    parser.add_argument("--size", type=float, default=1, help="a factor on every count and duration")
    parser.add_argument("--chart", type=Path, help="write the ratios to this SVG file")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(cases):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")

    comparisons: list[report.Comparison] = []
    findings: list[list[str]] = []
    for name in arguments.cases or cases:
        with Lab() as lab:
            for result in cases[name](lab, Size(arguments.size)):
                if isinstance(result, report.Comparison):
                    comparisons.append(result)
                    cells = result.cells()
                else:
                    findings.append(cells := list(result))
                print(f"{name}: {' | '.join(cells)}", file=sys.stderr, flush=True)
    if comparisons:
        print(report.comparison_table(comparisons), end="\n\n")
    if findings:
        print(report.table(["Work", "Result"], findings))
    if arguments.chart:
        arguments.chart.write_text(report.chart(comparisons))


main()
