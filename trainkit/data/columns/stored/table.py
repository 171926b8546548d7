"""The rows of a table, which may be more than memory holds."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise
from typing import Any

import numpy as np

from trainkit.data.columns.cells import as_cell
from trainkit.data.columns.coded import Coded, Indices
from trainkit.data.columns.stored.block import Cells, CodedCells
from trainkit.data.columns.stored.spool import Spool
from trainkit.data.progress import progress
from trainkit.data.readers.shards import DataPath, where
from trainkit.data.readers.tables.batch import Batch, RecordBatch
from trainkit.errors import InputError

MOST_BLOCK_ROWS, _MOST_BLOCK_CELLS = 2**17, 2**23
FEWEST_CELLS_FOR_ARROW = 2**16


@dataclass(frozen=True)
class _Stored:
    spool: Spool
    names: list[str]
    lines: Indices
    bounds: list[int]  # the first row of each block, and the end
    places: list[dict[str, int]]  # in the spool, by block and column


@dataclass(frozen=True)
class Block:
    """Some rows of a `Table`, from its row `start`."""

    start: int
    size: int
    cells: Callable[[str], Cells]


@dataclass(frozen=True)
class Table:
    path: DataPath
    _stored: _Stored
    _rows: Indices | None = None  # if it has only some of the stored ones
    _converters: Mapping[str, Callable[[Cells], Cells]] = field(default_factory=dict)

    @classmethod
    def of(cls, path: DataPath, batches: Iterable[Batch], keeps: Callable[[str], bool]) -> "Table":
        """With the columns that `keeps` accepts. The blocks are the same however the rows come in batches."""
        spool, lines, bounds, places = Spool(), list[Indices]([np.empty(0, np.int64)]), [0], []
        with progress(f"reading {path}", "rows") as advance:
            for block_lines, columns in blocks_of(path, batches, keeps):
                places.append({name: spool.put(cells) for name, cells in columns})
                lines.append(block_lines)
                bounds.append(bounds[-1] + len(block_lines))
                advance(len(block_lines))
        names = list(dict.fromkeys(chain.from_iterable(places)))
        return cls(path, _Stored(spool, names, np.concatenate(lines), bounds, places))

    @property
    def names(self) -> list[str]:
        return self._stored.names

    @property
    def lines(self) -> Indices:
        return self._stored.lines if self._rows is None else self._stored.lines[self._rows]

    def __len__(self) -> int:
        return len(self._stored.lines if self._rows is None else self._rows)

    def __getitem__(self, rows: slice | Indices) -> "Table":
        """Indices are sorted."""
        if self._rows is not None:
            return replace(self, _rows=self._rows[rows])
        return replace(self, _rows=np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows)

    def line(self, index: int) -> int:
        return int(self._stored.lines[index if self._rows is None else self._rows[index]])

    def where(self, index: int) -> str:
        return where(self.path, self.line(index))

    def converted(self, name: str, convert: Callable[[Cells], Cells]) -> "Table":
        """With this done to a column whenever it is taken."""
        return replace(self, _converters={**self._converters, name: convert})

    def blocks(self) -> Iterator[Block]:
        """None is empty."""
        bounds = self._stored.bounds
        starts = bounds if self._rows is None else np.searchsorted(self._rows, np.array(bounds, self._rows.dtype))
        for number, (start, end) in enumerate(pairwise(map(int, starts))):
            if start < end:
                yield Block(start, end - start, self._reader(number, start, end))

    def cells(self, name: str) -> Iterator[Cells]:
        return (block.cells(name) for block in self.blocks())

    def texts(self, name: str) -> Coded[str]:
        return Coded.joined(cells.coded().mapped(lambda cell: str(cell).strip()) for cells in self.cells(name))

    def _reader(self, number: int, start: int, end: int) -> Callable[[str], Cells]:
        stored = self._stored
        first, last = stored.bounds[number : number + 2]
        rows = None if self._rows is None or end - start == last - first else self._rows[start:end] - np.int64(first)

        def cells_of(name: str) -> Cells:
            if name not in stored.places[number]:  # a key that these lines of JSON lack
                cells: Cells = CodedCells(Coded([""], np.zeros(last - first, np.int32)))
            else:
                cells = stored.spool.get(stored.places[number][name])
            cells = cells if rows is None else cells.take(rows)
            return self._converters[name](cells) if name in self._converters else cells

        return cells_of


def blocks_of(
    path: DataPath, batches: Iterable[Batch], keeps: Callable[[str], bool]
) -> Iterator[tuple[Indices, Iterator[tuple[str, Cells]]]]:
    """The lines of each block, and its columns."""
    held: list[tuple[Indices, dict[str, Any]]] = []
    is_kept, size, num_held, is_large = dict[str, bool](), 0, 0, False
    for batch in batches:
        is_kept |= {name: keeps(name) for name in batch.names if name not in is_kept}
        size = size or max(256, min(MOST_BLOCK_ROWS, _MOST_BLOCK_CELLS // max(sum(is_kept.values()), 1)))
        is_large = is_large or needs_arrow(batch)
        columns = {name: (batch.column if is_large else batch.values)(name) for name in batch.names if is_kept[name]}
        start = 0
        while start < len(batch):
            end = min(start + size - num_held, len(batch))
            held.append((batch.lines[start:end], {name: column[start:end] for name, column in columns.items()}))
            num_held, start = num_held + end - start, end
            if num_held == size:
                yield _block(path, held)
                held, num_held = [], 0
    if held:
        yield _block(path, held)


def needs_arrow(batch: Batch) -> bool:
    """A small file is read sooner than Arrow is imported."""
    return not isinstance(batch, RecordBatch) or len(batch) * len(batch.names) >= FEWEST_CELLS_FOR_ARROW


def cells_in(name: str, parts: Sequence[Any], where_is: Callable[[int], str]) -> Cells:
    """From what `Batch.column` or `Batch.values` gave for some batches."""
    try:
        if all(isinstance(part, list) for part in parts):
            return CodedCells.of(chain.from_iterable(parts))
        from trainkit.data.columns.stored.arrow import joined

        return joined(parts)
    except ValueError:
        lists = (part if isinstance(part, list) else part.tolist() for part in parts)
        for row, value in enumerate(chain.from_iterable(lists)):
            try:
                as_cell(value)
            except ValueError as error:
                raise InputError(f"{where_is(row)}: {name!r} {error}, or a place in data.ignore") from None
        raise


def _block(path: DataPath, held: list[tuple[Indices, dict[str, Any]]]) -> tuple[Indices, Iterator[tuple[str, Cells]]]:
    lines = np.concatenate([part for part, _ in held])

    def column(name: str) -> tuple[str, Cells]:
        parts = [columns[name] if name in columns else [None] * len(part) for part, columns in held]
        return name, cells_in(name, parts, lambda row: where(path, int(lines[row])))

    return lines, map(column, dict.fromkeys(name for _, columns in held for name in columns))
