"""A run's rows as curves of a bounded number of points."""

import math
from array import array
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from trainkit.workflows.runs import Run, number

Values = list[float | None]
Column = tuple[NDArray[np.int64], NDArray[np.float64]]  # steps and values

LAYER_STATS = {"grad_norm": "gradient norm", "update_ratio": "update, as a share of the weights"}

_PLACE = ("step", "epoch", "elapsed")


@dataclass
class Curve:
    """Where rows were joined, `values` are their means and `spread` their extremes, so that a spike still shows."""

    steps: list[int]
    values: Values
    spread: tuple[Values, Values] | None
    at_best: float | None


@dataclass
class History:
    """The summary lags while a run goes on, and after a kill. Then the rows say how far it has come."""

    curves: dict[str, Curve]
    layers: dict[str, Curve]  # what `layer_stats` logged
    steps: float | None
    elapsed: float | None
    best_step: int | None
    best_scores: dict[str, float | None]


def read_history(run: Run, most_points: int) -> History:
    lists: dict[str, tuple[array[int], array[float]]] = {}
    last = {}
    for row in run.rows():
        if not 0 <= row["step"] < 2**53:
            continue
        last = row
        for key, value in row.items():
            if key not in _PLACE and (value is None or (value := number(value)) is not None):
                steps, values = lists.get(key) or lists.setdefault(key, (array("q"), array("d")))
                steps.append(row["step"])
                values.append(math.nan if value is None else value)
    columns = {key: (np.asarray(steps), np.asarray(values)) for key, (steps, values) in lists.items()}
    lags = run.status in ("running", "killed") and last
    best_step = run.best_step if number(run.best_step) and not lags else _best_step(run, columns)
    curves, layers = {}, {}
    for key, column in columns.items():
        if key.startswith(tuple(f"{prefix}/" for prefix in LAYER_STATS)):
            layers[key] = _curve(*column, best_step, most_points // 5)
        else:
            curves[key] = _curve(*column, best_step, most_points)
    at_best = {key[4:]: curve.at_best for key, curve in curves.items() if key.startswith("dev/") and best_step}
    return History(
        curves,
        layers,
        number(last["step"] if lags else run.summary.get("steps")),
        number((last if lags else run.summary).get("elapsed")),
        best_step,
        at_best if lags else run.dev_scores or at_best,
    )


def rounded(values: NDArray[np.float64]) -> Values:
    """None makes a gap in a line."""
    return [float(f"{value:.6g}") if math.isfinite(value) else None for value in values.tolist()]


def _best_step(run: Run, columns: dict[str, Column]) -> int | None:
    if not run.monitor or (key := f"dev/{run.monitor[0]}") not in columns or np.isnan(columns[key][1]).all():
        return None
    steps, scores = columns[key]
    return int(steps[np.nanargmax(scores if run.monitor[1] == "max" else -scores)])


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
