"""Labelled images, from a folder for each class, an IDX file or a table of paths."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from trainkit.data.columns.coded import Coded, Indices
from trainkit.data.columns.unlabeled import Fields
from trainkit.data.labels.cells import LabelCells, LabelReading
from trainkit.data.labels.options import LabelOptions
from trainkit.data.readers.idx import idx_images, idx_labels
from trainkit.data.readers.images import Source, bytes_of, images_in, listed_file
from trainkit.data.readers.records import Record
from trainkit.data.readers.shards import DataPath, PathList, shards_of
from trainkit.data.readers.tables.batch import Batch, batched
from trainkit.data.readers.tables.header import Wanted
from trainkit.data.readers.tables.options import TableOptions
from trainkit.data.readers.tables.table import format_by_suffix, read_batches
from trainkit.data.splits.seen import Contents, digest
from trainkit.errors import InputError, counted, listed
from trainkit.notes import note


@dataclass(frozen=True)
class ImageRows:
    """Outside a table, a line is an image's place in its folder or file, from 1."""

    sources: list[Source]
    labels: LabelCells
    further: Mapping[str, Coded[str]]

    @property
    def lines(self) -> Indices:
        return self.labels.lines

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, rows: slice | Indices) -> "ImageRows":
        return ImageRows([self.sources[row] for row in np.arange(len(self))[rows]], self.labels.take(rows), {})

    def texts(self, name: str) -> Coded[str]:
        return self.further[name]

    def contents(self) -> Contents:
        return {"image": [digest(bytes_of(source)) for source in self.sources]}, self.labels.hashes


class ListedImage(Fields):
    """A table's row to predict on, with the image that it names."""

    source: Source


@dataclass(frozen=True)
class ImageReader:
    column: str
    folder: Path | None  # what a table's paths start from, in place of the table's own
    labels: LabelOptions
    label_files: Mapping[str, Path]
    table: TableOptions

    def is_table(self, path: DataPath) -> bool:
        if isinstance(path, Path) and path.is_dir():
            return False
        first = path if isinstance(path, Path) and path.exists() else shards_of(path)[0]
        return bool(format_by_suffix(first)) or first.suffix.lower() == ".txt" or bool(self.table.format)

    def read(self, path: DataPath, further: Wanted) -> ImageRows:
        labeled, sources, others = LabelReading(path, self.labels, self.table.rules), list[Source](), list[Coded[str]]()
        is_table = self.is_table(path)
        wanted = {"image": self.column, **self.labels.wanted, **further}
        batches = read_batches(path, wanted, self.table) if is_table else self._unlisted(one_path(path), further)
        for batch in map(labeled.keep, filter(len, batches)):
            cells = batch.values(self.column)
            if is_table:
                cells = [self.source_of(cell, batch.path, batch.where(row)) for row, cell in enumerate(cells)]
            sources += cells
            others.extend(Coded.of(batch.strings(name)) for name in further.values())
        return ImageRows(sources, labeled.finish(), {name: Coded.joined(others) for name in further.values()})

    def source_of(self, cell: Any, table: Path, place: str) -> Source:
        """A cell is a path, a file's bytes, or both as the library `datasets` saves them."""
        if isinstance(cell, Mapping):
            cell = cell.get("bytes") or cell.get("path")
        if isinstance(cell, bytes):
            return cell
        if not isinstance(cell, str) or not cell.strip():
            raise InputError(f"{place}: {self.column!r} names no image; give its path, or remove the row", "data.image")
        return listed_file(cell, self.folder or table.parent, place)

    def _unlisted(self, path: Path, further: Wanted) -> Iterator[Batch]:
        needs_table = {"split": further, "weight": self.labels.weight, "label": self.labels.columns[1:]}
        for key in filter(needs_table.get, needs_table):
            raise InputError(f"names columns, and {path} is no table; list the images in one", f"data.{key}")
        found = _in_class_folders(path) if path.is_dir() else _in_idx(path, self.label_files.get(path.name))
        names = (self.column, self.labels.columns[0])
        return batched(path, (Record(path, line, dict(zip(names, cells, strict=True))) for line, *cells in found))


def one_path(path: DataPath) -> Path:
    if isinstance(path, PathList):
        raise InputError(f"{path}: images are read from one folder or file at a time; name one")
    return path


def refuse_wrapper(root: DataPath, sources: list[Source]) -> None:
    """One folder around the class folders, as unpacking an archive leaves it."""
    if not (isinstance(root, Path) and root.is_dir()):
        return
    folders = {source.relative_to(root).parts[:-1] for source in sources if isinstance(source, Path)}
    inner = sorted({parts[1] for parts in folders if len(parts) > 1})
    if inner and len(outer := {parts[0] for parts in folders}) == 1:
        raise InputError(f"{root}: the class folders ({listed(inner)}) are one level down; name {root / outer.pop()}")


def _in_class_folders(root: Path) -> Iterator[tuple[int, Source, str]]:
    loose, depths = [], set()
    for line, path in enumerate(images_in(root), 1):
        label, *rest = path.relative_to(root).parts
        if rest:
            depths.add((label, len(rest)))
            yield line, path, label
        else:
            loose.append(path)
    if not depths:
        raise InputError(f"{root} has images but no class folders; put each image into a folder named after its class")
    for label, _ in sorted(depths):
        if label.casefold() in ("train", "training") and (label, 1) not in depths:
            raise InputError(f"{root} holds splits and not classes; name one of them, such as {root / label}")
    if loose:
        note(f"{loose[0]}: left out {counted(len(loose), 'image')} outside the class folders")


def _in_idx(path: Path, labels: Path | None) -> Iterator[tuple[int, Source, str]]:
    images = idx_images(path)
    for index, label in enumerate(idx_labels(images, labels)):
        yield index + 1, images[index], label
