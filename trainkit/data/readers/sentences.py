"""Sentences with a value per token in each column, or texts with spans, from a column file, JSON or a table."""

import re
from array import array
from bisect import bisect
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice, starmap
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from trainkit.data.readers import annotations, token_tables
from trainkit.data.readers.conll import (
    CONLLU_COLUMNS,
    ColumnFile,
    Rows,
    conllu_sentences,
    looks_like_conllu,
    starts_document,
)
from trainkit.data.readers.records import Dropped, Record
from trainkit.data.readers.shards import DataPath, numbered_shards
from trainkit.data.readers.tables.header import folded
from trainkit.data.readers.tables.jsonl import objects_in
from trainkit.data.readers.tables.options import TableOptions
from trainkit.data.readers.tables.table import format_by_suffix, read_table
from trainkit.data.readers.text import Line, TextFile, first_filled, suffix_of
from trainkit.data.readers.token_tables import TOKEN_NAMES, first_of
from trainkit.errors import InputError, counted, listed, shown, suggest
from trainkit.notes import note
from trainkit.signature import about

Kind = Literal["conll", "conllu", "jsonl", "table", "spans"]
SentenceFormat = Annotated[
    Literal["conll", "conllu", "jsonl", "csv", "tsv", "parquet", "arrow", "xlsx"] | None,
    about("default: by the file's suffix and first lines; conll is any columns"),
]

_FOR_RAW_TEXT = 'for running text, use JSON Lines like {"text": "Ann lives here."}'
_PROGRESS_LINES = 250_000
_HEAD_RECORDS = 1000
_ARRAY = [(1, "[")]  # stands for the top of a JSON array
_KINDS: dict[str, Kind] = {".conllu": "conllu", ".json": "jsonl", ".jsonl": "jsonl", ".ndjson": "jsonl"}


@dataclass(frozen=True)
class SentenceOptions:
    format: SentenceFormat = None
    text: str | None = None
    label: str | None = None
    sentence: str | None = None
    table: TableOptions = field(default_factory=TableOptions)  # its encoding and columns hold for every format

    @property
    def columns(self) -> list[str] | None:
        return self.table.columns


class Sentence(NamedTuple):
    record: Record
    lines: Sequence[int]  # of each token; empty where all are on the record's line


class SentenceFile:
    """Reads all but a table once, from the start, so that a pipe works too.

    `group` is a column that each sentence needs one value of. In a column file, `document` follows from its marks.
    `offset` is added to the lines of a later shard.
    """

    def __init__(self, path: Path, options: SentenceOptions, group: str | None = None, offset: int = 0) -> None:
        self.path, self._options, self._group, self._offset = path, options, group, offset
        if suffix_of(path) == ".spacy":
            raise InputError(f"{path}: {annotations.NO_DOC_BIN}")
        is_binary = (options.format or format_by_suffix(path)) in ("parquet", "arrow", "xlsx")
        self._top, self._lines = ([], iter(())) if is_binary else _top_and_lines(TextFile(path, options.table.encoding))
        self._columns = ColumnFile(path, self._top)
        self._documents: list[int] = []  # the lines that start one
        self.kind: Kind = "table" if is_binary else self._kind()
        self._records = self._read_records()
        self.head = list(islice(self._records, _HEAD_RECORDS))
        self._lists = token_tables.list_columns(self.head) if self.kind == "table" else []
        self.head = [token_tables.with_lists(record, self._lists) for record in self.head]
        self.spans_key = None if self._has_tag_lists() else annotations.spans_key(self.head, options.label)
        self.has_token_rows = self.kind == "table" and not self.spans_key and self._has_token_rows()

    def column_names(self) -> list[str]:
        """Of a file with tags. In JSON Lines, the keys that hold lists in the first record."""
        if self.kind == "conllu":
            return list(CONLLU_COLUMNS)
        if self.kind == "table":
            lists = [name for name, cell in self.head[0].fields.items() if isinstance(cell, list)]
            is_open = not (self._options.text or self._options.label)  # a number counts all the columns
            return lists if is_open and len(lists) > 1 else list(self.head[0].fields)
        if self.kind == "jsonl":
            if names := [
                name for one in self.head[:1] for name, value in one.fields.items() if isinstance(value, list)
            ]:
                return names
            raise InputError(
                f'{self.path}: expected lines like {{"tokens": ["Hi", "Ann"], "tags": ["O", "B-PER"]}},'
                ' or {"text": "Hi Ann", "spans": [{"start": 3, "end": 6, "label": "PER"}]}'
            )
        width, given = self._columns.width, self._options.columns
        if width < 2:
            raise InputError(f"{self.path}: expected a token and its tag on each line, between them a tab or spaces")
        if given and len(given) != width:
            raise InputError(f"names {counted(len(given), 'column')}, and {self.path} has {width}", "data.columns")
        top = self._columns.sentences(self._top, given or (), Dropped(self.path))
        is_numbered = width > 2 and all(row[1][0] == str(place) for rows in top for place, row in enumerate(rows, 1))
        leading = ["id", "tokens"] if is_numbered else ["tokens"]
        return list(given or [*leading, *(f"column{place}" for place in range(len(leading) + 1, width)), "tags"])

    def columns_in_words(self) -> str:
        """Empty if the file is. Of JSON, only the lists count."""
        if self.kind in ("conll", "conllu"):
            return counted(self._columns.width, "column") if self._columns.width else ""
        if not self.head or self.spans_key:
            return f"spans in {self.spans_key!r}" if self.head else ""
        first = self.head[0].fields
        names = sorted(folded(name) for name in first if self.kind == "table" or isinstance(first[name], list))
        return f"the columns {listed(names, len(names))}"

    def sentence_keys(self) -> list[str]:
        """In a table with a row for each token, the columns that tell its sentences apart. Empty rows do so too."""
        names, named = list(self.head[0].fields), self._options.sentence
        if named and not first_of([named], names):
            raise InputError(f"{self.path}: no column {named!r}; {suggest(named, names)}", "data.sentence")
        sentence = first_of([named], names) if named else token_tables.sentence_column(names)
        if not sentence and token_tables.has_empty_rows(self.head):
            return []
        if keys := [name for name in (token_tables.document_column(names), sentence) if name]:
            return list(dict.fromkeys(keys))
        problem = f"{self.path} has a row for each token, and nothing shows where a sentence ends"
        raise InputError(f"{problem}; set data.sentence to the one of {listed(names)} that does", "data.sentence")

    def sentences(self, layouts: Sequence[Sequence[str]]) -> Iterator[Sentence]:
        """A column file takes the first of the `layouts` that has as many names as it has columns."""
        dropped, lines = Dropped(self.path), self._watched_lines()
        records = chain(self.head, (token_tables.with_lists(record, self._lists) for record in self._records))
        found: Iterator[Sentence]
        if self.has_token_rows:
            found = starmap(Sentence, token_tables.grouped(records, self.sentence_keys()))
        elif self.kind == "conllu":
            found = (self._sentence(rows, CONLLU_COLUMNS) for rows in conllu_sentences(self.path, lines))
        elif self.kind == "conll":
            names = self._fitting(layouts)
            found = (self._sentence(rows, names) for rows in self._columns.sentences(lines, names, dropped))
        else:
            found = (Sentence(record, ()) for record in records)
        grouped = map(self._with_group, found) if self._group else found
        yield from map(self._in_shard, grouped) if self._offset else grouped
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

    def _in_shard(self, sentence: Sentence) -> Sentence:
        record, lines = sentence
        return Sentence(replace(record, line=self._offset + record.line), array("q", (self._offset + n for n in lines)))

    def _with_group(self, sentence: Sentence) -> Sentence:
        record, group = sentence.record, str(self._group)
        meta = record.fields.get("meta")
        fields = (meta if isinstance(meta, dict) else {}) | record.fields
        value: Any
        if name := first_of([group], list(fields)):
            value = fields[name][0] if isinstance(fields[name], list) and fields[name] else fields[name]
        elif group == "document" and self._documents:
            value = self._offset + bisect(self._documents, record.line)
        else:
            marks = "; `document` needs lines that start with -DOCSTART- or # newdoc" if sentence.lines else ""
            raise InputError(f"{record.where}: no column {group!r}; {suggest(group, fields)}{marks}", "data.split")
        return sentence._replace(record=Record(record.path, record.line, record.fields | {group: value}))

    def _watched_lines(self) -> Iterator[Line]:
        for number, line in self._lines:
            if self._group and starts_document(line):
                self._documents.append(number)
            yield number, line
            if number % _PROGRESS_LINES == 0:
                note(f"{self.path}: read {number:,} lines so far")

    def _read_records(self) -> Iterator[Record]:
        """Nothing, for a column file."""
        if self.kind == "table":
            return read_table(self.path, {}, self._options.table)
        if self.kind != "jsonl":
            return iter(())
        if annotations.is_json_document(first_filled(self._top)):
            return map(annotations.flattened, annotations.read_json_document(self.path, self._lines))
        objects = objects_in(self.path, self._watched_lines())
        return (annotations.flattened(Record(self.path, line, fields)) for line, fields in objects)

    def _kind(self) -> Kind:
        options = self._options
        if options.format:
            return "table" if options.format in ("csv", "tsv") else options.format  # type: ignore[return-value]
        if kind := _KINDS.get(suffix_of(self.path)):
            return kind
        if self._top is _ARRAY or re.match(r'\{\s*"[^"]+"\s*:', first_filled(self._top)):
            return "jsonl"
        if looks_like_conllu(self._top):
            return "conllu"
        is_csv = format_by_suffix(self.path) == "csv"
        if options.sentence or options.table.delimiter or (is_csv and not self._columns.fits(self._top)):
            return "table"
        return "table" if options.table.rules.tags_in_tables and token_tables.has_table_header(self._top) else "conll"

    def _has_tag_lists(self) -> bool:
        """They win over spans beside them, unless `label` names those."""
        lists = [value for one in self.head[:1] for value in one.fields.values() if isinstance(value, list) and value]
        lengths = [len(value) for value in lists if not isinstance(value[0], list | tuple | dict)]
        return not self._options.label and len(set(lengths)) < len(lengths)

    def _has_token_rows(self) -> bool:
        names, named = list(self.head[0].fields), self._options.text
        if named and named.isdecimal() and 0 < int(named) <= len(names):
            named = names[int(named) - 1]
        text = first_of([named or "tokens", *TOKEN_NAMES], names)
        return bool(self._options.sentence or (text and token_tables.holds_single_tokens(self.head, text)))


def sentence_files(path: DataPath, options: SentenceOptions, group: str | None = None) -> Iterator[SentenceFile]:
    """The shards, which must have the same columns."""
    first, expected = None, ""
    for offset, shard in numbered_shards(path):
        file = SentenceFile(shard, options, group, offset)
        if columns := file.columns_in_words():
            if first and columns != expected:
                problem = f"{first} has {expected}, and {shard} has {columns}"
                raise InputError(problem=problem, fix="give every shard the same columns")
            first, expected = first or shard, columns
        yield file


def _top_and_lines(file: TextFile) -> tuple[list[Line], Iterator[Line]]:
    """A JSON array may be one line of any length."""
    if file.holds_array:
        return _ARRAY, iter([(1, "".join(file.blocks).removeprefix("\ufeff"))])
    return file.top, file.lines()
