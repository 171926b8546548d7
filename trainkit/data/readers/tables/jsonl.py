"""JSON Lines, with one object a line, and a JSON array of objects."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

import numpy as np

from trainkit.data.readers import limits
from trainkit.data.readers.records import Dropped, Record
from trainkit.data.readers.tables import batch
from trainkit.data.readers.tables.blanks import lines_with_blanks
from trainkit.data.readers.tables.header import Wanted, column_names, folded
from trainkit.data.readers.tables.options import TableOptions
from trainkit.data.readers.text import Line, TextFile
from trainkit.errors import InputError

Object = tuple[int, dict[str, Any]]
"""Its line, or its number in an array, and its fields."""

_SAMPLED_LINES = 1000
_SPACE = re.compile(r"[ \t\n]*")
_AS_ROWS = "save the rows alone, as an array [{...}, {...}] or one on each line, as pandas does with orient='records'"
_TOO_DEEP = f"values may be nested at most {limits.MAX_NESTING} deep"


def read_json(file: TextFile, wanted: Wanted, options: TableOptions, dropped: Dropped) -> Iterator[batch.Batch]:
    """A key that a record lacks is a missing value; one that every record lacks is an error."""
    keys = _Keys(file.path, wanted)
    if file.holds_array:
        yield from batch.batched(file.path, map(keys.record, _Array(file).objects()))
    elif options.is_for_prediction:  # each object comes out again as it was written
        lines = lines_with_blanks(file.lines(), False, dropped)
        yield from batch.batched(file.path, map(keys.record, objects_in(file.path, lines)))
    else:
        yield from _by_column(file, keys)
    keys.require_wanted()


def objects_in(path: Path, lines: Iterable[Line]) -> Iterator[Object]:
    return ((number, _parse(line, path, number)) for number, line in lines if line.strip())


def _by_column(file: TextFile, keys: "_Keys") -> Iterator[batch.Batch]:
    """Python reads the first lines, and any part that differs from those before it. Arrow gets their types."""
    objects: list[Object] = []
    schema = None
    while text := file.peek(batch.LEAST_FOR_ARROW):
        num_lines = text.count("\n")
        if len(text) >= batch.LEAST_FOR_ARROW and (objects or schema):
            from trainkit.data.readers.tables.arrow.batch import ArrowBatch
            from trainkit.data.readers.tables.arrow.jsonl import columns_in, schema_of

            schema, objects = schema_of([fields for _, fields in objects]) if objects else schema, []
            if schema and (columns := columns_in(text, num_lines, schema)):
                named = dict(zip(keys.names_of(tuple(schema.names)), columns, strict=True))
                found = ArrowBatch(file.path, np.arange(file.line, file.line + num_lines), named)
                yield ArrowBatch(file.path, found.lines, named | {n: found.column(n) for n in keys.wanted.values()})
                file.skip(len(text), num_lines)
                continue
        objects = list(objects_in(file.path, islice(file.lines(), _SAMPLED_LINES if file.line == 1 else num_lines)))
        yield from batch.batched(file.path, map(keys.record, objects))


class _Keys:
    """Spells the wanted keys as they were asked for."""

    def __init__(self, path: Path, wanted: Wanted) -> None:
        self.path, self.wanted = path, wanted
        self.names_of = lru_cache(maxsize=64)(self._names_of)
        self._seen: set[str] = set()
        self._first: Object | None = None

    def record(self, found: Object) -> Record:
        if not self._first and _holds_columns(found[1]):
            raise InputError(place=f"{self.path}:{found[0]}", problem="the object holds whole columns", fix=_AS_ROWS)
        self._first, (number, given) = self._first or found, found
        fields = dict(zip(self.names_of(tuple(given)), given.values(), strict=True))
        return Record(self.path, number, fields | {name: fields.get(name) for name in self.wanted.values()})

    def require_wanted(self) -> None:
        if self._first and (unseen := {key: name for key, name in self.wanted.items() if name not in self._seen}):
            column_names(list(self._first[1]), unseen, f"{self.path}:{self._first[0]}")

    def _names_of(self, keys: tuple[str, ...]) -> list[str]:
        present = set(map(folded, keys))
        names = column_names(keys, {k: v for k, v in self.wanted.items() if folded(v) in present}, str(self.path))
        self._seen.update(names)
        limits.check_width(str(self.path), len(self._seen))
        return names


class _Array:
    """Takes one object at a time from a text that may be a single line of any length."""

    def __init__(self, file: TextFile) -> None:
        self.path, self.blocks = file.path, file.blocks
        self.text, self.start, self.line = next(self.blocks).removeprefix("\ufeff"), 0, 1

    def objects(self) -> Iterator[Object]:
        self._next_mark()
        for number in count(1):
            self.start += 1
            if (mark := self._next_mark()) == "]" and number == 1:
                break
            if mark != "{":
                raise self._error(f"expected an object as item {number:,}", self.start)
            yield number, self._object()
            if (mark := self._next_mark()) == "]":
                break
            if mark != ",":
                raise self._error(f"expected , or ] after item {number:,}", self.start)
        self.start += 1
        if self._next_mark():
            raise self._error("there is more after the array", self.start)

    def _object(self) -> dict[str, Any]:
        while True:
            try:
                fields, self.start = _decode(self.text, self.start)
                return dict(fields)
            except json.JSONDecodeError as error:  # perhaps only because the block ends
                if len(self.text) - self.start > limits.MAX_LINE_LENGTH or not self._load():
                    most = f"{limits.MAX_LINE_LENGTH:,} characters"
                    raise self._error(f"not JSON ({error.msg}), or an object of over {most}", error.pos) from None
            except ValueError as error:
                raise self._error(str(error), self.start) from None

    def _next_mark(self) -> str:
        """The next character that is no space. Empty at the end."""
        while True:
            self.start = _after_spaces(self.text, self.start)
            if self.start < len(self.text) or not self._load():
                return self.text[self.start : self.start + 1]

    def _load(self) -> bool:
        if more := next(self.blocks, ""):
            self.line += self.text.count("\n", 0, self.start)
            self.text, self.start = self.text[self.start :] + more, 0
        return bool(more)

    def _error(self, problem: str, place: int) -> InputError:
        line = self.line + self.text.count("\n", 0, place)
        return InputError(place=f"{self.path}:{line}", problem=problem, fix="a JSON array is like [{...}, {...}]")


def _holds_columns(fields: dict[str, Any]) -> bool:
    """As pandas writes a table by default: `{"age": {"0": 31, "1": 45}, ...}`."""
    return bool(fields) and all(isinstance(c, dict) and c and all(map(str.isdecimal, c)) for c in fields.values())


def _parse(line: str, path: Path, number: int) -> dict[str, Any]:
    if line.strip() == "{":
        raise InputError(place=f"{path}:{number}", problem="an object is spread over several lines", fix=_AS_ROWS)
    try:
        value, end = _decode(line, _after_spaces(line, 0))
        if end < len(line) and _after_spaces(line, end) < len(line):
            raise json.JSONDecodeError("Extra data", line, end)
    except json.JSONDecodeError as error:
        problem = f"not JSON at character {error.colno} ({error.msg})"
    except ValueError as error:
        problem = str(error)
    else:
        if isinstance(value, dict):
            return value
        problem = f"found a {type(value).__name__}"
    raise InputError(f"{path}:{number}: {problem}; JSON Lines has one whole {{...}} object on each line")


def _after_spaces(text: str, start: int) -> int:
    spaces = _SPACE.match(text, start)
    return spaces.end() if spaces else start


def _decode(text: str, start: int) -> tuple[Any, int]:
    """The value there, and where it ends."""
    try:
        value, end = _DECODER.raw_decode(text, start)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    if text.count("[", start, end) + text.count("{", start, end) > limits.MAX_NESTING:
        level = [value]
        for _ in range(limits.MAX_NESTING):
            items = chain.from_iterable(one.values() if isinstance(one, dict) else one for one in level if one)
            level = [item for item in items if isinstance(item, dict | list)]
        if level:
            raise ValueError(_TOO_DEEP)
    return value, end


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if fields.setdefault(key, value) is not value:
            raise ValueError(f"the key {key!r} is written twice")
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)
