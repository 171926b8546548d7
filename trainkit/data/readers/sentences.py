"""Sentences with a value per token in each column, from a column file, CoNLL-U, JSON Lines or Parquet."""

import re
from array import array
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from trainkit.data.readers.conll import CONLLU_COLUMNS, ColumnFile, Rows, conllu_sentences, looks_like_conllu
from trainkit.data.readers.records import Dropped, Record
from trainkit.data.readers.tables.jsonl import read_jsonl
from trainkit.data.readers.tables.options import TableOptions
from trainkit.data.readers.tables.table import format_by_suffix, read_table
from trainkit.data.readers.text import Line, first_filled, read_top, suffix_of
from trainkit.errors import InputError, counted, listed, shown
from trainkit.notes import note
from trainkit.signature import about

Kind = Literal["conll", "conllu", "jsonl"]
SentenceFormat = Annotated[Kind | None, about("default: by the file's suffix and first lines; conll is any columns")]

_FOR_RAW_TEXT = 'for running text, use JSON Lines like {"text": "Ann lives here."}'
_PROGRESS_LINES = 250_000
_KINDS: dict[str, Kind] = {".conllu": "conllu", ".json": "jsonl", ".jsonl": "jsonl", ".ndjson": "jsonl"}


class Sentence(NamedTuple):
    record: Record
    lines: Sequence[int]  # of each token; empty where all are on the record's line


class SentenceFile:
    """Reads once, from the start, so that a pipe works too."""

    def __init__(self, path: Path, kind: SentenceFormat, encoding: str) -> None:
        self._is_parquet = format_by_suffix(path) == "parquet"  # whose rows are like those of JSON Lines
        top, rest = ([], iter(())) if self._is_parquet else read_top(path, encoding)
        self.path, self.kind = path, "jsonl" if self._is_parquet else kind or _guess_kind(path, top)
        self._lines, self._columns = chain(top, rest), ColumnFile(path, top)
        self._top = top

    def column_names(self, given: Sequence[str] | None) -> list[str]:
        """Of a file with tags. In JSON Lines, the keys that hold lists in the first record."""
        if self.kind == "conllu":
            return list(CONLLU_COLUMNS)
        if self.kind == "jsonl":
            first = next(self._objects(self._top), None)
            if names := [name for name, value in first.fields.items() if isinstance(value, list)] if first else []:
                return names
            raise InputError(f'{self.path}: expected lines like {{"tokens": ["Hi", "Ann"], "tags": ["O", "B-PER"]}}')
        width = self._columns.width
        if width < 2:
            raise InputError(f"{self.path}: expected a token and its tag on each line, between them a tab or spaces")
        if given and len(given) != width:
            raise InputError(f"names {counted(len(given), 'column')}, and {self.path} has {width}", "data.columns")
        top = self._columns.sentences(self._top, given or (), Dropped(self.path))
        is_numbered = width > 2 and all(row[1][0] == str(place) for rows in top for place, row in enumerate(rows, 1))
        leading = ["id", "tokens"] if is_numbered else ["tokens"]
        return list(given or [*leading, *(f"column{place}" for place in range(len(leading) + 1, width)), "tags"])

    def sentences(self, layouts: Sequence[Sequence[str]]) -> Iterator[Sentence]:
        """A column file takes the first of the `layouts` that has as many names as it has columns."""
        dropped, lines = Dropped(self.path), self._with_progress()
        if self.kind == "jsonl":
            yield from (Sentence(record, ()) for record in self._objects(lines))
        elif self.kind == "conllu":
            yield from (self._sentence(rows, CONLLU_COLUMNS) for rows in conllu_sentences(self.path, lines))
        else:
            names = self._fitting(layouts)
            yield from (self._sentence(rows, names) for rows in self._columns.sentences(lines, names, dropped))
        dropped.report()

    def to_tag(self, layouts: Sequence[Sequence[str]], label: str, tags: Collection[str]) -> Iterator[Sentence]:
        """The same for prediction, where running text can pass for a column file."""
        try:
            if self.kind == "conll" and self._columns.width:
                names = self._fitting(layouts)
                self._refuse_other_text(names, label, tags)
                note(f"{self.path}: read as a token on each line, with the columns {listed(names)}; {_FOR_RAW_TEXT}")
            yield from self.sentences(layouts)
        except InputError as error:
            if self.kind != "conll" or error.key:
                raise
            raise InputError(f"{error.message}\n{_FOR_RAW_TEXT}") from None

    def _objects(self, lines: Iterable[Line]) -> Iterator[Record]:
        return read_table(self.path, {}, TableOptions()) if self._is_parquet else read_jsonl(self.path, lines, {})

    def _refuse_other_text(self, names: Sequence[str], label: str, tags: Collection[str]) -> None:
        rows = [cells for rows in self._columns.sentences(self._top, names, Dropped(self.path)) for _, cells in rows]
        if len(names) == 1 < len(rows) and all(re.search(r"\w\W?[,;|]", cells[0]) for cells in rows):
            raise InputError(f"{self.path} looks like a table, and a tagger reads a token on each line")
        found = dict.fromkeys(cells[names.index(label)] for cells in rows if label in names)
        if found.keys().isdisjoint(tags) and re.search(r"[^\W_]", "".join(found)):  # `_` or `?` holds a tag's place
            raise InputError(
                f"{self.path}: as a token on each line with the columns {listed(names)}, it has no tag of train"
                f" ({listed(map(shown, found), 4)}); data.columns names other columns"
            )

    def _fitting(self, layouts: Sequence[Sequence[str]]) -> Sequence[str]:
        width = self._columns.width
        for names in layouts:
            if width in (0, len(names)):
                return names
        expected = " or ".join(dict.fromkeys(f"({listed(names)})" for names in layouts))
        raise InputError(f"{self.path} has {counted(width, 'column')}; expected a token on each line, as {expected}")

    def _sentence(self, rows: Rows, names: Sequence[str]) -> Sentence:
        lines, cells = zip(*rows, strict=True)
        fields = dict(zip(names, map(list, zip(*cells, strict=True)), strict=True))
        return Sentence(Record(self.path, lines[0], fields), array("q", lines))

    def _with_progress(self) -> Iterator[Line]:
        for number, line in self._lines:
            yield number, line
            if number % _PROGRESS_LINES == 0:
                note(f"{self.path}: read {number:,} lines so far")


def _guess_kind(path: Path, top: Sequence[Line]) -> Kind:
    if kind := _KINDS.get(suffix_of(path)):
        return kind
    if re.match(r'\{\s*"[^"]+"\s*:', first_filled(top)):
        return "jsonl"
    return "conllu" if looks_like_conllu(top) else "conll"
