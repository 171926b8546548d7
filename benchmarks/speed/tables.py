"""Markdown for the figures, and the targets that they are held against."""

import operator
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from benchmarks.speed.race import Result

_RELATIONS = {"at most": operator.le, "at least": operator.ge, "below": operator.lt}


class Target(NamedTuple):
    what: str
    values: Sequence[float]  # one for each round, or one in all
    relation: str
    bound: float


def ratios(these: Sequence[float], those: Sequence[float]) -> list[float]:
    """Round by round, so that what slows the machine for a while slows both."""
    return [this / that for this, that in zip(these, those, strict=True)]


def spread(values: Sequence[float], scale: float = 1) -> str:
    """The median, then the lowest and the highest."""
    median, lowest, highest = (_number(pick(values) * scale) for pick in (statistics.median, min, max))
    return f"{median} ({lowest} to {highest})" if len(values) > 1 else median


def memory(result: Result) -> str:
    return f"{result.megabytes:,.0f}" + (
        f", and {result.gpu_megabytes:,.0f} on the GPU" if result.gpu_megabytes else ""
    )


def show(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    print(f"### {title}\n", *lines, "", sep="\n", flush=True)


def show_steps(title: str, results: dict[str, Result], steps: int, score: str) -> None:
    """The first contestant is the yardstick."""
    yardstick, first = next(iter(results.items()))
    rows = [
        (name, spread(one.times, 1000 / steps), spread(ratios(one.times, first.times)), f"{one.score:.4f}", memory(one))
        for name, one in results.items()
    ]
    title = f"{title}; {len(first.times)} rounds of {steps:,} steps"
    show(title, ("", "ms a step", f"× the {yardstick}", score, "peak MB"), rows)


def show_targets(title: str, targets: Iterable[Target]) -> None:
    rows = []
    for what, values, relation, bound in targets:
        holds = _RELATIONS[relation](statistics.median(values), bound)
        rows.append((what, spread(values), f"{relation} {bound:g}", "yes" if holds else "**no**"))
    show(title, ("", "measured", "target", "holds"), rows)


def _number(value: float) -> str:
    return f"{value:,.{3 if abs(value) < 2 else 2 if abs(value) < 20 else 1}f}"
