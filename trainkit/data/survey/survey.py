"""What is gathered about one split, whatever its task."""

import hashlib
import random
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from trainkit.data.survey.findings import Findings

MOST_SAMPLES = 100_000
NUM_SHOWN = 3


class Split(NamedTuple):
    name: str
    dataset: Any
    report: Findings


class Item(NamedTuple):
    """One sample."""

    where: str
    inputs: Hashable  # equal for samples that the model cannot tell apart; None if that is unknown
    target: Hashable
    labels: Sequence[str] = ()  # its class, or a tag for each token


@dataclass
class Survey:
    size: int | None  # None for a stream whose end was not seen
    items: list[Item]
    is_whole: bool
    shown: list[dict[str, Any]]
    figures: dict[str, Any] = field(default_factory=dict)
    known_labels: Sequence[str] | None = None  # all of train's, where the task knows them
    unit: str = "sample"  # what an item is
    natural_repeats: float = 0.0  # the share of items that may repeat without a fault
    has_many_answers: bool = False  # so that the same inputs may come with other targets
    missing: dict[str, list[str]] = field(default_factory=dict)  # by column, where it has no value
    unknown: dict[str, list[str]] = field(default_factory=dict)  # likewise, where it has an unknown category
    suspects: dict[str, tuple[str, Any]] = field(default_factory=dict)  # by what is odd: a place, and its sample

    @cached_property
    def labels(self) -> Counter[str]:
        return Counter(label for item in self.items for label in item.labels)

    def out_of(self, count: int) -> str:
        return f"{count:,} of {len(self.items):,} {self.unit}s{'' if self.is_whole else ' looked at'}"

    def summary(self) -> dict[str, Any]:
        figures = {"samples": self.size, "looked_at": None if self.is_whole else len(self.items), **self.figures}
        columns = {"missing": self.missing, "unknown_categories": self.unknown}
        figures |= {key: {name: len(at) for name, at in found.items()} for key, found in columns.items() if found}
        return figures | ({"labels": dict(self.labels.most_common())} if self.labels else {})


def picked(size: int, most: int = MOST_SAMPLES) -> Sequence[int]:
    """All indices, or else the same random ones each time, in order."""
    return range(size) if size <= most else sorted(random.Random(0).sample(range(size), most))


def digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=12).digest()


def length_figures(lengths: Sequence[int]) -> dict[str, int]:
    values = np.percentile(lengths, [0, 50, 95, 100], method="higher")
    return dict(zip(("min", "median", "p95", "max"), map(int, values), strict=True))
