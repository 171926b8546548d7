"""Whether one column is enough to tell the label."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_MOST_ROWS = 20_000
_LEAST_EVIDENCE = 12  # the mismatches that chance would give
_MOST_OF_CHANCE = 0.05
_MOST_OF_CHANCE_FOR_NUMBERS = 0.01


def gives_away(column: NDArray[Any], targets: NDArray[Any]) -> bool:
    """Sorted by such a column, neighbouring rows have the same label, or for numbers nearly the same rank.

    Floats are numbers, and anything else is a category or a class. No row is scored by its own label, so a column
    does not count for having a value of its own in every row.
    """
    rows = np.random.default_rng(0).permutation(len(column))[:_MOST_ROWS]  # so that ties keep no order of the file's
    rows = rows[np.argsort(column[rows], kind="stable")]
    values, (distinct, labels) = column[rows], np.unique(targets[rows], return_inverse=True)
    is_number = column.dtype.kind == "f"
    steps = np.diff(labels) if is_number else np.diff(labels)[values[1:] == values[:-1]]
    if len(distinct) < 2 or 2 * len(steps) < len(rows):
        return False
    if targets.dtype.kind == "f":
        is_enough = len(steps) >= 2 * _LEAST_EVIDENCE
        return is_enough and bool(np.square(steps).mean() <= _MOST_OF_CHANCE_FOR_NUMBERS * 2 * labels.var())
    borders = len(distinct) - 1 if is_number else 0  # where one class ends and the next begins
    by_chance = len(steps) * (1 - np.square(np.bincount(labels) / len(labels)).sum()) - borders
    return bool(by_chance >= _LEAST_EVIDENCE and np.count_nonzero(steps) - borders <= _MOST_OF_CHANCE * by_chance)
