"""Sequences of token numbers: packed for keeping, padded for a batch."""

from array import array
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor


class Packed:
    """All sequences end to end, at four bytes a token; lists would take ten times as much."""

    def __init__(self, sequences: Iterable[Iterable[int]]) -> None:
        self.numbers, self.ends = array("i"), array("q")
        for sequence in sequences:
            self.numbers.extend(sequence)
            self.ends.append(len(self.numbers))

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, index: int) -> list[int]:
        index = range(len(self))[index]
        return self.numbers[self.ends[index - 1] if index else 0 : self.ends[index]].tolist()


def padded(sequences: Sequence[Sequence[int]]) -> Tensor:
    """Zeros fill each row to the longest. At least one wide, since few layers take an empty tensor."""
    batch = np.zeros((len(sequences), max([1, *map(len, sequences)])), np.int64)
    for row, sequence in zip(batch, sequences, strict=True):
        row[: len(sequence)] = sequence
    return torch.from_numpy(batch)
