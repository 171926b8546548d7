"""A run's rows as curves of a bounded number of points."""

import math
from array import array
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from trainkit.workflows.comparison.runs import Run, number

Values = list[float | None]

LAYER_STATS = {"grad_norm": "gradient norm", "update_ratio": "update, as a share of the weights"}

_PLACE = ("step", "epoch", "elapsed")


@dataclass
class Curve:
    """Where rows were joined, `values` are their means and `spread` their extremes, so that a spike still shows."""

    steps: list[int]
    values: Values
    spread: tuple[Values, Values] | None
    at_best: float | None


def read_curves(run: Run, most_points: int) -> tuple[dict[str, Curve], dict[str, Curve]]:
    """The run's own, and those that `layer_stats` logged, which are many and so get fewer points."""
    columns: dict[str, tuple[array[int], array[float]]] = {}
    for row in run.rows():
        if not 0 <= row["step"] < 2**53:
            continue
        for key, value in row.items():
            if key not in _PLACE and (value is None or (value := number(value)) is not None):
                steps, values = columns.get(key) or columns.setdefault(key, (array("q"), array("d")))
                steps.append(row["step"])
                values.append(math.nan if value is None else value)
    of_layers = tuple(f"{prefix}/" for prefix in LAYER_STATS)
    curves, layers = {}, {}
    for key, (steps, values) in columns.items():
        if key.startswith(of_layers):
            layers[key] = _curve(np.asarray(steps), np.asarray(values), None, most_points // 5)
        else:
            curves[key] = _curve(np.asarray(steps), np.asarray(values), run.best_step, most_points)
    return curves, layers


def rounded(values: NDArray[np.float64]) -> Values:
    """None makes a gap in a line."""
    return [float(f"{value:.6g}") if math.isfinite(value) else None for value in values.tolist()]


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
