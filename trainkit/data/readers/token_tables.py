"""Sentences in a table: a row for each token, or a row for each sentence with lists in its cells."""

import ast
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

from trainkit.data.readers.records import Record, as_text
from trainkit.data.readers.tables.header import folded
from trainkit.data.readers.text import Line
from trainkit.errors import InputError, counted, listed, shown
from trainkit.notes import note

TOKEN_NAMES = ("tokens", "words", "form", "token", "word", "text", "sentence")
TAG_NAMES = ("tags", "ner_tags", "labels", "upos", "tag", "ner_tag", "ner", "label", "word_labels")

_MOST_TITLE_LINES = 5
_SENTENCE = re.compile(r"(sentence|sent)[-.]?(id|idx|index|no\.?|nr|num|number|#)?")
_DOCUMENT = re.compile(r"(document|doc|article)[-.]?(id|idx|index|no\.?|nr|num|number|name|#)?")
_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\s,'"\[\](){}]+""")
_JOINED_TAGS = re.compile(r"(O|[BIESLU]-[\w-]+)([,;|] ?(O|[BIESLU]-[\w-]+))+")


def first_of(names: Iterable[str], columns: Sequence[str]) -> str | None:
    return next((column for name in names for column in columns if folded(column) == folded(name)), None)


def sentence_column(names: Iterable[str]) -> str | None:
    return next((name for name in names if _SENTENCE.fullmatch(folded(name))), None)


def document_column(names: Iterable[str]) -> str | None:
    return next((name for name in names if _DOCUMENT.fullmatch(folded(name))), None)


def has_table_header(top: Sequence[Line]) -> bool:
    """Whether a first line names columns that a column file, with its empty lines between sentences, lacks."""
    lines = [line for _, line in top]
    return any(_is_header(line, lines[place + 1 :]) for place, line in enumerate(lines[:_MOST_TITLE_LINES]))


def _is_header(line: str, below: Sequence[str]) -> bool:
    names = [name.strip(' "') for name in re.split(r"[,;|\t]", line)]
    if not (text := first_of(TOKEN_NAMES, names)):
        return False
    others, rows = [name for name in names if name != text], [row for row in below if row.strip()]
    has_lists = 2 * sum(" " in row.rpartition("\t")[2].strip() for row in rows) > len(rows)
    is_one_run = not any(not one.strip() and two.strip() for one, two in pairwise(below))
    is_numbered = is_one_run and bool(sentence_column(others) or document_column(others))
    return is_numbered or bool(first_of(TAG_NAMES, others) and (has_lists or "\t" not in line))


def list_columns(head: Sequence[Record]) -> list[str]:
    """Those in which most filled cells spell a list."""

    def holds_lists(name: str) -> bool:
        cells = [cell.strip() for record in head if isinstance(cell := record.fields.get(name), str) and cell.strip()]
        return 2 * sum(cell[0] + cell[-1] == "[]" or bool(_JOINED_TAGS.fullmatch(cell)) for cell in cells) > len(cells)

    return [name for name in head[0].fields if holds_lists(name)]


def with_lists(record: Record, names: Sequence[str]) -> Record:
    lists = {}
    for name in names:
        try:
            lists[name] = _list_in(record.text(name))
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            problem = f"{record.where}: {name!r} is {shown(record.fields[name])}, which is no whole list"
            raise InputError(f'{problem}; write it like ["a", "b"]') from None
    return Record(record.path, record.line, record.fields | lists)


def holds_single_tokens(head: Sequence[Record], name: str) -> bool:
    cells = [record.fields.get(name) for record in head]
    num_single = sum(not isinstance(cell, list) and len(str(cell).split()) < 2 for cell in cells)
    if folded(name) == "sentence":
        return False
    if folded(name) != "text":
        return num_single >= 0.9 * len(cells)
    # A text in a script without spaces looks like one token, but has no further rows in its sentence.
    column = sentence_column(head[0].fields)
    keys = {str(record.fields[column]) for record in head} if column else cells
    return num_single >= 0.9 * len(cells) and len(keys) < len(cells)


def has_empty_rows(head: Sequence[Record]) -> bool:
    return any(_follows_a_gap(*pair) for pair in pairwise(filter(_is_filled, head)))


def grouped(records: Iterable[Record], keys: Sequence[str]) -> Iterator[tuple[Record, list[int]]]:
    """Each sentence, with a list for each column but the `keys`, and the line of each token.

    A sentence ends where a key changes, and an empty key repeats the one above. Without keys it ends at an empty row.
    """
    seen, repeated = set(), []
    for key, rows in _runs(records, keys):
        if keys and key in seen:
            repeated.append(rows[0].where)
        seen.add(key)
        fields: dict[str, Any] = {name: [row.fields.get(name) for row in rows] for name in rows[0].fields}
        yield Record(rows[0].path, rows[0].line, fields | dict(zip(keys, key, strict=True))), [row.line for row in rows]
    if repeated:
        note(
            f"{repeated[0]}: {counted(len(repeated), 'sentence')} with the {listed(keys)} of an earlier one, read as"
            " separate; if their rows belong together, sort the file"
        )


def _runs(records: Iterable[Record], keys: Sequence[str]) -> Iterator[tuple[tuple[str, ...], list[Record]]]:
    rows: list[Record] = []
    current = ("",) * len(keys)
    for record in filter(_is_filled, records):
        key = tuple(record.text(name) or above for name, above in zip(keys, current, strict=True))
        if rows and (key != current if keys else _follows_a_gap(rows[-1], record)):
            yield current, rows
            rows = []
        current = key
        rows.append(record)
    if rows:
        yield current, rows


def _is_filled(record: Record) -> bool:
    return any(cell is not None and cell != "" for cell in record.fields.values())


def _follows_a_gap(before: Record, record: Record) -> bool:
    return record.line > before.line + 1 + sum(str(cell).count("\n") for cell in before.fields.values())


def _list_in(cell: str) -> list[Any]:
    """As JSON, Python or NumPy prints it. NumPy puts no commas, so Python would join its texts into one."""
    if not cell.startswith("["):
        return [item for item in map(as_text, re.split(r"[,;|]", cell)) if item]
    with suppress(ValueError):
        return list(json.loads(cell))
    if _ITEM.sub("", cell).replace(",", " ").split() not in (["[", "]"], ["[]"]):
        return list(ast.literal_eval(cell))
    items = _ITEM.findall(cell)
    if "..." in items:
        raise ValueError("NumPy has left out the middle")
    return [item if item[0] not in "'\"" else ast.literal_eval(item) if "\\" in item else item[1:-1] for item in items]
