"""A token on each line and an empty line after each sentence: CoNLL's column files, and CoNLL-U."""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from trainkit.data.readers.records import Dropped
from trainkit.data.readers.text import Line
from trainkit.errors import InputError, counted, shown

Rows = list[tuple[int, list[str]]]
"""A sentence: the line number and the cells of each token."""

CONLLU_COLUMNS = ["id", "tokens", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"]

_DOCUMENT_MARK = "-DOCSTART-"
_CONLLU_ID = re.compile(r"[0-9]+([-.][0-9]+)?")
_SETTING = re.compile(r"# [\w. ]+ = ")
_HEADER = re.compile(r"(?i)(id\s+)?(word|token|form|text)s?\s(.*\s)?(\w*[_-]?tag|label|ner|u?pos|chunk)s?")
_SPACES = re.compile(r"[ \t]+")  # not str.split: a token may hold, or be, a no-break or an ideographic space


class ColumnFile:
    """The separator and the number of columns are those of most of the first lines."""

    def __init__(self, path: Path, top: Sequence[Line]) -> None:
        lines = [line for _, line in top if line.strip() and not _is_mark(line)]
        lines = [line for line in lines if not line.startswith("# ")] or lines
        self.path = path
        self.has_tabs = 2 * sum("\t" in line.strip("\t").rstrip() for line in lines) > len(lines)
        widths = Counter(len(self._cells(line)) for line in lines)
        self.width = max(widths, key=widths.__getitem__, default=0)

    def sentences(self, lines: Iterable[Line], names: Sequence[str], dropped: Dropped) -> Iterator[Rows]:
        rows: Rows = []
        is_first = True
        for number, line in lines:
            if not line.strip() or _is_mark(line):
                if rows:
                    yield rows
                rows = []
                continue
            cells = self._cells(line)
            if not rows and line.startswith("# ") and (len(cells) != self.width or _SETTING.match(line)):
                dropped.add(number, "with a comment above a sentence")
            elif is_first and (_HEADER.fullmatch(line.strip()) or (self.width > 1 and cells == list(names))):
                dropped.add(number, "with the column names")
            elif len(cells) == self.width:
                rows.append((number, cells))
                is_first = False
            else:
                raise InputError(
                    f"{self.path}:{number}: {shown(line)} has {counted(len(cells), 'column')}, and other lines have"
                    f" {self.width}; every line needs them all, with tabs between them if tokens hold spaces"
                )
        if rows:
            yield rows

    def fits(self, top: Sequence[Line]) -> bool:
        """Whether these lines can be read as tokens with their tags."""
        try:
            return self.width > 1 and bool(list(self.sentences(top, (), Dropped(self.path))))
        except InputError:
            return False

    def _cells(self, line: str) -> list[str]:
        if not self.has_tabs:
            return list(map(sys.intern, _SPACES.split(line.strip(" \t"))))
        return [sys.intern(cell.strip(" ") or " ") for cell in line.rstrip(" \t").split("\t") if cell]


def looks_like_conllu(top: Sequence[Line]) -> bool:
    cells = next((line.split("\t") for _, line in top if line.strip() and not line.startswith("#")), [])
    return len(cells) == len(CONLLU_COLUMNS) and bool(_CONLLU_ID.fullmatch(cells[0]))


def conllu_sentences(path: Path, lines: Iterable[Line]) -> Iterator[Rows]:
    """The syntactic words: without comments, multiword ranges (2-3) and empty nodes (5.1)."""
    rows: Rows = []
    for number, line in lines:
        line = line.strip()
        if not line and rows:
            yield rows
            rows = []
        if not line or line.startswith("#"):
            continue
        cells = [cell.strip(" ") or " " for cell in line.split("\t")]
        if len(cells) != len(CONLLU_COLUMNS) or not (match := _CONLLU_ID.fullmatch(cells[0])):
            raise InputError(
                f"{path}:{number}: {shown(line)} is not CoNLL-U, which has a number and nine more columns"
                " between tabs; for other columns set data.format: conll"
            )
        if match[1]:
            continue
        if cells[0] != str(len(rows) + 1):
            raise InputError(
                f"{path}:{number}: expected word {len(rows) + 1} of a sentence, found {cells[0]};"
                " a sentence ends with an empty line, and has none inside"
            )
        rows.append((number, list(map(sys.intern, cells))))
    if rows:
        yield rows


def starts_document(line: str) -> bool:
    return _is_mark(line) or line.startswith("# newdoc")


def _is_mark(line: str) -> bool:
    return line.lstrip().startswith(_DOCUMENT_MARK)
