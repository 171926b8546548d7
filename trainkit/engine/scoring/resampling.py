"""Scores a dataset once, part by part, and then any selection of its parts without the model."""

import copy
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Subset

from trainkit.engine.batches.data_loaders import dataset_of, has_own_order, with_dataset
from trainkit.engine.batches.datasets import is_indexable
from trainkit.engine.scoring.eval_loop import EvalLoop
from trainkit.engine.scoring.totals import Totals
from trainkit.errors import InputError

_SUMS = ("terms", "metrics", "reports")


class Resampling:
    """The parts are random, and the same each time. The samples of one of the `groups` share a part."""

    def __init__(self, loop: EvalLoop, data: Any, most_parts: int, groups: Sequence[Hashable] | None = None) -> None:
        dataset = dataset_of(data)
        if not is_indexable(dataset) or has_own_order(data) or loop.objective.scores_whole_batches:
            raise InputError("intervals need samples that can be scored one by one, in any order, and these cannot")
        groups = groups if groups and len(groups) == len(dataset) else range(len(dataset))
        numbers: dict[Hashable, int] = {}
        units = np.array([numbers.setdefault(it, len(numbers)) for it in groups])
        self.num_parts = min(most_parts, len(numbers))
        homes = np.random.RandomState(0).permutation(len(numbers))[units] % self.num_parts
        loop, self._scoring, parts = copy.copy(loop), loop.scoring, []
        loop.batching = replace(loop.batching, workers=0, batch_tokens=None)  # the parts are too small for either
        for home in range(self.num_parts):
            part = Subset(dataset, np.flatnonzero(homes == home).tolist())
            parts.append(
                loop.totals(with_dataset(data, part, training=False) if isinstance(data, DataLoader) else part)
            )
        self._weights = {name: weight for part in parts for name, weight in part.weights.items()}
        self._columns = {
            (kind, name): _Columns([vars(part)[kind].get(name) for part in parts])
            for kind, name in {(kind, name): None for part in parts for kind in _SUMS for name in vars(part)[kind]}
        }

    def totals(self, counts: Tensor) -> Totals:
        """With each part taken so many times."""
        totals = Totals()
        totals.weights = self._weights
        for (kind, name), columns in self._columns.items():
            if sums := columns.summed(counts):
                vars(totals)[kind][name] = sums
        return totals

    def scores(self, counts: Tensor, only: str | None = None) -> dict[str, float]:
        """Empty if a metric refuses these samples. With `only`, the metrics that do not give that score are NaN."""
        totals = self.totals(counts)
        if only:
            totals.metrics = {name: it for name, it in totals.metrics.items() if f"{only}/".startswith(f"{name}/")}
        try:
            with warnings.catch_warnings(action="ignore"):
                return totals.scores(self._scoring)
        except (ValueError, ZeroDivisionError):
            return {}


class _Columns:
    """The totals of one loss or metric in each part. A part has none where a mask leaves it no sample."""

    def __init__(self, parts: list[dict[str, Any] | None]) -> None:
        self.present = torch.tensor([part is not None for part in parts])
        found = [part for part in parts if part is not None]
        self.first = {key: value for part in reversed(found) for key, value in part.items()}
        self.columns: dict[str, Any] = {}
        for key, first in self.first.items():
            values = [part.get(key, first * 0) for part in found]
            if isinstance(first, list):
                self.columns[key] = values
            else:
                self.columns[key] = torch.stack(values) if isinstance(first, Tensor) else torch.tensor(np.array(values))

    def summed(self, counts: Tensor) -> dict[str, Any]:
        counts, sums = counts[self.present], dict[str, Any]()
        for key, column in self.columns.items() if counts.any() else ():
            if isinstance(column, list):
                sums[key] = [item for items, n in zip(column, counts.tolist(), strict=True) for item in items * n]
            else:
                total = (column.movedim(0, -1) * counts.to(column.device)).sum(-1)
                sums[key] = total if isinstance(self.first[key], Tensor) else total.item()
        return sums
