"""A table as tensors."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from trainkit.engine.batches.batch import Stacked

Inputs = dict[str, Tensor]


@dataclass(frozen=True)
class Encoded:
    numbers: Tensor  # (rows, numbers), NaN where missing
    categories: Tensor  # (rows, columns of categories), 0 where unknown
    labels: Tensor | None  # if they are numbers

    def inputs(self, indices: Sequence[int]) -> Stacked:
        rows = torch.tensor(indices)
        numbers, categories = self.numbers.index_select(0, rows), self.categories.index_select(0, rows)
        return Stacked({"numbers": numbers, "categories": categories.long()}, len(rows))


@dataclass(frozen=True)
class LabeledRows:
    encoded: Encoded
    targets: Tensor

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: int) -> tuple[Inputs, int | float]:
        return self.encoded.inputs([index])[0], self.targets[index].item()

    def __getitems__(self, indices: Sequence[int]) -> Stacked:
        targets = self.targets[torch.tensor(indices)]
        targets = targets.float() if targets.is_floating_point() else targets.long()
        return Stacked((self.encoded.inputs(indices).collated, targets), len(targets))
