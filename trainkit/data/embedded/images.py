"""Columns that name images."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from trainkit.data.columns.image import ImageEncoder
from trainkit.data.columns.numbers import Where
from trainkit.data.columns.stored.table import Block, Table
from trainkit.data.embedded.columns import EmbeddedColumns, PretrainedName
from trainkit.data.pretrained.images import PretrainedImageEncoder
from trainkit.data.readers.images import bytes_of, listed_file, pixels_of
from trainkit.errors import InputError, listed

_MOST_MEASURED = 500  # images, for their size and their scaling


class ImageColumns(EmbeddedColumns[PretrainedImageEncoder]):
    """As `images`, of bytes in (rows, columns, channels, height, width), and `has_images`, of (rows, columns)."""

    kind = "image"

    def __init__(
        self,
        names: Sequence[str],
        missing: Collection[str],
        pretrained: PretrainedName | None,
        size: int | tuple[int, int] | None,
        folder: Path | None,
    ) -> None:
        sides = (size, size) if isinstance(size, int) else size
        super().__init__(names, missing, PretrainedImageEncoder(*pretrained.opened(), sides) if pretrained else None)
        self.encoder: Any = self.pretrained or ImageEncoder(sides)
        self.folder = folder

    def fit(self, table: Table, older: Self | None) -> None:
        step = max(len(table) * len(self.names) // _MOST_MEASURED, 1)
        if not (sources := list(islice(self._sources(table), 0, None, step))):
            raise InputError(f"{table.path}: {listed(self.names)} names no image", "data.images")
        if older and not (older.pretrained or self.pretrained):
            self.encoder.fit_from(older.encoder, Path(str(table.path)), sources)
        else:
            self.encoder.fit(Path(str(table.path)), sources)

    def encode(self, block: Block, where: Where) -> dict[str, NDArray[Any]]:
        images = np.zeros((block.size, len(self.names), *self.encoder.shape), np.uint8)
        has_images = np.zeros(images.shape[:2], np.float32)
        for row, place, source in self._in_block(block, where):
            try:
                images[row, place], has_images[row, place] = pixels_of(source, images.shape[2:], self.encoder.resize), 1
            except InputError as error:
                raise InputError(f"{where(row)}: in {self.names[place]!r}, {error.message}") from None
        return {"images": images, "has_images": has_images}

    def digest(self, table: Table) -> str:
        running = hashlib.sha256()
        for source in self._sources(table):
            running.update(hashlib.sha256(bytes_of(source)).digest())
        return running.hexdigest()

    def example(self, random: Random) -> dict[str, NDArray[Any]]:
        generator = np.random.default_rng(random.getrandbits(32))
        images = generator.integers(0, 256, (len(self.names), *self.encoder.shape), np.uint8)
        return {"images": images, "has_images": generator.integers(0, 2, len(self.names)).astype(np.float32)}

    def sizes(self) -> dict[str, Any]:
        return {"shape": list(self.encoder.shape), "mean": self.encoder.mean, "std": self.encoder.std}

    def description(self) -> dict[str, Any]:
        processor = {"processor": self.pretrained.state["processor"]} if self.pretrained else {}
        return {"images": {"columns": self.names, "shape": list(self.encoder.shape), **processor}}

    def state_dict(self) -> dict[str, Any]:
        return dict(self.encoder.state_dict())

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.encoder.load_state_dict(state)

    def _sources(self, table: Table) -> Iterator[Path | bytes]:
        for block in table.blocks():
            rows = table[block.start : block.start + block.size]
            yield from (source for _, _, source in self._in_block(block, rows.where))

    def _in_block(self, block: Block, where: Where) -> Iterator[tuple[int, int, Path | bytes]]:
        """A path starts from the file that its row's place names, or for a record from the working folder."""
        for place, name in enumerate(self.names):
            for row, cell in enumerate(self.cells(block, name).tolist()):
                if cell:
                    folder = self.folder or Path(where(row).rpartition(":")[0]).parent
                    yield row, place, cell if isinstance(cell, bytes) else listed_file(cell, folder, where(row))
