"""The runs as the page shows them: each with a short name, a colour and its curves."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from trainkit.workflows.comparison.candidates import group_seeds
from trainkit.workflows.comparison.runs import Run
from trainkit.workflows.report.charts import COLOURS
from trainkit.workflows.report.curves import Curve, read_curves

_MOST_POINTS, _FEWEST_POINTS, _POINTS_OF_ALL_RUNS = 500, 100, 5000  # in one chart


@dataclass
class Entry:
    number: int  # a trace has it as `meta`, by which the page hides the run
    group: int  # the seeds of one experiment share it, and so a colour
    run: Run
    name: str
    curves: dict[str, Curve]
    layers: dict[str, Curve]

    @property
    def colour(self) -> str:
        return COLOURS[self.group % len(COLOURS)]


def entries_of(runs: Sequence[Run]) -> list[Entry]:
    """Seeds stand together."""
    most_points = max(_FEWEST_POINTS, min(_MOST_POINTS, _POINTS_OF_ALL_RUNS // len(runs)))
    grouped = [(group, run) for group, seeds in enumerate(group_seeds(runs)) for run in seeds]
    root = common_folder(runs)
    return [
        Entry(number, group, run, str(run.path.resolve().relative_to(root)), *read_curves(run, most_points))
        for number, (group, run) in enumerate(grouped)
    ]


def common_folder(runs: Sequence[Run]) -> Path:
    return Path(os.path.commonpath([run.path.resolve().parent for run in runs]))
