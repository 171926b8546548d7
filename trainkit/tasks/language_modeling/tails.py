"""The splits of one stream of text, whose held-out shares are its tail."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from trainkit.data.readers.shards import LINES_IN_SHARD, DataPath, numbered_shards, where
from trainkit.data.readers.text import read_blocks
from trainkit.data.splits.files import FileSplits
from trainkit.data.splits.history import Parts
from trainkit.data.splits.holdout import in_order
from trainkit.data.splits.seen import Contents
from trainkit.errors import InputError, counted
from trainkit.notes import note

_LINE = re.compile(r".*\n|.+")
_TELLING_LENGTH = 30  # a shorter line, such as a heading, recurs in any text
_first_lines: dict[DataPath, list[int]] = {}  # of each shard, in the whole text


class Passage(NamedTuple):
    line: int  # where it starts
    text: str

    def line_of(self, place: int) -> int:
        return self.line + self.text.count("\n", 0, place)


def read_passage(path: DataPath, encoding: str) -> Passage:
    """The shards as one text, in which each starts a line."""
    blocks: list[str] = []
    size, line, _first_lines[path] = 0, 1, []
    for _, shard in numbered_shards(path):
        if blocks and not blocks[-1].endswith("\n"):
            blocks.append("\n")
            line += 1
        _first_lines[path].append(line)
        for number, block in enumerate(read_blocks(shard, encoding)):
            if number:
                note(f"{path}: read {size:,} characters so far")
            blocks.append(block)
            size, line = size + len(block), line + block.count("\n")
    if not size:
        raise InputError(f"{path} is empty")
    return Passage(1, "".join(blocks))


def line_in_shards(path: DataPath, line: int) -> int:
    """From a line of the whole text, as it was last read."""
    index = bisect_right(starts := _first_lines[path], line) - 1
    return index * LINES_IN_SHARD + line - starts[index] + 1


def where_in_text(path: DataPath, line: int) -> str:
    return where(path, line_in_shards(path, line))


def lines_in(passages: Sequence[Passage]) -> Contents:
    lines = [line for passage in passages for line in _LINE.findall(passage.text)]
    return {"text": lines}, [""] * len(lines)


class TailSplits(FileSplits[Passage]):
    """Each split is a single passage. Test is the very end.

    Where earlier runs trained on that tail, the shares are the last lines that they did not train on.
    """

    _scattered: Parts | None = None  # the indices of each split's lines, where the shares are not the tail

    def lines_of(self, split: str) -> set[int]:
        (passage,) = self.samples(split)
        lines: Iterable[int] = range(passage.line, passage.line_of(len(passage.text) - 1) + 1)
        if self._scattered:
            lines = (index + 1 for index in self._scattered[split])
        return {line_in_shards(self.path(split), line) for line in lines}

    def _carve(self, path: DataPath) -> dict[str, list[Passage]]:
        ((_, whole),) = self.read(path, {})
        if self.history.has_say:
            lines = [Passage(number, text) for number, text in enumerate(_LINE.findall(whole.text), 1)]
            if chosen := self.history.steer(lines, (), lambda trained, _: self._unseen_tail(lines, trained.tolist())):
                chosen["train"] = sorted(set(range(len(lines))).difference(*chosen.values()))
                self._scattered = chosen
                return {name: [Passage(at[0] + 1, "".join(lines[i].text for i in at))] for name, at in chosen.items()}
        parts, end = {}, len(whole.text)
        for name in in_order(self.shares):
            start = end - max(1, round(self.shares[name] * len(whole.text)))
            if start < 1:
                size = counted(len(whole.text), "character")
                raise InputError(f"cannot hold out {self.shares[name]:g} of {size}; give more text", f"data.{name}")
            parts[name], end = [Passage(whole.line_of(start), whole.text[start:end])], start
        return parts | {"train": [Passage(whole.line, whole.text[:end])]}

    def _unseen_tail(self, lines: list[Passage], is_trained: list[bool]) -> Parts | None:
        """None if the ordinary tail will do. A short line that looks trained goes with the line before it."""
        sizes = [len(line.text) for line in lines]
        total = sum(sizes)
        least = _TELLING_LENGTH if 2 * sum(size for size in sizes if size >= _TELLING_LENGTH) > total else 1
        free, is_barred = [], False
        for index, line in enumerate(lines):
            is_barred = is_trained[index] if len(line.text.strip()) >= least else is_barred and is_trained[index]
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
        return None if all(parts.values()) and min(taken) == len(lines) - len(taken) else parts
