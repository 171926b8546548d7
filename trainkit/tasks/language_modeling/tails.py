"""The splits of one stream of text, whose held-out shares are its tail."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from trainkit.data.cache import Writer
from trainkit.data.columns.coded import Indices
from trainkit.data.columns.text.corpus import Passage
from trainkit.data.readers.shards import DataPath
from trainkit.data.splits.by_column import MOST_RECORDED
from trainkit.data.splits.files import Splits
from trainkit.data.splits.folds import Fold
from trainkit.data.splits.history import Parts
from trainkit.data.splits.holdout import in_order, mask_of
from trainkit.data.splits.seen import Contents, Keys, hashes
from trainkit.errors import InputError, counted

_TELLING_LENGTH = 30  # a shorter line, such as a heading, recurs in any text


@dataclass(frozen=True)
class Lines:
    """A passage as the rows that a history knows it by. A slice of it has their contents."""

    passage: Passage
    numbers: Indices | None = None  # in the whole text, where they do not follow each other

    def __len__(self) -> int:
        return self.passage.line_of(len(self.passage) - 1) - self.passage.line_of(0) + 1

    def __getitem__(self, rows: slice) -> Contents:
        return {"text": lambda: self._hashes[rows]}, lambda: hashes([""]).repeat(len(range(len(self))[rows]))

    @cached_property
    def _hashes(self) -> Keys:
        def build(out: Writer) -> None:
            for lines in passage.lines():
                out.append("hashes", hashes(lines))

        passage = self.passage
        return passage.entry.derived(["line hashes", passage.start, passage.stop], build).arrays["hashes"]


class TailSplits(Splits[Lines]):
    """Each split is a single passage. Test is the very end.

    Where earlier runs trained on that tail, the shares are the last lines that they did not train on.
    """

    def __init__(self, *splits: Any, read: Callable[[DataPath], Passage], **options: Any) -> None:
        super().__init__(*splits, contents=lambda contents: contents, **options)
        self.read, self.history.most_recorded = read, MOST_RECORDED

    def lines(self, split: str) -> Indices:
        lines = self.samples(split)
        numbers = lines.passage.line_of(0) + np.arange(len(lines)) if lines.numbers is None else lines.numbers
        return np.asarray(lines.passage.in_shards(numbers))

    def hold_out_fold(self, fold: Fold) -> None:
        raise InputError("one running text has no rows to cut into folds; score it on data.dev", "data.train")

    def _whole(self, path: DataPath) -> Lines:
        return Lines(self.read(path))

    def _carve(self, path: DataPath) -> dict[str, Lines]:
        lines: Any = self._whole(path)
        whole = lines.passage
        if self.history.has_say and (
            chosen := self.history.steer(lines, (), lambda trained, _: self._unseen_tail(whole, trained.tolist()))
        ):
            rows = {name: np.array(indices) for name, indices in chosen.items()}
            rows["train"] = np.flatnonzero(~mask_of(np.concatenate([*rows.values()]), len(lines)))
            return {name: Lines(whole.only_lines(indices), indices + 1) for name, indices in rows.items()}
        parts, end = {}, len(whole)
        for name in in_order(self.shares):
            start = end - max(1, round(self.shares[name] * len(whole)))
            if start < 1:
                size = counted(len(whole), "character")
                raise InputError(f"cannot hold out {self.shares[name]:g} of {size}; give more text", f"data.{name}")
            parts[name], end = Lines(whole.part(start, end)), start
        return parts | {"train": Lines(whole.part(0, end))}

    def _unseen_tail(self, whole: Passage, is_trained: list[bool]) -> Parts | None:
        """None if the ordinary tail will do. A short line that looks trained goes with the line before it."""
        sizes, total = np.diff(whole.line_borders()), len(whole)
        least = _TELLING_LENGTH if 2 * sizes[sizes >= _TELLING_LENGTH].sum() > total else 1
        free, is_barred = [], False
        for index, line in enumerate(chain.from_iterable(whole.lines())):
            is_barred = is_trained[index] if len(line.strip()) >= least else is_barred and is_trained[index]
            if not is_barred:
                free.append(index)
        parts: Parts = {}
        for name in in_order(self.shares):
            parts[name], left = [], self.shares[name] * total
            while free and left > 0:
                parts[name].append(free.pop())
                left -= sizes[parts[name][-1]]
            parts[name].reverse()
        taken = [index for part in parts.values() for index in part]
        return None if all(parts.values()) and min(taken) == len(sizes) - len(taken) else parts
