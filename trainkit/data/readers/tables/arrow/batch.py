"""Rows that Arrow has read, and holds by column."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trainkit.data.readers.records import NanoTime, Record
from trainkit.data.readers.tables.arrow.buffers import from_numpy, to_numpy
from trainkit.data.readers.tables.batch import Batch, Indices

_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))  # what Python strips
_CELLS_AT_ONCE = 2**16


class ArrowBatch(Batch):
    def __init__(self, path: Path, lines: Indices, columns: dict[str, pa.Array]) -> None:
        self.path, self.lines, self._columns = path, lines, columns

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    def column(self, name: str) -> pa.Array:
        return self._columns[name] if name in self._columns else pa.nulls(len(self))

    def values(self, name: str) -> list[Any]:
        return python_values(self.column(name))

    def distinct(self, name: str) -> tuple[list[Any], Indices]:
        try:
            encoded = self.column(name).dictionary_encode("encode")
        except pa.ArrowNotImplementedError:  # lists and their like
            return super().distinct(name)
        if pa.types.is_null(encoded.type.value_type):
            return [None], np.zeros(len(self), np.int32)
        return python_values(encoded.dictionary), to_numpy(encoded.indices, np.int32)

    def texts(self, name: str) -> pa.Array:
        column = self.column(name)
        if pa.types.is_integer(column.type):
            column = column.cast(pa.string())
        return stripped(column).fill_null("") if column.type == pa.string() else super().texts(name)

    def take(self, rows: Any) -> Batch:
        indices = np.arange(len(self))[rows]
        columns = {name: column.take(from_numpy(indices)) for name, column in self._columns.items()}
        return ArrowBatch(self.path, self.lines[indices], columns)

    def records(self) -> Iterator[Record]:
        path, names, step = self.path, self.names, max(_CELLS_AT_ONCE // (len(self._columns) or 1), 256)
        for start in range(0, len(self), step):
            columns = [python_values(column.slice(start, step)) for column in self._columns.values()]
            for line, *cells in zip(self.lines[start : start + step].tolist(), *columns, strict=True):
                yield Record(path, line, dict(zip(names, cells, strict=True)))

    def in_shard(self, offset: int, spellings: Mapping[str, str]) -> Batch:
        columns = {spellings.get(name, name): column for name, column in self._columns.items()}
        return ArrowBatch(self.path, self.lines + offset, columns)


def stripped(column: pa.Array) -> pa.Array:
    return pc.utf8_trim(column, _SPACES)


def python_values(column: pa.Array) -> list[Any]:
    if pa.types.is_timestamp(column.type) and column.type.unit == "ns":
        return _times(column)
    try:
        return list(column.to_pylist())
    except (ValueError, OverflowError):  # Python's types hold no nanoseconds, and no year past 9999
        return [_text(cell) for cell in column]


def _text(cell: pa.Scalar) -> Any:
    if isinstance(cell, pa.StructScalar) and cell.is_valid:
        return {name: _text(part) for name, part in cell.items()}
    if isinstance(cell, pa.ListScalar) and cell.is_valid:
        return python_values(cell.values)
    return cell.cast(pa.string()).as_py()


def _times(column: pa.Array) -> list[Any]:
    counts, zone = column.cast(pa.int64()).to_pylist(), column.type.tz
    moments = pa.array([count and count // 1000 for count in counts], pa.timestamp("us", zone)).to_pylist()
    return [
        NanoTime.of(moment, count, zone) if count and count % 1000 else moment
        for moment, count in zip(moments, counts, strict=True)
    ]
