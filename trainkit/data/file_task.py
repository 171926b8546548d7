"""What the tasks that read files have in common."""

import copy
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Generic, Protocol, Self, TypeVar

from trainkit.data.readers.shards import DataPath, line_name, shards_of
from trainkit.data.rules import Rules
from trainkit.data.splits.files import FileSplits, Splits
from trainkit.data.splits.folds import Fold
from trainkit.data.splits.history import Older
from trainkit.data.task import View


class HasLine(Protocol):
    @property
    def line(self) -> int: ...


T = TypeVar("T", bound=HasLine)


class SplitTask:
    files: Splits[Any]
    rules: Rules

    @property
    def splits(self) -> list[str]:
        return self.files.names

    def fingerprint(self, split: str) -> str:
        return self.files.fingerprint(split)

    def hold_out_fold(self, fold: Fold) -> None:
        self.files.hold_out_fold(fold)

    def shards(self, path: DataPath) -> list[Path]:
        return shards_of(path)

    def avoid_rows_of(self, older: Self, fingerprint: str) -> None:
        self.files.history.follow(Older(older.files, fingerprint, lambda: older.fingerprint("train")))

    def places(self, split: str) -> tuple[DataPath, set[int] | None]:
        is_part = self.files.is_carved(split)
        return self.files.path(split), set(self.files.lines(split).tolist()) if is_part else None

    def lines_in(self, path: DataPath) -> list[int]:
        alone = copy.copy(self.files)
        alone.paths, alone.shares, alone.loaded = {"test": path}, {}, {}
        return [*alone.lines("test").tolist()]

    def groups(self, split: str) -> list[Any] | None:
        return self.files.split_keys.get(split) if self.files.rule and self.files.rule.group else None

    def views_of_rows(
        self, split: str, indices: Iterable[int], records: Iterable[tuple[int, dict[str, Any]]], *labels: str
    ) -> dict[int, View]:
        """Each sample as the fields of its row, which `records` has under its line."""
        lines = self.files.lines(split)
        by_line = {int(lines[index]): index for index in indices}
        return {
            by_line[line]: View(
                line_name(self.files.path(split), line),
                {name: cell for name, cell in record.items() if name not in labels},
            )
            for line, record in records
            if line in by_line
        }


class FileTask(SplitTask, Generic[T]):
    """One that holds a list of samples."""

    files: FileSplits[T]
