"""A dataset of labelled images, and the changes that training makes to them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from trainkit.data.readers.images import Pixels, Shape, Source, pixels_of
from trainkit.notes import note

MAX_KEPT_BYTES = 2**29
_PROGRESS_FILES = 5000


class Decoded:
    """Images at one shape. Each is decoded at once, so that a broken one shows before training.

    Those that fit into `MAX_KEPT_BYTES` are kept, and the others are decoded again at each use.
    """

    def __init__(self, path: Path, sources: Sequence[Source], shape: Shape) -> None:
        self.sources, self.shape = sources, shape
        self.kept = np.empty((min(len(sources), MAX_KEPT_BYTES // int(np.prod(shape))), *shape), np.uint8)
        for index, source in enumerate(sources):
            self.kept[index : index + 1] = pixels_of(source, shape)
            if isinstance(source, Path) and (index + 1) % _PROGRESS_FILES == 0:
                note(f"{path}: read {index + 1:,} of {len(sources):,} images")

    def __getitem__(self, index: int) -> Pixels:
        return self.kept[index] if index < len(self.kept) else pixels_of(self.sources[index], self.shape)


@dataclass(frozen=True)
class Scaling:
    """By channel."""

    mean: list[float]
    std: list[float]

    @classmethod
    def fit(cls, images: Decoded) -> "Scaling":
        """From up to 2,000 images, spread over the split."""
        count = len(images.sources)
        taken = (images[index].reshape(images.shape[0], -1) for index in range(0, count, -(-count // 2000)))
        mean, square = np.mean([(pixels.mean(1), np.square(pixels, dtype=float).mean(1)) for pixels in taken], 0)
        return cls(mean.tolist(), np.sqrt(np.maximum(square - mean**2, 1)).tolist())

    def __call__(self, images: Sequence[Pixels]) -> Tensor:
        mean, std = torch.tensor([self.mean, self.std])[:, :, None, None]
        return torch.from_numpy(np.stack(images)).sub(mean).div_(std)


@dataclass(frozen=True)
class LabeledImages:
    images: Decoded
    targets: list[int]
    scaling: Scaling
    flip: bool = False
    crop: float = 0.0

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[tuple[Tensor, int]]:
        """Changes a whole batch here, and not in `collate`, so that micro-batches draw the same numbers."""
        batch = self.scaling([self.images[index] for index in indices])
        if self.flip or self.crop:
            batch = _moved(batch, self.flip, self.crop)
        return [(image, self.targets[index]) for image, index in zip(batch, indices, strict=True)]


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
