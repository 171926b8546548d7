"""The rows of a file to predict on, and the order of its dates."""

from collections.abc import Iterator
from itertools import chain, islice

from trainkit.data.columns.date_order import Day
from trainkit.data.columns.stored.table import Block, cells_in, needs_arrow
from trainkit.data.readers.tables.batch import Batch
from trainkit.notes import silenced
from trainkit.tasks.tabular.encoder import TableEncoder


def block_of(batch: Batch) -> Block:
    column = batch.column if needs_arrow(batch) else batch.values
    return Block(0, len(batch), lambda name: cells_in(name, [column(name)], batch.where))


def orders_in_file(batches: Iterator[Batch], encoder: TableEncoder) -> dict[str, str] | None:
    """From a first reading, as the last row may show how to read the first. None if the top has no such dates."""
    blocks = ((block_of(batch).cells, batch.where) for batch in _quietly(batches))
    top = list(islice(blocks, 1))
    if not any(Day.of(cell) for cells_of, _ in top for name in encoder.dates for cell in cells_of(name).coded().values):
        return None
    return encoder.date_orders(chain(top, blocks), is_file=True)


def _quietly(batches: Iterator[Batch]) -> Iterator[Batch]:
    while True:
        with silenced():
            batch = next(batches, None)
        if batch is None:
            return
        yield batch
