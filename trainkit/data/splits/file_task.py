"""What the tasks that read files have in common."""

from pathlib import Path
from typing import Generic, Protocol, TypeVar

from trainkit.data.splits.files import FileSplits


class HasLine(Protocol):
    @property
    def line(self) -> int: ...


T = TypeVar("T", bound=HasLine)


class FileTask(Generic[T]):
    files: FileSplits[T]

    @property
    def splits(self) -> list[str]:
        return self.files.names

    def fingerprint(self, split: str) -> str:
        return self.files.fingerprint(split)

    def places(self, split: str) -> tuple[Path, set[int] | None]:
        is_part = self.files.is_carved(split)
        return self.files.path(split), {sample.line for sample in self.files.samples(split)} if is_part else None
