"""What every reader gives, and how it accounts for what it leaves out."""

import datetime
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from trainkit.data.readers.shards import LINES_IN_SHARD, DataPath, where
from trainkit.errors import InputError, counted
from trainkit.notes import note


@dataclass(frozen=True, slots=True)
class Record:
    path: DataPath  # its own shard
    line: int  # where it starts, from 1 and through all shards; the row's number where a format has no lines
    fields: dict[str, Any]  # text from a text table; other formats keep their own types

    @property
    def where(self) -> str:
        return f"{self.path}:{self.line % LINES_IN_SHARD}"

    def text(self, column: str) -> str:
        try:
            return as_text(self.fields[column])
        except ValueError as error:
            raise InputError(f"{self.where}: {column!r} {error}") from None


class NanoTime(str):
    """A time with nanoseconds, which `datetime` cannot hold. It is a text that can be stored as a time again."""

    nanoseconds: int  # since 1970
    zone: str | None

    @classmethod
    def of(cls, moment: datetime.datetime, nanoseconds: int, zone: str | None) -> "NanoTime":
        text = moment.isoformat(" ", "microseconds")
        time = cls(f"{text[:26]}{nanoseconds % 1000:03}{text[26:]}")
        time.nanoseconds, time.zone = nanoseconds, zone
        return time


def text_in(fields: Mapping[str, Any], column: str, where: str) -> str:
    """`Record.text` for a record that may come from Python."""
    try:
        return as_text(fields.get(column))
    except ValueError as error:
        raise InputError(f"{where}: {column!r} {error}") from None


def as_text(value: Any) -> str:
    """A cell as a CSV would hold it, so that a table means the same in every format. Empty if missing."""
    if isinstance(value, str):
        return value.strip()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, list | tuple | dict | bytes):
        raise ValueError(f"holds a {type(value).__name__} value; it needs one text or number")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value).removesuffix(".0")


class Dropped:
    """Counts a file's left-out rows by reason, for one note each."""

    def __init__(self, path: DataPath) -> None:
        self.path = path
        self.by_reason: dict[str, tuple[int, int]] = {}

    def add(self, line: int, reason: str, count: int = 1) -> None:
        first_line, earlier = self.by_reason.get(reason, (line, 0))
        self.by_reason[reason] = first_line, earlier + count

    def report(self) -> None:
        for reason, (line, count) in self.by_reason.items():
            note(f"{where(self.path, line)}: dropped {counted(count, 'row')} {reason}")
