"""The splits of a task that holds its samples by column, with no Python object for each."""

from collections.abc import Callable
from typing import Any, Protocol, Self, TypeVar

from trainkit.data.columns.coded import Coded, Indices
from trainkit.data.readers.shards import DataPath
from trainkit.data.readers.tables.header import Wanted
from trainkit.data.splits.files import Splits

_HASHED_AT_ONCE = 2**20
MOST_RECORDED = 2_000_000


class Rows(Protocol):
    @property
    def lines(self) -> Indices: ...

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice | Indices) -> Self:
        """Indices are sorted."""

    def texts(self, name: str) -> Coded[str]:
        """The stripped cells of a column that `read` was asked for."""


R = TypeVar("R", bound=Rows)


class ColumnSplits(Splits[R]):
    """`read(path, columns)` gives a file's samples, with these further columns. `classes` stratifies the shares."""

    def __init__(
        self,
        *splits: Any,
        read: Callable[[DataPath, Wanted], R],
        classes: Callable[[R], Coded[Any] | None],
        **options: Any,
    ) -> None:
        super().__init__(*splits, **options)
        self.read, self.classes = read, classes
        self.history.chunk_rows, self.history.most_recorded = _HASHED_AT_ONCE, MOST_RECORDED

    def __getstate__(self) -> dict[str, Any]:
        """A worker gets no samples, which may be held in an open file."""
        return vars(self) | {"loaded": {}}

    def lines(self, split: str) -> Indices:
        return self.samples(split).lines

    def _whole(self, path: DataPath) -> R:
        return self.read(path, {})

    def _carve(self, path: DataPath) -> dict[str, R]:
        rule = self.rule
        samples = self.read(path, {"split": rule.column} if rule else {})
        keys = self._keys(path, samples.texts(rule.column), samples.lines, rule) if rule else None
        return {name: samples[rows] for name, rows in self._parts(samples, keys, self.classes(samples)).items()}
