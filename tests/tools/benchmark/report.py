"""Tables and the chart."""

import html
import math
import statistics
from dataclasses import dataclass, field

from benchmark.systems import SYSTEMS, Curator, Etcd, Tenure

PEERS = (Curator.name, Etcd.name)


def percentile(values: list[float], rank: int) -> float:
    return sorted(values)[math.ceil(len(values) * rank / 100) - 1]


def rounded(value: float) -> str:
    return f"{float(f'{value:.3g}'):,g}"


def seconds(value: float) -> str:
    unit, factor = ("s", 1) if value >= 1 else ("ms", 1e3) if value >= 1e-4 else ("µs", 1e6)
    return f"{rounded(value * factor)} {unit}"


def latency(times: list[float]) -> str:
    return f"p50 {seconds(percentile(times, 50))}, p99 {seconds(percentile(times, 99))}"


@dataclass(frozen=True)
class Comparison:
    work: str
    # Each system's figure in each repetition. Less is better.
    runs: dict[str, list[float]]
    target: float | None = None
    # The figure over all repetitions, where that is not their median.
    whole: dict[str, float] = field(default_factory=dict)
    unit: str = "s"

    def figure(self, system: str) -> float:
        return self.whole.get(system) or statistics.median(self.runs[system])

    @property
    def peer(self) -> str:
        return min((peer for peer in PEERS if peer in self.runs), key=self.figure)

    @property
    def ratio(self) -> float:
        return self.figure(self.peer) / self.figure(Tenure.name)

    def cells(self) -> list[str]:
        def show(system: str) -> str:
            if system not in self.runs:
                return "–"
            return seconds(self.figure(system)) if self.unit == "s" else f"{rounded(self.figure(system))} {self.unit}"

        ours, theirs = self.runs[Tenure.name], self.runs[self.peer]
        spread = f"{rounded(min(theirs) / max(ours))}–{rounded(max(theirs) / min(ours))}"
        verdict = f"{self.target}×, {'met' if self.ratio >= self.target else '**missed**'}" if self.target else "–"
        return [self.work, *(show(each.name) for each in SYSTEMS), f"**{rounded(self.ratio)}×** ({spread})", verdict]


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def comparison_table(comparisons: list[Comparison]) -> str:
    header = ["Work", *(system.name for system in SYSTEMS), "Ratio (spread)", "Target"]
    return table(header, [comparison.cells() for comparison in comparisons])


def chart(comparisons: list[Comparison]) -> str:
    """Each ratio as a bar from 1× on a logarithmic axis, with a mark at its target."""
    height = 70 + 26 * len(comparisons)

    def x(ratio: float) -> float:
        return round(430 + 100 * math.log10(ratio), 1)

    shapes = [
        '<text x="16" y="24" font-weight="bold">Tenure on ZooKeeper against the better peer; | marks the target</text>'
    ]
    for ratio in (0.1, 1, 10, 100, 1000):
        shapes.append(f'<path d="M{x(ratio)} 38V{height - 28}" stroke="#d8dcda"/>')
        shapes.append(f'<text x="{x(ratio)}" y="{height - 12}" text-anchor="middle">{ratio:g}×</text>')
    for index, row in enumerate(comparisons):
        top, (left, right) = 42 + 26 * index, sorted([x(1), x(row.ratio)])
        colour = "#0f766e" if row.ratio >= (row.target or 1) else "#b45309"
        shapes.append(f'<text x="16" y="{top + 13}">{html.escape(row.work)}</text>')
        shapes.append(f'<rect x="{left}" y="{top}" width="{right - left:.1f}" height="17" rx="2" fill="{colour}"/>')
        shapes.append(f'<text x="{max(right, x(row.target or 1)) + 6:.1f}" y="{top + 13}">{rounded(row.ratio)}×</text>')
        if row.target:
            shapes.append(f'<path d="M{x(row.target)} {top - 3}v23" stroke="#1b2422" stroke-width="2"/>')
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 840 {height}" style="font: 13px sans-serif">',
            '<rect width="100%" height="100%" fill="#fff"/>',
            *shapes,
            "</svg>\n",
        ]
    )
