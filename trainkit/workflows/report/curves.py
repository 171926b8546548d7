"""A run's rows as curves of a bounded number of points."""

import math
from array import array
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from trainkit.workflows.comparison.runs import Run, number

Values = list[float | None]
Column = tuple[NDArray[np.int64], NDArray[np.float64]]  # steps, and the value at each

LAYER_STATS = {"grad_norm": "gradient norm", "update_ratio": "update, as a share of the weights"}

_MOST_POINTS, _FEWEST_POINTS, _POINTS_OF_ALL_RUNS = 500, 100, 5000  # in one chart
_NO_ROWS: Column = np.zeros(0, dtype=np.int64), np.zeros(0)


@dataclass
class Curve:
    """Where rows were joined, `values` are their means and `spread` their extremes, so that a spike still shows."""

    steps: list[int]
    values: Values
    spread: tuple[Values, Values] | None
    at_best: float | None


@dataclass
class Curves:
    own: dict[str, Curve]
    layers: dict[str, Curve]  # what `layer_stats` logged, which is much and so gets fewer points
    epochs: Column
    seconds: Column

    def places(self, steps: list[int]) -> dict[str, list[int] | Values]:
        """Where these steps lie on each axis that the page offers."""
        return {"step": steps, "epoch": _at(steps, self.epochs), "time": _at(steps, self.seconds)}


def points_for(num_runs: int) -> int:
    return max(_FEWEST_POINTS, min(_MOST_POINTS, _POINTS_OF_ALL_RUNS // num_runs))


def read_curves(run: Run, most_points: int) -> Curves:
    logged: dict[str, tuple[array[int], array[float]]] = {}
    for row in run.rows():
        if not 0 <= row["step"] < 2**53:
            continue
        for key, value in row.items():
            if key != "step" and (value is None or (value := number(value)) is not None):
                steps, values = logged.get(key) or logged.setdefault(key, (array("q"), array("d")))
                steps.append(row["step"])
                values.append(math.nan if value is None else value)
    columns = {key: (np.asarray(steps), np.asarray(values)) for key, (steps, values) in logged.items()}
    curves = Curves({}, {}, _ends_of_epochs(*columns.pop("epoch", _NO_ROWS)), columns.pop("elapsed", _NO_ROWS))
    for key, column in columns.items():
        if key.startswith(tuple(f"{prefix}/" for prefix in LAYER_STATS)):
            curves.layers[key] = _curve(*column, None, most_points // 5)
        else:
            curves.own[key] = _curve(*column, run.best_step, most_points)
    return curves


def rounded(values: NDArray[np.float64]) -> Values:
    """None makes a gap in a line."""
    return [float(f"{value:.6g}") if math.isfinite(value) else None for value in values.tolist()]


def _at(steps: list[int], column: Column) -> Values:
    return rounded(np.interp(steps, *column)) if len(column[0]) else [None] * len(steps)


def _ends_of_epochs(steps: NDArray[np.int64], epochs: NDArray[np.float64]) -> Column:
    """A row has only its epoch's number. The last epoch may be unfinished, so it gets the pace of those before it."""
    if not len(steps):
        return _NO_ROWS
    are_last = np.append(epochs[1:] != epochs[:-1], True)
    ends, numbers = np.append(0, steps[are_last]), np.append(0, epochs[are_last])
    if ends[-2] > 0:
        numbers[-1] = min(numbers[-1], numbers[-2] * (ends[-1] / ends[-2]))
    return ends, numbers


def _curve(steps: NDArray[np.int64], values: NDArray[np.float64], best_step: int | None, most_points: int) -> Curve:
    at_best = next(iter(rounded(values[steps == best_step])), None) if best_step else None
    if len(steps) <= most_points:
        return Curve(steps.tolist(), rounded(values), None, at_best)
    # The first and the last row stay points of their own.
    starts = np.append(0, np.linspace(1, len(steps) - 1, most_points - 1).astype(int))
    middles = (starts + np.append(starts[1:], len(steps)) - 1) // 2
    with np.errstate(all="ignore"):
        means = np.add.reduceat(np.nan_to_num(values), starts) / np.add.reduceat(np.isfinite(values), starts)
    spread = rounded(np.fmin.reduceat(values, starts)), rounded(np.fmax.reduceat(values, starts))
    return Curve(steps[middles].tolist(), rounded(means), spread, at_best)
