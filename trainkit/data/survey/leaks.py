"""Whether one column is enough to tell the label.

A strong honest measurement comes close in most rows, and errs where two classes meet. A leak is exact in most rows.
No row is scored by its own label, so a column does not count for having a value of its own in every row.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_MOST_ROWS = 20_000
_LEAST_EVIDENCE = 12  # the mismatches that chance would give, or the rows of a class
_MOST_OF_CHANCE = 0.05
_MOST_OF_CHANCE_FOR_NUMBERS = 0.01
_LEAST_RECALL = 0.85  # below nine in ten by what a few hundred rows vary
_LEAST_CLOSE_PAIRS = 0.65  # where nine rows in ten are exact, so are both of eight pairs in ten
_CLOSE_RANKS = 0.02

Array = NDArray[Any]


def gives_away(column: Array, targets: Array) -> bool:
    """Floats are numbers, and anything else is a category or a class."""
    rows = np.random.default_rng(0).permutation(len(column))[:_MOST_ROWS]  # so that ties keep no order of the file's
    column, (distinct, labels) = column[rows], np.unique(targets[rows], return_inverse=True)
    if len(distinct) < 2:
        return False
    if targets.dtype.kind == "f":
        return _follows_ranks(column, labels)
    return _parts_classes(column, labels) or _names_classes(_as_categories(column, len(distinct)), labels)


def _steps(column: Array, labels: Array) -> Array:
    """From each row's label to the next one's, sorted by the column. Empty if it says nothing about most rows."""
    rows = np.argsort(column, kind="stable")
    if column.dtype.kind == "f":
        steps = np.diff(labels[rows[~np.isnan(column[rows])]])
    else:
        steps = np.diff(labels[rows])[column[rows][1:] == column[rows][:-1]]
    return steps if 2 * len(steps) >= len(rows) else steps[:0]


def _follows_ranks(column: Array, ranks: Array) -> bool:
    """Neighbours have nearly the same rank: all of them, or most of them very nearly."""
    steps = _steps(column, ranks)
    if len(steps) < 2 * _LEAST_EVIDENCE:
        return False
    if np.square(steps).mean() <= _MOST_OF_CHANCE_FOR_NUMBERS * 2 * ranks.var():
        return True
    near = max(_CLOSE_RANKS * ranks.max(), 2 * (ranks.max() >= 30))
    far, far_by_chance = ((np.abs(each) > near).mean() for each in (steps, np.diff(ranks)))
    return bool(far_by_chance * len(steps) >= 2 * _LEAST_EVIDENCE and far <= (1 - _LEAST_CLOSE_PAIRS) * far_by_chance)


def _parts_classes(column: Array, labels: Array) -> bool:
    """Neighbours nearly always have the same class."""
    steps, is_number = _steps(column, labels), column.dtype.kind == "f"
    counts = np.bincount(labels[~np.isnan(column)] if is_number else labels)
    borders = np.count_nonzero(counts) - 1 if is_number else 0  # where one class ends and the next begins
    by_chance = len(steps) * (1 - np.square(counts / max(counts.sum(), 1)).sum()) - borders
    return bool(by_chance >= _LEAST_EVIDENCE and np.count_nonzero(steps) - borders <= _MOST_OF_CHANCE * by_chance)


def _as_categories(column: Array, num_classes: int) -> Array:
    """Of a measurement, only whether it is missing or has its commonest value, as a refund of 0 has."""
    values, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
    if column.dtype.kind != "f" or len(values) <= max(10, num_classes + 1):
        return codes
    return np.where(np.isnan(column), 2, codes == counts.argmax())


def _names_classes(codes: Array, labels: Array) -> bool:
    """The class that a category stands for in the other rows is mostly right. A rare class counts as a common one."""
    sizes = np.bincount(labels)
    is_common = sizes >= 2 * _LEAST_EVIDENCE
    if is_common.sum() < 2 or 2 * sizes[is_common].sum() < len(labels):
        return False
    counted = is_common[labels]
    pairs, counts = np.unique(np.column_stack([codes[counted], labels[counted]]), axis=0, return_counts=True)
    category, size = pairs[:, 0], sizes[pairs[:, 1]]
    shares, rivals = counts / size, np.zeros(codes.max() + 1)
    order = np.lexsort((shares, category))
    is_first = np.zeros(len(pairs), bool)  # whether this class has the highest share of its rows in this category
    is_first[order[np.append(np.diff(category[order]) != 0, True)]] = True
    np.maximum.at(rivals, category[~is_first], shares[~is_first])
    is_right = is_first & ((counts - 1) / (size - 1) > rivals[category])
    return bool(shares[is_right].sum() / is_common.sum() >= _LEAST_RECALL)
