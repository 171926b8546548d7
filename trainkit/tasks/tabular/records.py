"""The rows of a file to predict on, which know the order of the file's dates."""

from collections.abc import Iterator
from itertools import chain, islice

from trainkit.data.columns.date_order import Day
from trainkit.data.columns.numbers import Where
from trainkit.data.columns.stored.block import Cells
from trainkit.data.columns.unlabeled import Fields, columns_of, places_of
from trainkit.notes import silenced
from trainkit.tasks.tabular.encoder import TableEncoder

_CHUNK_ROWS = 2_000

Rows = Iterator[tuple[int, Fields]]


def orders_in_file(rows: Rows, encoder: TableEncoder) -> dict[str, str] | None:
    """From a first reading, as the last row may show how to read the first. None if the top has no such dates."""
    chunks = _chunks(rows, list(encoder.dates))
    top = list(islice(chunks, 1))
    if not any(Day.of(cell) for chunk, _ in top for cells in chunk.values() for cell in cells.coded().values):
        return None
    return encoder.date_orders(((chunk.__getitem__, where) for chunk, where in chain(top, chunks)), is_file=True)


def with_orders(rows: Rows, orders: dict[str, str] | None) -> Rows:
    for line, fields in rows:
        fields.date_orders = orders
        yield line, fields


def _chunks(rows: Rows, names: list[str]) -> Iterator[tuple[dict[str, Cells], Where]]:
    while True:
        with silenced():
            records = [fields for _, fields in islice(rows, _CHUNK_ROWS)]
        if not records:
            return
        yield columns_of(records, names)[0], places_of(records)
