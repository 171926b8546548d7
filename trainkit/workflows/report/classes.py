"""The tables of classes and their confusions. Nothing is folded together, and each knows what it leaves out."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from trainkit.heads.head import Pair
from trainkit.inference.per_class import per_class

_MOST_IN_BRIEF, _MOST_IN_MATRIX = 50, 30


@dataclass
class Matrix:
    rows: list[str]  # the true classes
    columns: list[str]  # the same, and then one for the classes that have none
    counts: list[list[int]]
    is_whole: bool


@dataclass
class Classes:
    scores: dict[str, dict[str, Any]]  # as `eval --by-class` gives them, and so are the `commonest` confusions
    commonest: list[dict[str, Any]]
    count: int
    are_weakest_first: bool
    taken_for: dict[str | None, str]  # all of a class's confusions; None stands for no span or no label
    absent: str  # what that is called
    matrix: Matrix


def classes_of(pairs: Counter[Pair], absent: str, is_in_full: bool) -> Classes:
    found = per_class(pairs)
    scores, confused = found["classes"], dict[str | None, list[str]]()
    for (true, predicted), count in pairs.most_common():
        if true != predicted:
            confused.setdefault(true, []).append(f"{absent if predicted is None else predicted} ×{count:,}")
    names, are_many = _in_order(scores), len(scores) > _MOST_IN_BRIEF
    if are_many:
        names = sorted(names, key=lambda name: scores[name]["f1"])[: None if is_in_full else _MOST_IN_BRIEF]
    taken_for = {name: ", ".join(confused.get(name, ())) for name in (*names, None)}
    shown = {name: scores[name] for name in names}
    return Classes(shown, found["confusions"], len(scores), are_many, taken_for, absent, _matrix(pairs, absent))


def _in_order(names: Iterable[str]) -> list[str]:
    """So that 2 comes before 10, and the confusions of neighbouring grades lie by the diagonal."""
    return sorted(names, key=lambda name: name.zfill(20) if name.isdigit() else name)


def _matrix(pairs: Counter[Pair], absent: str) -> Matrix:
    """If not all classes fit, it has those of the commonest confusions."""
    wrong_first = sorted(pairs, key=lambda pair: (pair[0] == pair[1], -pairs[pair]))
    every = list({name: None for pair in wrong_first for name in pair if name is not None})
    names: list[str | None] = [*_in_order(every[:_MOST_IN_MATRIX])]
    names += [None] if any(None in pair for pair in pairs) else []
    places = {name: place for place, name in enumerate(names)}
    others = ["(any other)"] if every[_MOST_IN_MATRIX:] else []
    counts = [[0] * (len(names) + len(others)) for _ in names]
    for (true, predicted), count in pairs.items():
        if true in places:
            counts[places[true]][places.get(predicted, -1)] += count
    rows = [absent if name is None else name for name in names]
    return Matrix(rows, rows + others, counts, not others)
