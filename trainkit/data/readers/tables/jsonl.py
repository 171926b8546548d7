"""JSON Lines: one object a line."""

import json
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from trainkit.data.readers.records import Record
from trainkit.data.readers.tables.header import Wanted, column_names, folded
from trainkit.data.readers.text import Line
from trainkit.errors import InputError


def read_jsonl(path: Path, lines: Iterable[Line], wanted: Wanted) -> Iterator[Record]:
    """A key that a record lacks is a missing value; one that every record lacks is an error."""

    @lru_cache(maxsize=64)
    def names_of(keys: tuple[str, ...]) -> list[str]:
        present = set(map(folded, keys))
        return column_names(keys, {k: v for k, v in wanted.items() if folded(v) in present}, str(path))

    unseen, first = set(wanted.values()), None
    for number, line in lines:
        if line.strip():
            given = _parse(line, f"{path}:{number}")
            fields = dict(zip(names_of(tuple(given)), given.values(), strict=True))
            unseen.difference_update(fields)
            first = first or (list(given), f"{path}:{number}")
            yield Record(path, number, fields | {name: fields.get(name) for name in wanted.values()})
    if first and unseen:
        column_names(first[0], {key: name for key, name in wanted.items() if name in unseen}, first[1])


def _parse(line: str, where: str) -> dict[str, Any]:
    try:
        value = json.loads(line, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        problem = f"not JSON at character {error.colno} ({error.msg})"
    except (ValueError, RecursionError) as error:
        problem = str(error)
    else:
        if isinstance(value, dict):
            return value
        problem = f"found a {type(value).__name__}"
    raise InputError(f"{where}: {problem}; JSON Lines has one whole {{...}} object on each line")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if fields.setdefault(key, value) is not value:
            raise ValueError(f"the key {key!r} is written twice")
    return fields
