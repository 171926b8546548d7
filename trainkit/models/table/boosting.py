"""Finds the thresholds that matter to a target, by boosting oblivious trees on its squared error."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from trainkit.models.layers.cpu import Array

DEPTH = 4
_CANDIDATES = 127  # thresholds of a column
_MOST_ROWS, _MOST_COLUMNS = 2048, 16  # that one split looks at
_TOTAL_RATE = 12.8  # the learning rate times the number of trees
_PRIOR_ROWS = 3  # by which a leaf's mean is drawn to 0
_COMMON = 10  # rows; the mean of a rarer category mostly repeats its rows' own targets
_MOST_TARGETS = 32
_OFTEN = 3


@dataclass(frozen=True)
class Splits:
    """All nodes at one level of a tree ask whether the same column is above the same threshold."""

    columns: Tensor  # (trees, DEPTH)
    thresholds: Tensor  # (trees, DEPTH)

    def commonest(self, column: int, most: int) -> Tensor:
        """The column's thresholds that were chosen again and again, which noise seldom is."""
        thresholds, counts = self.thresholds[self.columns == column].unique(return_counts=True)
        order = counts.argsort(descending=True, stable=True)[:most]
        return torch.index_select(thresholds, 0, order[counts[order] >= _OFTEN])


def centered_targets(targets: Tensor) -> Tensor:
    """Classes or numbers, as (rows, targets). Many classes share the places of a random code."""
    if not targets.is_floating_point():
        count = int(targets.max()) + 1
        codes = torch.eye(count) if count <= _MOST_TARGETS else torch.randn(count, _MOST_TARGETS)
        targets = functional.embedding(targets, codes)
    targets = targets.reshape(len(targets), -1).double()
    return targets - targets.mean(0)


def category_scores(categories: Tensor, counts: Tensor, targets: Tensor) -> Tensor:
    """A number for each category that a tree can split on: its mean target, along the targets' main direction."""
    main: Tensor = targets @ torch.linalg.eigh(targets.T @ targets).eigenvectors[:, -1]
    sums = torch.bincount(categories.flatten(), main.repeat_interleave(categories.shape[1]), len(counts))
    return (sums / (counts + _COMMON) / main.std(correction=0).clamp(min=1e-30) * (counts >= _COMMON)).float()


def grow_trees(values: Tensor, targets: Tensor, num_trees: int) -> Splits:
    """`values` are (rows, columns) with none missing, and `targets` are centered."""
    random, residuals = np.random.default_rng(int(torch.randint(2**31, ()))), targets.numpy().copy()
    candidates = np.stack([_candidates(column) for column in values.numpy().T])
    bins = torch.searchsorted(torch.from_numpy(candidates), values.T.contiguous()).numpy()
    num_columns, num_rows = bins.shape
    num_tried = min(num_columns, max(4, min(_MOST_COLUMNS, num_columns // 2)))
    columns, places = np.zeros((2, num_trees, DEPTH), np.int64)
    for tree in range(num_trees):
        rows = random.choice(num_rows, min(_MOST_ROWS, (num_rows + 1) // 2), replace=False)
        mixed = (residuals[rows] * random.normal(size=residuals.shape[1])).sum(1)
        leaves = np.zeros(num_rows, np.int64)
        for level in range(DEPTH):
            tried = random.choice(num_columns, num_tried, replace=False)
            best, place = _best_split(bins[tried].take(rows, 1), leaves[rows], 2**level, mixed)
            columns[tree, level], places[tree, level] = tried[best], place
            leaves = 2 * leaves + (bins[tried[best]] > place)
        sums = np.stack([np.bincount(leaves, residual, 2**DEPTH) for residual in residuals.T], 1)
        means = sums / (np.bincount(leaves, minlength=2**DEPTH) + _PRIOR_ROWS)[:, None]
        residuals -= (min(_TOTAL_RATE / num_trees, 0.5) * means)[leaves]
    return Splits(torch.from_numpy(columns), torch.from_numpy(candidates[columns, places]))


def _candidates(column: Array) -> Array:
    """Midway between neighbouring values, and spread so that one common value does not take most of them."""
    distinct, counts = np.unique(column, return_counts=True)
    between = np.append((distinct[:-1] + distinct[1:]) / 2, distinct[-1] + 1)
    if len(between) <= _CANDIDATES:
        return np.pad(between, (0, _CANDIDATES - len(between)), "edge")
    ranks = np.sqrt(counts).cumsum()
    return np.asarray(between[np.searchsorted(ranks, np.linspace(0, ranks[-1], _CANDIDATES + 2)[1:-1])])


def _best_split(bins: Array, leaves: Array, num_leaves: int, residuals: Array) -> tuple[int, int]:
    """The column, and the place among its candidates, that lower the squared error the most."""
    shape = (num_leaves, len(bins), _CANDIDATES + 1)
    cells = (bins + (leaves * shape[1] + np.arange(shape[1])[:, None]) * shape[2]).ravel()
    sums, counts = (
        np.bincount(cells, weights, np.prod(shape)).reshape(shape).cumsum(2)
        for weights in (np.tile(residuals, len(bins)), None)
    )
    gains = sums**2 / (counts + _PRIOR_ROWS) + (sums[..., -1:] - sums) ** 2 / (counts[..., -1:] - counts + _PRIOR_ROWS)
    return divmod(int(gains.sum(0)[:, :-1].argmax()), _CANDIDATES)
