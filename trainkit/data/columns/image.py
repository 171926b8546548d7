"""Images as a model gets them: decoded at one shape, and scaled."""

import hashlib
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import PIL
import torch
from pydantic import Field
from torch import Tensor

from trainkit.data.cache import Build, Entry, Writer, cached
from trainkit.data.progress import progress
from trainkit.data.readers.images import Pixels, Resize, Shape, Source, is_ready, pixels_of, shape_of
from trainkit.notes import note
from trainkit.signature import about

Side = Annotated[int, Field(gt=0, le=4096)]
ImageSize = Annotated[
    Side | tuple[Side, Side] | None, about("a side, or [height, width]; default: train's, up to 64 by 64")
]

MAX_KEPT_BYTES = 2**29
_SMALL_AREA = 128 * 128
_DEFAULT_AREA = 64 * 64
_AT_ONCE = 64


class Decoded:
    """Images at one shape. Each is decoded at once, so that a broken one shows before training.

    The cache keeps `MAX_KEPT_BYTES` of them, and of small ones as many as it has room for. The others are decoded
    again at each use. Arrays that have the shape already are used as they are. `settings` decide what `resize` does.
    """

    def __init__(
        self, path: Path, sources: Sequence[Source], shape: Shape, resize: Resize = None, settings: Any = None
    ) -> None:
        self.sources, self.shape, self.resize = sources, shape, resize
        self.kept, self.is_in_memory = np.empty((0, *shape), np.uint8), True
        if not all(is_ready(source, shape, resize) for source in sources):
            entry = _cached(path, sources, ["pixels", shape, settings], partial(self._decode, path), math.prod(shape))
            self.kept = entry.arrays["pixels"]
            self.is_in_memory = len(self.kept) == len(sources)

    def _decode(self, path: Path, out: Writer) -> None:
        room = max(MAX_KEPT_BYTES, out.room() if math.prod(self.shape[1:]) <= _SMALL_AREA else 0)
        count = room // math.prod(self.shape)
        kept, others = self.sources[:count], self.sources[count:]
        out.append("pixels", self.kept)
        with progress(f"decoding {path}", "images", len(self.sources)) as advance:
            for start in range(0, len(kept), _AT_ONCE):
                part = [pixels_of(source, self.shape, self.resize) for source in kept[start : start + _AT_ONCE]]
                out.append("pixels", np.stack(part))
                advance(len(part))
            for source in others:
                pixels_of(source, (1, 1, 1))
                advance(1)

    def __getitem__(self, index: int) -> Pixels:
        is_kept = index < len(self.kept)
        return self.kept[index] if is_kept else pixels_of(self.sources[index], self.shape, self.resize)


def _cached(path: Path, sources: Sequence[Source], decided_by: Any, build: Build, bytes_each: int) -> Entry:
    files, arrays = [source for source in sources if isinstance(source, Path)], hashlib.sha256()
    for array in (np.asarray(source) for source in sources if not isinstance(source, Path)):
        arrays.update(repr(array.shape).encode() + array.tobytes())
    key = [decided_by, arrays.hexdigest(), PIL.__version__]
    return cached(path, key, build, files=files, size=len(sources) * bytes_each)


def _shapes_in(folder: Path, sources: Sequence[Source]) -> list[Shape]:
    def build(out: Writer) -> None:
        shapes = []
        with progress(f"measuring {folder}", "images", len(sources)) as advance:
            for source in sources:
                shapes.append(shape_of(source))
                advance(1)
        out.append("shapes", np.array(shapes, np.int32))

    shapes = _cached(folder, sources, "shapes", build, bytes_each=1000).arrays["shapes"]  # about the work of one
    return list(map(tuple, shapes.tolist()))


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


class ImageEncoder:
    """The built-in one: images are stretched to one size, and standardized as train's are."""

    resize: Resize = None
    resize_settings: Any = None

    def __init__(self, size: tuple[int, int] | None) -> None:
        self.size = size

    def fit(self, path: Path, sources: Sequence[Source]) -> Decoded:
        self.shape = self._shape_for(path, sources)
        scaling = Scaling.fit(images := Decoded(path, sources, self.shape))
        self.mean, self.std = scaling.mean, scaling.std
        return images

    def fit_from(self, older: "ImageEncoder", path: Path, sources: Sequence[Source]) -> Decoded:
        """The channels and their scaling stay, and so does the size unless one is given."""
        self.shape = (older.shape[0], *(self.size or older.shape[1:]))
        self.mean, self.std = older.mean, older.std
        if shape_of(sources[0])[0] > self.shape[0]:
            note(f"{path}: images are read in grey, as the earlier run's were")
        return Decoded(path, sources, self.shape)

    def facts(self) -> dict[str, Any]:
        return {}

    def state_dict(self) -> dict[str, Any]:
        return {"shape": list(self.shape), "mean": self.mean, "std": self.std}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.shape, self.mean, self.std = tuple(state["shape"]), state["mean"], state["std"]

    def _shape_for(self, path: Path, sources: Sequence[Source]) -> Shape:
        shapes = _shapes_in(path, sources) if isinstance(sources[0], Path) else [shape_of(sources[0])]
        channels, heights, widths = zip(*shapes, strict=True)
        height, width = statistics.median_low(heights), statistics.median_low(widths)
        scale = min(1, math.sqrt(_DEFAULT_AREA / (height * width)))
        size = self.size or (max(1, round(height * scale)), max(1, round(width * scale)))
        if not self.size and (scale < 1 or len({shape[1:] for shape in shapes}) > 1):
            note(f"{path}: images are resized to {size[0]} high and {size[1]} wide; data.image_size sets another size")
        return max(channels), *size
