"""The names of classes: their spelling and order, and what to say about odd ones."""

import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Annotated

from trainkit.data.columns.lookalikes import holds_tags, lists_among
from trainkit.data.readers.shards import DataPath, where
from trainkit.data.rules import Rules
from trainkit.errors import InputError, counted, listed, shown
from trainkit.notes import note
from trainkit.signature import about

SkipLabels = Annotated[list[str] | None, about("drop the rows with these labels")]
LabelMap = Annotated[dict[str, str] | None, about("rename or merge labels: {old: new}")]

_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]*))\.00?")
_MARKS = ("na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", r"\n", "?")
_DASHES = ("-", "--", "---", "–", "—", ".")


class Spelling:
    """A label with several spellings gets the one that is `known` from train, or else the first in the file."""

    def __init__(self, skip: SkipLabels, renamed: LabelMap, rules: Rules, known: Iterable[str]) -> None:
        self._plain = _plain if rules.one_spelling_of_labels else str
        self._spellings = {self._plain(name): name for name in known}
        self._skipped = set(map(_composed, skip or ()))
        self._renamed = {_composed(old): _composed(new) for old, new in (renamed or {}).items()}

    def __call__(self, text: str) -> str | None:
        """The label after renaming. None if it is to be skipped."""
        label = _composed(text)
        if label in self._skipped or self._plain(label) in self._skipped:
            return None
        label = self._renamed.get(label, self._renamed.get(self._plain(label), label))
        return label and self._spellings.setdefault(self._plain(label), label)


def with_older(names: Sequence[str], older: Sequence[str], skip: SkipLabels, renamed: LabelMap) -> list[str]:
    """Train's labels, and those of an earlier run that the model keeps."""
    retired = map(_composed, [*(skip or ()), *(renamed or ())])
    return sorted([*names, *still_known(older, names, retired)], key=label_order)


def note_unseen(place: str, count: int, labels: Iterable[str]) -> None:
    note(
        f"{place}: train lacks the label of {counted(count, 'sample')} ({listed(dict.fromkeys(map(shown, labels)))});"
        " each counts as a miss, unless data.label_map renames it or data.skip_labels drops it"
    )


def still_known(older: Sequence[str], present: Collection[str], retired: Iterable[str]) -> list[str]:
    """The labels of an earlier run that train lacks and the model keeps: none where the two share no label."""
    left_out = {*present, *retired}
    if set(older).isdisjoint(present):
        note(f"the labels differ from the earlier run's: {listed(present)} against {listed(older)}")
        return []
    if kept := [label for label in older if label not in left_out]:
        note(f"train lacks the earlier run's {listed(map(shown, kept))}; each stays, unless data.label_map renames it")
    return kept


def require_known(path: DataPath, labels: Iterable[str], known: Sequence[str]) -> None:
    """Labels that train lacks add nothing to the loss, so a file of only those would score a perfect one."""
    found = dict.fromkeys(labels)
    if found.keys().isdisjoint(known):
        raise InputError(
            f"{path}: train has none of its labels ({listed(map(shown, found))}), only {listed(map(shown, known))};"
            " data.label_map can rename them"
        )


def marks_among(labels: Collection[str]) -> list[str]:
    """Those that look like marks of a missing label. Among codes such as EU and AS, NA is a class, as - is beside +."""
    has_codes = sum(bool(re.fullmatch("[A-Z]{2}", label)) for label in labels) > 2
    has_signs = len(labels) < 3 or not {"+", "++"}.isdisjoint(labels)
    marks = [label for label in labels if label.lower() in _MARKS or (label in _DASHES and not has_signs)]
    return [mark for mark in marks if not (has_codes and mark == "NA")]


def _plain(label: str) -> str:
    """As a format with types would give it. A program that has met one missing label writes 1.0 for 1."""
    if whole := _WHOLE.fullmatch(label):
        return whole[1]
    return label.lower() if label in ("True", "TRUE", "False", "FALSE") else label


def label_order(label: str) -> tuple[int, str]:
    return len(label) if label.isdigit() else sys.maxsize, label


def _composed(label: str) -> str:
    return unicodedata.normalize("NFC", label)


def note_slips(path: DataPath, counts: Counter[str], first_line: dict[str, int]) -> None:
    commonest: dict[str, str] = {}
    alike = {}
    for label, _ in counts.most_common():
        plain = re.sub(r"\s|\.0*$", "", unicodedata.normalize("NFKC", label).casefold())
        if commonest.setdefault(plain, label) != label:
            alike[label] = commonest[plain]
    if alike:
        pairs = listed(f"{shown(label)}: {shown(usual)}" for label, usual in alike.items())
        line = min(first_line[label] for label in alike)
        note(
            f"{where(path, line)}: labels that look alike are separate classes; data.label_map: {{{pairs}}} merges them"
        )
    if marks := marks_among(counts):
        note(
            f"{where(path, min(first_line[mark] for mark in marks))}: labels that look like missing values are classes;"
            f" data.skip_labels: [{listed(map(shown, marks))}] drops their rows"
        )
    if lists := lists_among(counts):
        problem = (
            "a tag for each token, such as {}, and each sequence is a class of its own; sequence_labeling learns tags"
            if 2 * sum(map(holds_tags, lists)) > len(lists)
            else "several labels, such as {}, and each combination is a class; data.label_separator splits them"
        )
        note(f"{where(path, first_line[lists[0]])}: cells seem to hold {problem.format(shown(lists[0]))}")
    if lone := [label for label, count in counts.items() if count == 1 and label not in alike]:
        note(
            f"{where(path, first_line[lone[0]])}: {counted(len(lone), 'label')} with only one training sample"
            f" ({listed(map(shown, lone), 4)}); data.skip_labels drops a stray one"
        )
