"""What each column of a table is for: the label, a text, or another input."""

import itertools
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from statistics import fmean
from typing import Any

from trainkit.data.columns.cells import is_number
from trainkit.data.profile.advice import Advice, advise, are_image_paths
from trainkit.data.profile.guess import Guess
from trainkit.data.readers.records import Record
from trainkit.data.readers.shards import DataPath
from trainkit.data.readers.tables.header import column_names, folded
from trainkit.data.readers.tables.options import TableOptions
from trainkit.data.readers.tables.table import read_table
from trainkit.data.tokenizer import tokenize
from trainkit.errors import InputError, listed

LABEL_NAMES = ("label", "goldlabel", "target", "class", "y", "labels", "sentiment", "outcome")
_PAIRS = {"premise": "hypothesis", "claim": "evidence", "question": "answer", "query": "passage"}


class TableProfile:
    """`named_label` and `named_texts` are the columns that the user named, each by its name or number."""

    def __init__(self, path: DataPath, options: TableOptions, named_label: Any, named_texts: Sequence[str]) -> None:
        if len(named_texts) > 2:
            raise InputError("--text takes one column, or two for pairs of sentences")
        self.path, self.options, self.named_texts = path, options, named_texts
        self.named_label = str(named_label) if named_label else None
        self.assumed = Guess(0, "")

    def assume(self, key: str, value: Any, reason: str, written: Any = None) -> None:
        """An option that it takes to read the table, and that the user did not give."""
        self.options = replace(self.options, **{key: value})
        self.assumed.add(key, written or value, reason)

    def guess(self, confidence: float, reason: str) -> Guess:
        """With the options that every task needs for this table's label."""
        label, assumed = self.label, self.assumed
        guess = Guess(confidence, reason, assumed.options | {"label": label}, dict(assumed.reasons))
        if self.advice.skip_labels:
            are_classes = self.advice.label_type == "classes"
            why = "these mean that a row has no label" if are_classes else "no numbers, so their rows are left out"
            guess.add("skip_labels", self.advice.skip_labels, why)
        return guess

    @cached_property
    def head(self) -> list[Record]:
        """The first records. A table that turns out to have no header gets names for its columns."""
        named = [name for name in (self.named_label, *self.named_texts) if name and not re.fullmatch(r"-?\d+", name)]
        try:
            head = self._first_records(named)
        except InputError:
            head = self._first_records([])
        if self.options.columns or not _lacks_header(head):
            return head
        columns = [f"column{number}" for number in range(1, len(head[0].fields) + 1)]
        self.assume("columns", columns, "the first row is data, so there is no header; rename these as you like")
        return self._first_records([])

    @cached_property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for record in self.head for name in record.fields))

    @cached_property
    def label(self) -> str:
        names, named = self.names, self.named_label
        has_header = "columns" not in self.assumed.options
        if named and not has_header and not re.fullmatch(r"(column|-)?\d+", named):
            raise InputError(f"{self.path} has no header, so give --label a column's number, from 1 to {len(names)}")
        if named:
            return self.column(named, "--label")
        found, by = [name for name in names if folded(name) in LABEL_NAMES], "name"
        if not has_header:  # at either end of a row, and classes before numbers
            names = [name for name in names if name not in self._given_texts] or names
            ends = {name: _cells(self.head, name) for name in (names[-1], names[0])}
            found = [name for name, cells in ends.items() if len(set(cells)) <= min(len(cells) / 5, 30)][:1]
            found, by = found or names[-1:] * all(map(is_number, ends[names[-1]])), "place"
        if len(found) != 1:
            raise InputError(f"{self.path}: which column is to be predicted? Pass --label: {listed(names, 30)}")
        self.assumed.add("label", found[0], f"guessed by its {by}; --label picks another")
        return found[0]

    @property
    def inputs(self) -> list[str]:
        return [name for name in self.names if name != self.label]

    @cached_property
    def image_columns(self) -> list[str]:
        return [name for name in self.names if are_image_paths(self.cells(name))]

    def cells(self, name: str) -> list[str]:
        return _cells(self.head, name)

    def column(self, given: str, option: str) -> str:
        """By its name, or by its number among the file's columns."""
        if given not in self.names and re.fullmatch(r"-?\d+", given) and 0 < abs(int(given)) <= len(self._in_file):
            name = self._in_file[int(given) - (int(given) > 0)]
            if name not in self.names:
                raise InputError(f"{self.path}: column {given} has no name; give it one in the header, for {option}")
            return name
        try:
            return self.names[column_names(self.names, {option: given}, str(self.path)).index(given)]
        except InputError as error:
            raise InputError(f"{error.message} ({option} takes a name, or a number from 1)") from None

    @cached_property
    def advice(self) -> Advice:
        label = self.label  # first, since it may change the options
        return advise(read_table(self.path, {"label": label}, self.options), label)

    def texts(self, count: int | None = None) -> list[str]:
        """The columns of texts: `count` of them, or else none if the other columns tell more than any text does."""
        if self.named_texts:
            if self.label in self._given_texts:
                raise InputError(f"{self.path}: {self.label!r} is both a --text and the label; pick another for one")
            return self._given_texts
        lengths = self._words_in_a_cell
        others = [name for name in self.inputs if name not in self.advice.left_out and lengths.get(name, 0) < 4]
        fewest_words = 0 if count or not others else 4 if len(others) <= 2 else 8
        if self.advice.label_type == "numbers" and others and not count:
            return []
        candidates = sorted((name for name in lengths if lengths[name] > fewest_words), key=len)
        pairs = (list(pair) for pair in itertools.permutations(candidates, 2) if _are_a_pair(*map(folded, pair)))
        if count != 1 and (pair := next(pairs, None)):
            return pair
        if count == 2 or (count and not candidates):
            raise InputError(f"which columns hold the texts? Pass --text for each: {listed(self.inputs, 30)}")
        return [max(candidates, key=lengths.__getitem__)] if candidates else []

    @property
    def _given_texts(self) -> list[str]:
        return [self.column(text, "--text") for text in self.named_texts]

    @cached_property
    def _in_file(self) -> list[str]:
        """The names, and a stand-in for a column without one, such as a saved index. Prediction keeps those."""
        records = read_table(self.path, {}, replace(self.options, predicted=""))
        names = list(dict.fromkeys(name for record in itertools.islice(records, 20) for name in record.fields))
        return names if set(names) > set(self.names) else self.names

    @cached_property
    def _words_in_a_cell(self) -> dict[str, float]:
        """On average, for the columns that could be texts."""
        lengths = {}
        for name in self.inputs:
            cells = _cells(self.head, name)
            is_varied = len(cells) >= 0.8 * len(self.head) and 5 * len(set(cells)) > len(cells)
            if is_varied and not all(map(is_number, cells)) and name not in self.image_columns:
                lengths[name] = fmean(sum(token.isalpha() for token in tokenize(cell[:2000])) for cell in cells)
        return lengths

    def _first_records(self, wanted: list[str]) -> list[Record]:
        return list(itertools.islice(read_table(self.path, {name: name for name in wanted}, self.options), 1000))


def _lacks_header(head: list[Record]) -> bool:
    """Some name looks like the cells below it, and none stands out from them."""
    alike, apart = 0, 0
    for name in head[0].fields:
        cells, name = _cells(head, name), re.sub(r" \(\d+\)$", "", name)
        if 2 * sum(map(is_number, cells)) > len(cells):
            alike, apart = alike + is_number(name), apart + (not is_number(name) and name not in cells)
        elif 10 * len(set(cells)) <= len(cells):
            alike, apart = alike + (name in cells), apart + (name not in cells)
    is_numbering = list(head[0].fields) == list(map(str, range(len(head[0].fields))))
    return alike > 0 and alike > 4 * apart and not is_numbering


def _cells(head: list[Record], name: str) -> list[str]:
    """Those that are filled. Empty if the column holds lists."""
    with suppress(InputError):
        return [text for record in head if name in record.fields and (text := record.text(name))]
    return []


def _are_a_pair(first: str, second: str) -> bool:
    is_numbered = "1" in first and first.replace("1", "2") == second
    return is_numbered or _PAIRS.get(first) == second or (first.endswith("a") and second == f"{first[:-1]}b")
