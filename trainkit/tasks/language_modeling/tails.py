"""The splits of one stream of text, whose held-out shares are its tail."""

from pathlib import Path
from typing import NamedTuple

from trainkit.data.splits.files import FileSplits
from trainkit.data.splits.holdout import in_order
from trainkit.errors import InputError, counted


class Passage(NamedTuple):
    line: int  # where it starts
    text: str

    def line_of(self, place: int) -> int:
        return self.line + self.text.count("\n", 0, place)


class TailSplits(FileSplits[Passage]):
    """Each split is a single passage. Test is the very end."""

    def _carve(self, path: Path) -> dict[str, list[Passage]]:
        ((_, whole),) = self.read(path, {})
        parts, end = {}, len(whole.text)
        for name in in_order(self.shares):
            start = end - max(1, round(self.shares[name] * len(whole.text)))
            if start < 1:
                size = counted(len(whole.text), "character")
                raise InputError(f"cannot hold out {self.shares[name]:g} of {size}; give more text", f"data.{name}")
            parts[name], end = [Passage(whole.line_of(start), whole.text[start:end])], start
        return parts | {"train": [Passage(whole.line, whole.text[:end])]}
