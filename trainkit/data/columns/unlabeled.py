"""The rows that a prediction is asked for, from a file or from Python."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from trainkit.data.columns.cells import as_cell
from trainkit.data.columns.coded import Coded
from trainkit.data.columns.numbers import Where
from trainkit.data.columns.stored.block import Cells, CodedCells
from trainkit.data.readers.shards import DataPath
from trainkit.data.readers.tables.header import Wanted, column_names, folded, model_inputs
from trainkit.data.readers.tables.options import TableOptions
from trainkit.data.readers.tables.table import read_table
from trainkit.errors import InputError


class Fields(dict[str, Any]):
    """A row that knows its file and line, for what prediction has to say about it."""

    where: str
    date_orders: dict[str, str] | None = None  # by column, where the whole file has settled them
    opens_frame = False  # what a frame lacks is noted anew for each frame


def where_is(record: Mapping[str, Any]) -> str:
    return record.where if isinstance(record, Fields) else "a record"


def read_unlabeled(path: DataPath, wanted: Wanted, options: TableOptions, label: str) -> Iterator[tuple[int, Fields]]:
    """Every row, empty ones too. A table without a header may lack the label's column."""
    for record in read_table(path, wanted, replace(options, predicted=label)):
        fields = Fields(record.fields)
        fields.where = record.where
        yield record.line, fields


def columns_of(
    records: Sequence[Mapping[str, Any]], names: Sequence[str], of_files: Collection[str] = ()
) -> tuple[dict[str, Cells], list[str]]:
    """The cells under these names, and the names that some record lacks, where a cell is missing.

    A cell of the columns `of_files` may be a file's bytes.
    """
    columns: dict[str, list[Any]] = {name: [] for name in names}
    absent: dict[str, None] = {}
    for record in records:
        fields = dict(zip(_spelt_as(tuple(map(str, record)), tuple(names)), record.values(), strict=True))
        absent |= {name: None for name in names if name not in fields}
        for name, cells in columns.items():
            try:
                cell = fields.get(name)
                cells.append(cell if type(cell) is bytes and name in of_files else as_cell(cell))
            except ValueError as error:
                raise InputError(f"{where_is(record)}: {name!r} {error}") from None
    return {name: CodedCells(Coded.of(cells)) for name, cells in columns.items()}, list(absent)


def places_of(records: Sequence[Mapping[str, Any]]) -> Where:
    return lambda index: where_is(records[index])


@lru_cache(maxsize=64)
def _spelt_as(keys: tuple[str, ...], names: tuple[str, ...]) -> list[str]:
    present = set(map(folded, keys))
    return column_names(keys, model_inputs(name for name in names if folded(name) in present), "a record")
