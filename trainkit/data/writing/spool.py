"""Holds rows in a temporary file, since a later row of JSON Lines may bring a new column."""

import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO, Any

from trainkit.data.writing.rows import Columns, as_list


@dataclass
class Spool:
    file: IO[bytes]
    names: dict[str, None] = field(default_factory=dict)
    num_chunks: int = 0

    def add(self, columns: dict[str, Any]) -> int:
        """Lists, or arrays of texts. Gives the number of rows."""
        self.names |= dict.fromkeys(columns)
        self.num_chunks += 1
        pickle.dump((size := len(Columns(columns)), columns), self.file)
        return size

    def chunks(self) -> Iterator[list[Any]]:
        """The columns of each."""
        self.file.seek(0)
        for _ in range(self.num_chunks):
            size, columns = pickle.load(self.file)
            yield [columns[name] if name in columns else [None] * size for name in self.names]

    def with_header(self) -> Iterator[Sequence[Any]]:
        yield list(self.names)
        for columns in self.chunks():
            yield from zip(*map(as_list, columns), strict=True)
