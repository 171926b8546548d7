"""Some rows of a table, which can be taken a column or a row at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainkit.data.readers.records import Record, as_text, text_in
from trainkit.data.readers.shards import LINES_IN_SHARD
from trainkit.errors import InputError

Indices = NDArray[np.integer[Any]]

LEAST_FOR_ARROW = 2**19
"""Python reads so many characters in less time than it takes to import Arrow."""
_MOST_ROWS, _MOST_CELLS = 8192, 2**19


class Batch(ABC):
    """`lines` are numbered through all shards, and `path` is this one. A column that it lacks has missing cells."""

    path: Path
    lines: Indices

    def __len__(self) -> int:
        return len(self.lines)

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """Of its columns. In JSON, another batch may have others."""

    @abstractmethod
    def values(self, name: str) -> list[Any]:
        """The cells as the records have them."""

    @abstractmethod
    def column(self, name: str) -> Any:
        """The cells as an Arrow array, or as a list if no type of Arrow holds them all exactly."""

    @abstractmethod
    def take(self, rows: Any) -> "Batch":
        """By their indices, or by a mask."""

    @abstractmethod
    def records(self) -> Iterator[Record]: ...

    @abstractmethod
    def in_shard(self, offset: int, spellings: Mapping[str, str]) -> "Batch":
        """With the `offset` added to its lines, and some columns renamed."""

    def on_lines(self, lines: set[int] | None) -> "Batch":
        """None stands for all."""
        return self if lines is None else self.take([line in lines for line in self.lines.tolist()])

    def where(self, index: int) -> str:
        return f"{self.path}:{self.lines[index] % LINES_IN_SHARD}"

    def distinct(self, name: str) -> tuple[list[Any], Indices]:
        """The different cells in order of appearance, and each row's place among them."""
        values, places = self.values(name), dict[Any, int]()
        keys = [value if type(value) is str else (repr(value),) for value in values]  # 1 equals True, and 1.0
        indices = np.array([places.setdefault(key, len(places)) for key in keys], np.int32)
        return list(dict(zip(keys, values, strict=True)).values()), indices

    def strings(self, name: str) -> list[str]:
        """`Record.text` of each row."""
        values = self.values(name)
        try:
            return list(map(str.strip, values))
        except TypeError:
            return [text_in({name: value}, name, self.where(row)) for row, value in enumerate(values)]

    def texts(self, name: str) -> Any:
        """`Record.text` of each row, as an Arrow array. It cannot hold a lone surrogate, which becomes `?`."""
        import pyarrow

        (values, indices), texts = self.distinct(name), list[bytes]()
        try:
            texts.extend(as_text(value).encode(errors="replace") for value in values)
        except ValueError as error:
            raise InputError(f"{self.where(int(np.argmax(indices == len(texts))))}: {name!r} {error}") from None
        return pyarrow.array(texts, pyarrow.string()).take(indices)


class RecordBatch(Batch):
    """Of rows that were read one by one: those of a small file, a workbook, or an irregular part of a file."""

    def __init__(self, path: Path, records: list[Record]) -> None:
        self.path, self._records = path, records
        self.lines = np.array([record.line for record in records], np.int64)

    @cached_property
    def names(self) -> list[str]:
        return list(dict.fromkeys(chain.from_iterable(record.fields for record in self._records)))

    def values(self, name: str) -> list[Any]:
        return [record.fields.get(name) for record in self._records]

    def column(self, name: str) -> Any:
        import pyarrow

        values = self.values(name)
        if set(map(type, values)) - {type(None)} in ({str}, {int}, {float}, {bool}):
            with suppress(OverflowError, UnicodeError):
                return pyarrow.array(values)
        return values

    def take(self, rows: Any) -> Batch:
        return RecordBatch(self.path, [self._records[index] for index in np.arange(len(self))[rows]])

    def records(self) -> Iterator[Record]:
        return iter(self._records)

    def in_shard(self, offset: int, spellings: Mapping[str, str]) -> Batch:
        def respelt(fields: dict[str, Any]) -> dict[str, Any]:
            return {spellings.get(name, name): cell for name, cell in fields.items()} if spellings else fields

        return RecordBatch(
            self.path, [Record(self.path, one.line + offset, respelt(one.fields)) for one in self._records]
        )


class ListBatch(RecordBatch):
    """Of a list for each column. It makes records only if it is asked for them."""

    def __init__(self, path: Path, lines: Indices, columns: dict[str, list[Any]]) -> None:
        self.path, self.lines, self._columns = path, lines, columns

    @cached_property
    def names(self) -> list[str]:
        return list(self._columns)

    def values(self, name: str) -> list[Any]:
        return self._columns.get(name) or [None] * len(self)

    def take(self, rows: Any) -> Batch:
        indices = np.arange(len(self))[rows]
        columns = {name: list(map(cells.__getitem__, indices.tolist())) for name, cells in self._columns.items()}
        return ListBatch(self.path, self.lines[indices], columns)

    def records(self) -> Iterator[Record]:
        for line, *cells in zip(self.lines.tolist(), *self._columns.values(), strict=True):
            yield Record(self.path, line, dict(zip(self._columns, cells, strict=True)))

    def in_shard(self, offset: int, spellings: Mapping[str, str]) -> Batch:
        columns = {spellings.get(name, name): cells for name, cells in self._columns.items()}
        return ListBatch(self.path, self.lines + offset, columns)


def batched(path: Path, records: Iterable[Record]) -> Iterator[Batch]:
    """The last may be empty."""
    held: list[Record] = []
    num_cells = 0
    try:
        for record in records:
            held.append(record)
            num_cells += len(record.fields)
            if len(held) == _MOST_ROWS or num_cells >= _MOST_CELLS:
                yield RecordBatch(path, held)
                held, num_cells = [], 0
    except InputError:  # who asks only for the rows above a mistake gets them
        yield RecordBatch(path, held)
        raise
    yield RecordBatch(path, held)
