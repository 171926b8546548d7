"""Finds a table's header, and the columns that a config names in it."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from trainkit.data.readers.records import Dropped, Record, as_text
from trainkit.errors import InputError, listed, suggest

HEAD_ROWS = 100

Row = tuple[int, Sequence[Any]]
"""A line number and its cells."""

Wanted = Mapping[str, str]
"""The columns that must be there, by the key of `data` that names each: `{"label": "stars"}`."""


@lru_cache(maxsize=1024)
def folded(name: str) -> str:
    """The same for names that differ in letter case or spacing."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold()) or name


def num_filled(cells: Iterable[Any]) -> int:
    return sum(cell is not None and bool(str(cell).strip()) for cell in cells)


def num_missing(cells: Iterable[Any], wanted: Wanted) -> int:
    return len(set(map(folded, wanted.values())) - {folded(as_text(cell)) for cell in cells})


def find_header(head: Sequence[Row], wanted: Wanted) -> int:
    """The place of the first row that has the wanted names, or most of them, and is too full for a title."""
    missing = [num_missing(cells, wanted) for _, cells in head]
    fewest = min(missing)
    filled = {place: num_filled(head[place][1]) for place, count in enumerate(missing) if count == fewest}
    typical = sorted(filled.values())[len(filled) // 2]
    return next(place for place, count in filled.items() if 2 * count > typical)


def column_names(header: Sequence[str], wanted: Wanted, where: str, advice: str = "") -> list[str]:
    """The header with the wanted columns spelt as the config spells them. An unnamed column stays empty."""
    names = [name.strip() for name in header]
    for key, name in wanted.items():
        places = [place for place, other in enumerate(names) if other == name]
        places = places or [place for place, other in enumerate(names) if folded(other) == folded(name)]
        if len(places) > 1:
            problem = f"{where}: columns {listed(place + 1 for place in places)} are all named {name!r}"
            raise InputError(f"{problem}; rename the others", f"data.{key}")
        if not places:
            fix = suggest(name, [other[:30] for other in names if other])
            raise InputError(f"{where}: no column {name!r}; {fix}{advice}", f"data.{key}")
        names[places[0]] = name
    first_place = {name: place for place, name in reversed(list(enumerate(names)))}
    return [
        f"{name} ({place + 1})" if name and first_place[name] != place else name for place, name in enumerate(names)
    ]


def header_names(path: Path, header: Row, wanted: Wanted) -> list[str]:
    line, cells = header
    advice = "\nif the file has no header, name its columns in data.columns"
    return column_names(list(map(as_text, cells)), wanted, f"{path}:{line}", advice)


def to_records(path: Path, names: list[str], rows: Iterable[Row], dropped: Dropped) -> Iterator[Record]:
    """For rows that have a cell for each name."""
    keys = [folded(name) for name in names]
    longest = 4 * len(names[0]) + 40  # folding every first cell would take longer than reading the file
    for line, cells in rows:
        # In a table of one column, a cell that equals the name is as likely to be data.
        may_be_header = len(keys) > 1 and len(as_text(cells[0])) <= longest
        if may_be_header and all(folded(as_text(c)) == key for c, key in zip(cells, keys, strict=False)):
            dropped.add(line, "with the column names")
        else:
            yield Record(path, line, {name: cell for name, cell in zip(names, cells, strict=False) if name})
