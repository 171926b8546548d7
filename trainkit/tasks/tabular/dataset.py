"""An encoded table as a dataset. Its arrays may be mapped from the cache."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from trainkit.data.labels.rows import TargetRows
from trainkit.engine.batches.batch import Stacked

Arrays = dict[str, NDArray[Any]]
"""By the name of the model's argument, with a row for each sample."""


def inputs_of(arrays: Mapping[str, NDArray[Any]], rows: Any) -> Stacked:
    inputs = {name: _tensor(array, rows) for name, array in arrays.items()}
    if "texts" in inputs:  # they are stored at their greatest length
        inputs["texts"] = inputs["texts"][:, :, : max(int(inputs["texts"].count_nonzero(2).max()), 1)]
    return Stacked(inputs, len(rows))


@dataclass(frozen=True)
class LabeledRows:
    inputs: Arrays
    rows: TargetRows

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def targets(self) -> NDArray[Any]:
        return self.rows.plain

    def __getitem__(self, index: int) -> tuple[dict[str, Tensor], Any]:
        return inputs_of(self.inputs, [index])[0], self.rows[index]

    def __getitems__(self, indices: Sequence[int]) -> Stacked:
        rows = np.array(indices)
        return Stacked((inputs_of(self.inputs, rows).collated, self.rows.take(rows)), len(rows))

    def sample(self, most: int) -> tuple[Tensor, Tensor]:
        """The inputs, as (rows, numbers and then categories), and the targets. Always of the same rows."""
        rows = np.sort(np.random.default_rng(0).choice(len(self), min(most, len(self)), replace=False))
        inputs = [_tensor(self.inputs[name], rows) for name in ("numbers", "categories")]
        return torch.cat(inputs, 1), self.rows.summary(rows)


def _tensor(array: NDArray[Any], rows: Any) -> Tensor:
    """Whole numbers are stored small. Pixels stay so."""
    tensor = torch.from_numpy(array.take(rows, 0))
    return tensor if tensor.is_floating_point() or tensor.dtype is torch.uint8 else tensor.long()
