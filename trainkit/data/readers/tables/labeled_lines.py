"""Lines of `label text`, as in fastText and many sentence corpora."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from trainkit.data.readers.records import Dropped, Record
from trainkit.data.readers.tables.header import Row, Wanted, column_names, to_records
from trainkit.data.readers.text import Line
from trainkit.errors import InputError

_PREFIX = "__label__"


def looks_labeled(top: list[Line]) -> bool:
    """Whether lines open with a few words that repeat, and are no table that lacks its header."""
    lines = [line.strip() for _, line in top if line.strip()]
    words = [line.split(maxsplit=1)[0] for line in lines]
    if all(word.startswith(_PREFIX) for word in words):
        return True
    num_tabular = sum(bool(re.match(r"\S*[,;|]|.*\t", line)) for line in lines)
    num_lone = sum(count == 1 for count in Counter(words).values())
    return 2 * num_tabular < len(lines) and 10 * num_lone <= len(lines)


def open_with_labels(top: list[Line], labels: frozenset[str]) -> bool:
    """Whether most lines open with one of these labels, or with any in fastText's spelling."""
    words = [line.split(maxsplit=1)[0] for _, line in top if line.strip()]
    return 2 * sum(word in labels or word.startswith(_PREFIX) for word in words) > len(words)


def read_labeled_lines(path: Path, lines: Iterable[Line], wanted: Wanted, dropped: Dropped) -> Iterator[Record]:
    names = column_names([wanted.get("label", "label"), wanted.get("text", "text")], wanted, str(path))
    return to_records(path, names, (_row(path, *line) for line in lines if line[1].strip()), dropped)


def _row(path: Path, number: int, line: str) -> Row:
    label, text, *_ = [*line.split(maxsplit=1), ""]
    if _PREFIX in text:
        raise InputError(f"{path}:{number}: a line takes one label, at its start; remove the other {_PREFIX}")
    return number, [label.removeprefix(_PREFIX), text]
