"""A table's rows, small in memory, and taken out a column at a time."""

import marshal
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, zip_longest
from typing import NamedTuple

from trainkit.data.columns.cells import Cell, as_cell
from trainkit.data.readers.records import Record
from trainkit.data.readers.shards import DataPath, where
from trainkit.errors import InputError
from trainkit.notes import note

_CHUNK_ROWS = 2_000
_PROGRESS_ROWS = 250_000

Chunk = dict[str, Sequence[Cell]]
"""The cells of some rows, by column."""


class Row(NamedTuple):
    line: int
    names: list[str]  # shared by a file's rows; it grows when a later line of JSON has a new key
    cells: bytes  # a list of strings takes five times the memory
    label: Cell


class Packer:
    """Makes rows of one file's records, with the columns that `keeps` accepts."""

    def __init__(self, keeps: Callable[[str], bool]) -> None:
        self.keeps = keeps
        self.seen: set[str] = set()
        self.names: list[str] = []

    def __call__(self, record: Record, label: Cell) -> Row:
        if not self.seen.issuperset(record.fields):
            self.names += [name for name in record.fields if name not in self.seen and self.keeps(name)]
            self.seen.update(record.fields)
        return Row(record.line, self.names, marshal.dumps(_cells_of(record, self.names)), label)


def _cells_of(record: Record, names: Sequence[str]) -> list[Cell]:
    try:
        return [cell if type(cell) is str else as_cell(cell) for cell in map(record.fields.get, names)]
    except ValueError as error:
        name = next(name for name in names if isinstance(record.fields.get(name), list | tuple | dict | bytes))
        raise InputError(f"{record.where}: {name!r} {error}, or a place in data.ignore") from None


@dataclass(frozen=True)
class Table:
    path: DataPath
    rows: Sequence[Row]
    label: str

    def where(self, index: int) -> str:
        return where(self.path, self.rows[index].line)

    def labeled(self) -> list[tuple[int, str]]:
        return [(row.line, str(row.label)) for row in self.rows]

    def placed_chunks(self, done: str) -> Iterator[tuple[Chunk, Callable[[int], str]]]:
        """Each with the file and line of its rows, by their index in it."""
        for start, chunk in zip(count(0, _CHUNK_ROWS), self.chunks(done)):
            yield chunk, replace(self, rows=self.rows[start : start + _CHUNK_ROWS]).where

    def chunks(self, done: str) -> Iterator[Chunk]:
        """With the label's column. `done` says in the progress notes what has been done to the rows."""
        for start in range(0, len(self.rows), _CHUNK_ROWS):
            if start and start % _PROGRESS_ROWS == 0:
                note(f"{self.path}: {done} {start:,} of {len(self.rows):,} rows")
            rows = self.rows[start : start + _CHUNK_ROWS]
            cells = zip_longest(*(marshal.loads(row.cells) for row in rows), fillvalue="")
            columns = zip_longest(rows[0].names, cells, fillvalue=("",) * len(rows))
            yield {**{str(name): column for name, column in columns}, self.label: [row.label for row in rows]}
