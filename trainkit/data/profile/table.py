"""What each column of a table is for: the label, a text, or another input."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

from trainkit.data.columns.cells import is_number
from trainkit.data.columns.kinds import Contents
from trainkit.data.profile.advice import FREE_TEXT, UNREAD, Advice, advise, are_image_paths
from trainkit.data.profile.guess import Guess
from trainkit.data.profile.labels import are_flags, set_in
from trainkit.data.readers.images import is_file
from trainkit.data.readers.records import Record
from trainkit.data.readers.shards import DataPath, shards_of
from trainkit.data.readers.tables.header import column_names, folded
from trainkit.data.readers.tables.options import TableOptions
from trainkit.data.readers.tables.table import read_table
from trainkit.data.tokenizer import tokenize
from trainkit.errors import InputError, listed

LABEL_NAMES = ("label", "goldlabel", "target", "class", "y", "labels", "sentiment", "outcome")
_MOST_FOLDERS = 200
_PAIRS = {"premise": "hypothesis", "claim": "evidence", "question": "answer", "query": "passage"}


class TableProfile:
    """`named_label` and `named_texts` are what the user named, each column by its name or number."""

    def __init__(
        self,
        path: DataPath,
        options: TableOptions,
        named_label: Any,
        named_texts: Sequence[str],
        weight: str | None = None,
    ) -> None:
        self.path, self.options, self.named_texts = path, options, named_texts
        listed_labels = named_label if isinstance(named_label, list) else [named_label] if named_label else []
        self.named_labels, self.weight = list(map(str, listed_labels)), weight
        self.named_label = next(iter(self.named_labels), None)
        self.assumed = Guess(0, "")

    def assume(self, key: str, value: Any, reason: str, written: Any = None) -> None:
        """An option that it takes to read the table, and that the user did not give."""
        self.options = replace(self.options, **{key: value})
        self.assumed.add(key, written or value, reason)

    def guess(self, confidence: float, reason: str) -> Guess:
        """With the options that every task needs for this table's label."""
        labels, assumed = self.labels, self.assumed
        named = {"label": labels if len(labels) > 1 else labels[0]}
        guess = Guess(confidence, reason, assumed.options | named, dict(assumed.reasons))
        if self.has_several:
            return self._with_kinds(guess)
        if self.advice.label_type == "numbers":
            guess.add("label_type", "numbers", "by its values; classes or numbers")
        if self.advice.skip_labels:
            are_classes = self.advice.label_type == "classes"
            why = "these mean that a row has no label" if are_classes else "no numbers, so their rows are left out"
            guess.add("skip_labels", self.advice.skip_labels, why)
        return guess

    def _with_kinds(self, guess: Guess) -> Guess:
        """For several label columns, or a set of labels."""
        kinds = {
            name: "set" if name in self._sets else Contents.of(Counter(self.cells(name)), ()).label_type
            for name in self.labels
        }
        if is_one_set := are_flags(list(map(self.cells, kinds))):
            guess.add("label_type", "set", "each column is 0 or 1; classes gives each its own scores")
        elif len(kinds) > 1:
            guess.add("label_type", kinds, "by their values; each is classes, numbers or set")
        for separator, reason in self._sets.values():
            if separator:
                guess.add("label_separator", separator, reason)
            elif len(kinds) == 1:
                guess.add("label_type", "set", reason)
        if is_one_set or self._sets:
            rule = "best_f1" if is_one_set or len(kinds) == 1 else dict.fromkeys(self._sets, "best_f1")
            guess.add("threshold", rule, "for each label, fitted on dev; rare ones seldom reach 0.5")
        return guess

    @property
    def has_several(self) -> bool:
        """Whether a row may have more than one label."""
        return len(self.labels) > 1 or bool(self._sets)

    @cached_property
    def _sets(self) -> dict[str, tuple[str | None, str]]:
        found = {name: set_in([record.fields.get(name) for record in self.head]) for name in self.labels}
        return {name: how for name, how in found.items() if how}

    @cached_property
    def head(self) -> list[Record]:
        """The first records. A table that turns out to have no header gets names for its columns."""
        named = [name for name in (*self.named_labels, *self.named_texts) if not re.fullmatch(r"-?\d+", name)]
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

    @property
    def label(self) -> str:
        return self.labels[0]

    @cached_property
    def labels(self) -> list[str]:
        names = self.names
        has_header = "columns" not in self.assumed.options
        if not has_header and not all(re.fullmatch(r"(column|-)?\d+", named) for named in self.named_labels):
            raise InputError(f"{self.path} has no header, so give --label a column's number, from 1 to {len(names)}")
        if self.named_labels:
            return list(dict.fromkeys(self.column(named, "--label") for named in self.named_labels))
        found, by = [name for name in names if folded(name) in LABEL_NAMES], "name"
        if not has_header:  # at either end of a row, and classes before numbers
            names = [name for name in names if name not in self._given_texts] or names
            ends = {name: _cells(self.head, name) for name in (names[-1], names[0])}
            found = [name for name, cells in ends.items() if len(set(cells)) <= min(len(cells) / 5, 30)][:1]
            found, by = found or names[-1:] * all(map(is_number, ends[names[-1]])), "place"
        if len(found) != 1:
            raise InputError(f"{self.path}: which column is to be predicted? Pass --label: {listed(names, 30)}")
        self.assumed.add("label", found[0], f"guessed by its {by}; --label picks another")
        return found

    @property
    def inputs(self) -> list[str]:
        return [name for name in self.names if name not in self.labels and folded(name) != folded(self.weight or "")]

    @cached_property
    def image_columns(self) -> list[str]:
        return [name for name in self.names if are_image_paths(self.cells(name))]

    def folder_of_images(self, name: str) -> Path | None:
        """The table's own, or one beside the table, if the column's first image is there."""
        first, table = self.cells(name)[0], shards_of(self.path)[0]
        beside = sorted(filter(Path.is_dir, table.parent.iterdir()), key=lambda one: (one.name != table.stem, one))
        return next((one for one in (table.parent, *beside[:_MOST_FOLDERS]) if is_file(one / first)), None)

    @cached_property
    def free_texts(self) -> list[str]:
        """Columns of several words whose cells mostly differ."""
        return [
            name
            for name, reason in self.advice.left_out.items()
            if reason == FREE_TEXT or (reason == UNREAD and self._words_in_a_cell.get(name, 0) > 2.5)
        ]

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
        records, left_out = read_table(self.path, {"label": label}, self.options), set(self.names) - set(self.inputs)
        if len(left_out) > 1 or self._sets:
            records = (_with_one_label(record, label, left_out, label in self._sets) for record in records)
        return advise(records, label)

    def texts(self, count: int | None = None) -> list[str]:
        """The columns of texts: `count` of them, or else none if the other columns tell more than any text does."""
        if self.named_texts:
            if both := [name for name in self.labels if name in self._given_texts]:
                raise InputError(f"{self.path}: {both[0]!r} is both a --text and the label; pick another for one")
            return self._given_texts
        lengths = self._words_in_a_cell
        others = [name for name in self.inputs if name not in self.advice.left_out and lengths.get(name, 0) < 4]
        fewest_words = 0 if count or not others else 4 if len(others) <= 2 else 8
        candidates = sorted((name for name in lengths if lengths[name] > fewest_words), key=len)
        pairs = (list(pair) for pair in itertools.permutations(candidates, 2) if _are_a_pair(*map(folded, pair)))
        if count != 1 and (pair := next(pairs, None)):
            return pair
        if self.advice.label_type == "numbers" and others and not count:
            return []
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


def _with_one_label(record: Record, label: str, left_out: set[str], is_set: bool) -> Record:
    """A set counts as a class for each combination."""
    cell = record.fields.get(label)
    fields = {name: value for name, value in record.fields.items() if name not in left_out}
    return replace(record, fields=fields | {label: f"[{cell}]" if is_set else cell})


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
