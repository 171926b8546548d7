"""A first look at the training data. Each part is read once, when a task first asks for it."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from trainkit.data.columns.cells import is_number
from trainkit.data.profile.table import TableProfile
from trainkit.data.readers.shards import DataPath
from trainkit.data.readers.tables.delimited import find_layout
from trainkit.data.readers.tables.options import TableOptions
from trainkit.data.readers.tables.table import format_by_suffix
from trainkit.data.readers.text import Line, TextFile, first_filled
from trainkit.errors import InputError
from trainkit.signature import checked, signature_of


@dataclass
class Profile:
    path: Path  # of shards, the first
    given: Mapping[str, Any]  # the keys of `data` that the user set
    label: str | None  # from --label
    texts: Sequence[str]  # from --text
    shards: DataPath | None = None
    labels: Sequence[str] = ()  # all of them, where several are named

    @property
    def is_asked(self) -> bool:
        """Whether the user has named the task. Only that one is asked then, for its options."""
        return "type" in self.given

    @property
    def format(self) -> str | None:
        return self.given.get("format") or format_by_suffix(self.path)

    @cached_property
    def top(self) -> list[Line]:
        """The first lines, each after its number. Empty for a folder, and for what can only be a table."""
        if self.path.is_dir() or self._is_surely_table:
            return []
        top = self._text.top
        if not first_filled(top):
            raise InputError(f"{self.path} is empty")
        return top

    @property
    def is_jsonl(self) -> bool:
        return bool(self.top) and (self.format == "jsonl" or bool(re.match(r'\{\s*"', first_filled(self.top))))

    @cached_property
    def table(self) -> TableProfile | None:
        """None if the data has no columns."""
        known = signature_of(TableOptions).options
        options = TableOptions(**checked(known, {key: self.given[key] for key in known if key in self.given}))
        if self.path.is_dir() or self.format == "lines":
            return None
        table = TableProfile(
            self.shards or self.path,
            options,
            list(self.labels) or self.label or self.given.get("label"),
            self._named_texts,
            self.given.get("weight"),
        )
        if self.is_asked or self._is_surely_table or self.is_jsonl or self.format == "tsv":
            return table
        layout = find_layout(self.path, self.top, {}, options)
        if layout and layout.width > 1 and layout.agreement > (0.6 if self.label or self.texts else 0.9):
            return table
        if self.format is None and _is_spaced_table(self.top):
            table.assume("delimiter", " ", "columns of numbers with spaces between them", written="space")
            return table
        return None

    @property
    def _is_surely_table(self) -> bool:
        return self.format in ("parquet", "arrow", "xlsx", "csv") or "columns" in self.given or self._text.holds_array

    @cached_property
    def _text(self) -> TextFile:
        return TextFile(self.path, self.given.get("encoding", "utf-8"))

    @property
    def _named_texts(self) -> Sequence[str]:
        given = [self.given[key] for key in ("text", "text_pair") if key in self.given]
        return self.texts or [str(name) for one in given for name in (one if isinstance(one, list) else [one])]


def _is_spaced_table(top: list[Line]) -> bool:
    rows = [line.split() for _, line in top if line.strip()]
    cells = [cell for row in rows for cell in row]
    is_even = Counter(map(len, rows)).most_common(1)[0][1] > 0.9 * len(rows) and len(cells) >= 2 * len(rows)
    return is_even and 2 * sum(map(is_number, cells)) > len(cells)
