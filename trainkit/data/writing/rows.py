"""Rows to write, alone or as columns, and the flat cells that a table makes of them."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

from trainkit.data.readers.records import NanoTime
from trainkit.files.writing import to_json

Row = Mapping[str, Any]

_ROWS_AT_ONCE = 4096
_KEPT = int | NanoTime | Decimal | date | time | timedelta | bytes


@dataclass(frozen=True)
class Columns:
    """Many rows, which are written faster than one by one. A column is an Arrow array or a list."""

    columns: dict[str, Any]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def rows(self) -> Iterator[dict[str, Any]]:
        rows = zip(*map(as_list, self.columns.values()), strict=True)
        return (dict(zip(self.columns, cells, strict=True)) for cells in rows)


def flat_predictions(row: Row) -> dict[str, Any]:
    """With `prediction_COLUMN` and `probability_LABEL`, or `probability_COLUMN_LABEL`, in place of mappings."""
    cells = dict(row)
    if isinstance(cells.get("prediction"), dict):
        cells |= {f"prediction_{column}": value for column, value in cells.pop("prediction").items()}
    for key, value in cells.pop("probabilities").items() if isinstance(cells.get("probabilities"), dict) else ():
        by_label = {f"{key}_{label}": one for label, one in value.items()} if isinstance(value, dict) else {key: value}
        cells |= {f"probability_{label}": one for label, one in by_label.items()}
    return cells


def _flat(row: Row) -> dict[str, Any]:
    """A column for each label column's prediction and for each probability. Other lists and dicts become JSON text."""
    cells = flat_predictions(row)
    return {name: value if type(value) is str else _cell(value) for name, value in cells.items()}


def flat_chunks(rows: Iterable[Any]) -> Iterator[dict[str, Any]]:
    for are_columns, parts in itertools.groupby(rows, lambda part: isinstance(part, Columns)):
        if are_columns:
            yield from (_flat_columns(part.columns) for part in parts)
        while chunk := list(itertools.islice(parts, _ROWS_AT_ONCE)):
            yield _transposed(list(map(_flat, chunk)))


def _flat_columns(columns: Mapping[str, Any]) -> dict[str, Any]:
    from trainkit.data.writing.column_texts import is_text

    flat: dict[str, Any] = {}
    for name, column in columns.items():
        if is_text(column):
            flat[name] = column
        elif isinstance((cells := as_list(column))[0], dict):
            flat |= _transposed([_flat({name: cell}) for cell in cells])
        else:
            flat[name] = [cell if type(cell) is str else _cell(cell) for cell in cells]
    return flat


def _transposed(rows: list[dict[str, Any]]) -> dict[str, list[Any]]:
    return {name: [row.get(name) for row in rows] for name in dict.fromkeys(itertools.chain.from_iterable(rows))}


def as_list(column: Any) -> list[Any]:
    if isinstance(column, list):
        return column
    from trainkit.data.readers.tables.arrow.batch import python_values

    return python_values(column)


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, list | tuple | dict):
        return to_json(value)
    return value if value is None or isinstance(value, _KEPT) else str(value)
