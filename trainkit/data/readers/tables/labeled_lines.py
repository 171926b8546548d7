"""Lines of `label text`, as in fastText and many sentence corpora."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from trainkit.data.readers.records import Dropped
from trainkit.data.readers.tables.batch import Batch, ListBatch, batched
from trainkit.data.readers.tables.blanks import lines_with_blanks
from trainkit.data.readers.tables.header import Row, Wanted, column_names, folded, to_records
from trainkit.data.readers.tables.options import TableOptions
from trainkit.data.readers.text import Line, TextFile
from trainkit.errors import InputError

_PREFIX = "__label__"
_NUMBER = re.compile(rf"[-+]?[0-9]|{_PREFIX}")


def looks_labeled(top: list[Line]) -> bool:
    """Whether lines open with a few words that repeat, and are no table that lacks its header."""
    lines = [line.strip() for _, line in top if line.strip()]
    words = [line.split(maxsplit=1)[0] for line in lines]
    if not words or 2 * sum(word.startswith(_PREFIX) for word in words) > len(words):
        return True
    num_tabular = sum(bool(re.match(r"\S*[,;|]|.*\t", line)) for line in lines)
    num_lone = sum(count == 1 for count in Counter(words).values())
    return 2 * num_tabular < len(lines) and 10 * num_lone <= len(lines)


def open_with_labels(top: list[Line], labels: frozenset[str]) -> bool:
    """Whether most lines open with one of these labels, or with any in fastText's spelling."""
    words = [line.split(maxsplit=1)[0] for _, line in top if line.strip()]
    return 2 * sum(word in labels or word.startswith(_PREFIX) for word in words) > len(words)


def read_labeled_lines(file: TextFile, wanted: Wanted, options: TableOptions, dropped: Dropped) -> Iterator[Batch]:
    """A line whose first word cannot be a label is all text, and its label is empty."""
    path = file.path
    names = column_names([wanted.get("label", "label"), wanted.get("text", "text")], wanted, str(path))
    is_label = _label_test(file.top, options.line_labels) if options.rules.lines_may_lack_labels else bool

    def by_row(lines: Iterable[Line]) -> Iterator[Batch]:
        rows = (_row(path, *line, is_label) for line in lines if line[1].strip())
        return batched(path, to_records(path, names, rows, dropped))

    if options.is_for_prediction:
        yield from by_row(lines_with_blanks(file.lines(), False, dropped))
    while text := file.peek(1):
        lines, first = text.split("\n")[:-1], file.line
        file.skip(len(text), len(lines))
        if columns := _regular_columns(lines, names, is_label):
            yield ListBatch(path, np.arange(first, first + len(lines)), columns)
        else:
            yield from by_row(enumerate(lines, first))


def _regular_columns(
    lines: list[str], names: list[str], is_label: Callable[[str], object]
) -> dict[str, list[str]] | None:
    """None unless each line is one label and a text."""
    pairs = [line.split(None, 1) for line in lines]
    if min(map(len, pairs)) < 2 or _PREFIX in "\n".join(texts := [text for _, text in pairs]):
        return None
    words = [word for word, _ in pairs]
    labels = {word: word.removeprefix(_PREFIX) for word in set(words)}
    if not all(map(is_label, labels)) or folded(names[0]) in map(folded, labels.values()):
        return None
    return dict(zip(names, (list(map(labels.__getitem__, words)), texts), strict=True))


def _label_test(top: list[Line], known: frozenset[str] | None) -> Callable[[str], object]:
    """By how most of the first lines open."""
    words = [line.split(maxsplit=1)[0] for _, line in top if line.strip()]
    if 2 * sum(word.startswith(_PREFIX) for word in words) > len(words):
        return lambda word: word.startswith(_PREFIX)
    if known:
        return lambda word: word.removeprefix(_PREFIX) in known
    return _NUMBER.match if 10 * sum(bool(_NUMBER.match(word)) for word in words) >= 9 * len(words) else bool


def _row(path: Path, number: int, line: str, is_label: Callable[[str], object]) -> Row:
    label, text, *_ = [*line.split(maxsplit=1), ""]
    if _PREFIX in text:
        raise InputError(f"{path}:{number}: a line takes one label, at its start; remove the other {_PREFIX}")
    return number, [label.removeprefix(_PREFIX), text] if is_label(label) else ["", line.strip()]
