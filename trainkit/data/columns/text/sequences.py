"""Sequences of token numbers, padded for a batch."""

from collections.abc import Sequence, Sized

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from trainkit.heads.head import IGNORED


def lengths_of(parts: Sequence[Sized]) -> NDArray[np.int64]:
    return np.fromiter(map(len, parts), np.int64, len(parts))


def padded(sequences: Sequence[Sequence[int]], padding: int = 0) -> Tensor:
    """Each row is filled up to the longest. At least one wide, since few layers take an empty tensor."""
    batch = np.full((len(sequences), max([1, *map(len, sequences)])), padding, np.int64)
    for row, sequence in zip(batch, sequences, strict=True):
        row[: len(sequence)] = sequence
    return torch.from_numpy(batch)


def padded_targets(targets: Sequence[list[int] | None]) -> Tensor | None:
    """None for the samples of a prediction, which have none."""
    rows = [torch.tensor(target) for target in targets if target is not None]
    return pad_sequence(rows, batch_first=True, padding_value=IGNORED) if rows else None
