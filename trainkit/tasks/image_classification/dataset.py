"""A dataset of labelled images, and the changes that training makes to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from trainkit.data.columns.image import Decoded, Scaling
from trainkit.data.labels.rows import TargetRows
from trainkit.engine.batches.batch import Stacked

Flip = bool | Literal["alternate"]


@dataclass
class LabeledImages:
    images: Decoded
    rows: TargetRows
    scaling: Scaling
    flip: Flip = False
    crop: float = 0.0
    epoch: int = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def targets(self) -> list[Any]:
        return list(self.rows.plain.tolist())

    def __getitem__(self, index: int) -> tuple[Tensor, Any]:
        return self.__getitems__([index])[0][0], self.rows[index]

    def __getitems__(self, indices: Sequence[int]) -> Stacked:
        """Changes a whole batch here, and not in `collate`, so that micro-batches draw the same numbers."""
        batch = self.scaling([self.images[index] for index in indices])
        if self.flip is True or self.crop:
            batch = _moved(batch, self.flip is True, self.crop)
        if self.flip == "alternate":  # by the index's bits, as every other image may be of one class
            is_mirrored = torch.tensor([(int(index).bit_count() + self.epoch) % 2 == 1 for index in indices])
            batch[is_mirrored] = batch[is_mirrored].flip(3)
        return Stacked((batch, self.rows.take(list(indices))), len(batch))


def _moved(batch: Tensor, flip: bool, crop: float) -> Tensor:
    """Each image seen through a window that is shifted at random, with its edge repeated, and maybe mirrored."""
    count, channels, height, width = batch.shape

    def window(side: int) -> Tensor:
        most = round(crop * side)
        return (torch.arange(side) + torch.randint(-most, most + 1, (count, 1))).clamp(0, side - 1)

    rows, columns = window(height), window(width)
    if flip:
        columns = torch.where(torch.rand(count, 1) < 0.5, columns.flip(1), columns)
    places = (rows[:, :, None] * width + columns[:, None]).view(count, 1, -1)
    return batch.flatten(2).gather(2, places.expand(-1, channels, -1)).view_as(batch)
