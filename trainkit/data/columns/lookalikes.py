"""Notes on columns whose cells seem to be more than a task reads in them. Each looks at the different cells."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import islice
from pathlib import Path

from trainkit.data.columns.cells import Cell
from trainkit.data.columns.dates import is_date
from trainkit.data.readers.images import is_image
from trainkit.data.readers.shards import DataPath
from trainkit.errors import shown
from trainkit.notes import note

_MOST_LOOKED_AT = 1000
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE_OR_TIME = re.compile(
    rf"(?i)\b(?:\d\d?:\d\d|\d\d([-/.])\d\d\1(?:\d\d){{1,2}}|(?:19|20)\d\d[-/]\d\d?[-/]\d\d?|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[-/. ]+{_MONTH}|{_MONTH}[-/ ']+\d\d?)\b"
)
_DATE_NAME = re.compile(r"(?i)date|datum|fecha|time|day(?!s)|_(at|on)$")
_DAY_NUMBER = re.compile(r"[2-5]\d{4}([.,]\d+)?")  # since 1900, for the years 1954 to 2064
_LIST = re.compile(r"[\[({].*[\])}]", re.DOTALL)
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")
_HALVES = re.compile(r"-?\d+,[05]0?")  # with a decimal comma
_SPAN_TAG = re.compile(r"(?i)[BIESLU][-_]\S+")


def note_image_paths(path: DataPath, name: str, cells: Collection[Cell]) -> None:
    texts = _some(cells)
    images = [text for text in texts if text.count(" ") < 4 and is_image(Path(text.partition("?")[0]))]
    if 2 * len(images) > len(texts):
        note(
            f"{path}: {name!r} holds names of images, such as {shown(images[0])}, which are not opened;"
            " to learn from them, list the column in data.images of the tabular task"
        )


def note_unread_dates(path: DataPath, name: str, cells: Collection[Cell], kind: str | None) -> None:
    """For a column that is read as another `kind`, or without one, left out."""
    texts = _some(cells)
    if kind == "numbers" and _DATE_NAME.search(name) and all(map(_DAY_NUMBER.fullmatch, texts)):
        note(
            f"{path}: {name!r} seems to hold a spreadsheet's day numbers, such as {texts[0]}, and is read as numbers;"
            " to learn from weekdays and seasons too, format its cells as dates"
        )
    short = [text for text in texts if len(text) <= 60 and text.count(" ") < 7]
    alike = [text for text in short if _DATE_OR_TIME.search(text) or ("." not in text and is_date(text))]
    if 2 * len(alike) <= len(texts):
        return
    if not any(map(is_date, alike)):
        fix = "write them like 2024-01-31 14:05, or as numbers, such as seconds"
    elif stray := next((cell for cell in cells if not is_date(cell)), None):
        fix = f"correct {shown(stray)}, which is none, or list it in data.missing"
    else:
        fix = "their order is in doubt, so set data.date_order or write them like 2024-01-31"
    outcome = f"read as {kind}" if kind else "left out"
    note(f"{path}: {name!r} looks like dates or times, such as {shown(alike[0])}, but is {outcome}; {fix}")


def note_lists(path: DataPath, name: str, cells: Collection[Cell]) -> None:
    """For a column of categories."""
    if lists := lists_among(_some(cells)):
        note(
            f"{path}: cells of {name!r} seem to list several values, such as {shown(lists[0])}, and each combination"
            " is a category of its own; to learn from each value, give it a column"
        )


def lists_among(cells: Collection[str]) -> list[str]:
    """Those that list several values. `Food, Drink` is one value, unless other cells have each of its parts too."""
    found = {cell for cell in cells if holds_tags(cell) or (_LIST.fullmatch(cell) and len(_QUOTED.findall(cell)) > 1)}
    plain = [cell for cell in cells if not _HALVES.fullmatch(cell)]
    for gap, is_clear in ((r"[,;|\n]", True), (r"[\s,;|/+&]", False)):
        parts = {cell: _items(cell, gap) for cell in plain}
        counts = Counter(item for items in parts.values() for item in set(items))
        # Words recur in names such as `small dog` too, but in fewer combinations than the items of lists.
        is_listed = is_clear or len(cells) > max(10, len(counts) ** 2 / 4)
        known = {item for item, count in counts.items() if count > 1} if is_listed else set(cells)
        several = {cell: items for cell, items in parts.items() if len(items) > 1}
        lists = [cell for cell, items in several.items() if known.issuperset(items)]
        # In `Paris, France` each part keeps its place, and an item of a list may come first too.
        openers = {items[0] for items in parts.values() if items}
        if 2 * len(lists) >= len(several) and any(not openers.isdisjoint(parts[cell][1:]) for cell in lists):
            found.update(lists)
    return [cell for cell in cells if cell in found]


def holds_tags(cell: str) -> bool:
    """Whether it is a sentence's tags, such as `B-PER I-PER O`."""
    tags = _items(cell, r"[\s,;|]")
    return len(tags) > 2 and all(tag == "O" or _SPAN_TAG.fullmatch(tag) for tag in tags)


def _items(cell: str, gap: str) -> list[str]:
    return [item for part in re.split(gap, cell) if (item := part.strip(" '\"[](){}"))]


def _some(cells: Collection[Cell]) -> list[str]:
    return [text for cell in islice(cells, _MOST_LOOKED_AT) if (text := str(cell).strip())]
