"""A table as tensors."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

Inputs = dict[str, Tensor]


@dataclass(frozen=True)
class Encoded:
    numbers: Tensor  # (rows, numbers), NaN where missing
    categories: Tensor  # (rows, columns of categories), 0 where unknown
    labels: Tensor | None  # if they are numbers

    def inputs(self, indices: Sequence[int]) -> list[Inputs]:
        rows = torch.tensor(indices)
        pairs = zip(self.numbers[rows], self.categories[rows].long(), strict=True)
        return [{"numbers": numbers, "categories": categories} for numbers, categories in pairs]


@dataclass(frozen=True)
class LabeledRows:
    encoded: Encoded
    targets: Tensor

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: int) -> tuple[Inputs, int | float]:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[tuple[Inputs, int | float]]:
        return list(zip(self.encoded.inputs(indices), self.targets[torch.tensor(indices)].tolist(), strict=True))
