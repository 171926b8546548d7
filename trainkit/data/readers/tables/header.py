"""Finds a table's header, and the columns that a config names in it."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from trainkit.data.readers.limits import check_width
from trainkit.data.readers.records import Dropped, Record, as_text
from trainkit.data.readers.tables.options import TableOptions
from trainkit.errors import InputError, listed, suggest
from trainkit.notes import note

HEAD_ROWS = 100
_MODEL_INPUT = "input "

Row = tuple[int, Sequence[Any]]
"""A line number and its cells."""

Wanted = Mapping[str, str]
"""The columns that must be there, by the key of `data` that names each: `{"label": "stars"}`."""


class MissingColumnError(InputError):
    """A table lacks a wanted column."""


def model_inputs(names: Iterable[str]) -> Wanted:
    """Columns that a fitted model needs, and that no key of `data` names."""
    return {_MODEL_INPUT + name: name for name in names}


@lru_cache(maxsize=2**14)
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
    check_width(where, len(header))
    names, alike = [name.strip() for name in header], dict[str, list[int]]()
    for place, name in enumerate(names if wanted else ()):
        alike.setdefault(folded(name), []).append(place)
    for key, name in wanted.items():
        places = alike.get(folded(name), [])
        places = [place for place in places if names[place] == name] or places
        blamed = None if key.startswith(_MODEL_INPUT) else f"data.{key}"
        if len(places) > 1:
            problem = f"{where}: columns {listed(place + 1 for place in places)} are all named {name!r}"
            raise InputError(f"{problem}; rename the others", blamed)
        if not places:
            others = [other[:30] for other in names if other]
            problem = (
                f"no column {name!r}; {suggest(name, others)}"
                if blamed
                else f"the model needs the column {name!r} beside {listed(others, 24)}; add it (empty cells are fine)"
            )
            raise MissingColumnError(f"{where}: {problem}{advice}", blamed)
        names[places[0]] = name
    first_place = {name: place for place, name in reversed(list(enumerate(names)))}
    return [
        f"{name} ({place + 1})" if name and first_place[name] != place else name for place, name in enumerate(names)
    ]


def header_names(path: Path, header: Row, wanted: Wanted) -> list[str]:
    line, cells = header
    advice = "\nif the file has no header, name its columns in data.columns"
    return column_names(list(map(as_text, cells)), wanted, f"{path}:{line}", advice)


def names_by_place(first: Sequence[Any], width: int, wanted: Wanted, options: TableOptions) -> list[str] | None:
    """`data.columns`, for a table of this width. None if its `first` row is a header after all."""
    needed = wanted if options.is_for_prediction else {name: name for name in options.columns or ()}
    if not options.columns or not num_missing(first, needed):
        return None
    shorter = [name for name in options.columns if folded(name) != folded(options.predicted or "")]
    return shorter if width == len(shorter) else options.columns


def placed_names(path: Path, names: list[str], wanted: Wanted, options: TableOptions) -> list[str]:
    """Nothing in a file to predict on shows that its columns are train's, so a note says what is assumed."""
    if options.is_for_prediction:
        label = "" if names == options.columns else f", and without the label {options.predicted!r}"
        note(f"{path}: read without a header{label}, as the columns {listed(names, 30)}; data.columns names others")
    return column_names(names, wanted, "data.columns")


def to_records(
    path: Path, names: list[str], rows: Iterable[Row], dropped: Dropped, keeps_unnamed: bool = False
) -> Iterator[Record]:
    """For rows that have a cell for each name."""
    keys = [folded(name) for name in names]
    for line, cells in rows:
        if repeats_header(cells, keys):
            dropped.add(line, "with the column names")
        elif keeps_unnamed and (len(cells) > len(names) or "" in names):
            yield Record(path, line, _with_unnamed(names, cells))
        else:
            yield Record(path, line, {name: cell for name, cell in zip(names, cells, strict=False) if name})


def repeats_header(cells: Sequence[Any], keys: list[str]) -> bool:
    """`keys` are the folded names. In a table of one column, a cell that equals the name is as likely to be data."""
    if len(keys) < 2 or len(as_text(cells[0])) > 4 * len(keys[0]) + 40:  # folding a long text takes long
        return False
    return all(folded(as_text(cell)) == key for cell, key in zip(cells, keys, strict=False))


def spare_name(number: int, names: list[str]) -> str:
    """For a column without one."""
    spare = f"column {number}"
    return f"{spare} ({number})" if spare in names else spare


def _with_unnamed(names: list[str], cells: Sequence[Any]) -> dict[str, Any]:
    numbered = enumerate(zip(chain(names, repeat("")), cells, strict=False), 1)
    return {name or spare_name(number, names): cell for number, (name, cell) in numbered if name or num_filled([cell])}
