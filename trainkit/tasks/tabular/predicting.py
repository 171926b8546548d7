"""The half of the tabular task that predicts: from files and records to a model's inputs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

from trainkit.data.columns.date_order import Day
from trainkit.data.columns.stored.table import Block, cells_in, needs_arrow
from trainkit.data.columns.unlabeled import Fields, columns_of, places_of, read_unlabeled
from trainkit.data.file_task import SplitTask
from trainkit.data.readers.shards import DataPath, shards_of
from trainkit.data.readers.tables.batch import Batch
from trainkit.data.readers.tables.header import Wanted, model_inputs
from trainkit.data.readers.tables.options import TableOptions
from trainkit.data.readers.tables.table import read_batches
from trainkit.data.task import RunModel
from trainkit.engine.batches.batch import Stacked
from trainkit.errors import listed
from trainkit.heads import Head
from trainkit.notes import note, silenced
from trainkit.tasks.tabular.dataset import inputs_of
from trainkit.tasks.tabular.encoder import TableEncoder
from trainkit.tasks.tabular.label import TableLabels


class PredictingTask(SplitTask):
    encoder: TableEncoder
    label: TableLabels
    table: TableOptions
    picked: dict[str, list[str]]  # the columns that each option lists

    @property
    def head(self) -> Head:
        return self.label.head

    @cached_property
    def _absent(self) -> set[str]:
        """The columns whose absence has been noted."""
        return set()

    def records(self, path: DataPath) -> Iterator[tuple[int, dict[str, Any]]]:
        orders = self._date_orders(path)
        for line, fields in read_unlabeled(path, self._inputs(), self.table, self.label.name):
            fields.date_orders = orders
            yield line, fields

    def encoded_batches(self, path: DataPath, lines: set[int] | None) -> Iterator[tuple[Batch, Stacked]]:
        orders = self._date_orders(path)
        batches = self._unlabeled(path)
        for whole in (part for batch in batches for part in parts_of(batch)) if self.encoder.embedded else batches:
            if batch := whole.on_lines(lines):
                arrays = self.encoder.encode_each(block_of(batch), batch.where, orders)
                yield batch, Stacked((inputs_of(arrays, range(len(batch))).collated, None), len(batch))

    def _unlabeled(self, path: DataPath) -> Iterator[Batch]:
        return read_batches(path, self._inputs(), replace(self.table, predicted=self.label.name))

    def _date_orders(self, path: DataPath) -> dict[str, str] | None:
        if path == self.files.path("train"):
            return self.encoder.trained_orders
        can_look_ahead = self.encoder.dates and all(map(Path.is_file, shards_of(path)))  # a pipe can be read only once
        return orders_in_file(self._unlabeled(path), self.encoder) if can_look_ahead else None

    def predict(self, records: Sequence[Mapping[str, Any]], run_model: RunModel) -> list[dict[str, Any]]:
        columns, absent = columns_of(records, self.encoder.names, self.picked["images"])
        if isinstance(records[0], Fields) and records[0].opens_frame:
            self._absent.clear()
        if absent := [name for name in absent if name not in self._absent]:
            self._absent.update(absent)
            note(f"read as missing where a record lacks it: {listed(absent)}")
        orders = records[0].date_orders if isinstance(records[0], Fields) else None
        arrays = self.encoder.encode_each(Block(0, len(records), columns.__getitem__), places_of(records), orders)
        return self.head.decode(run_model([(inputs, None) for inputs in inputs_of(arrays, range(len(records)))]))

    def _inputs(self) -> Wanted:
        """The columns that every further file must have. Empty until they are fitted."""
        return model_inputs(self.encoder.names)


def block_of(batch: Batch) -> Block:
    column = batch.column if needs_arrow(batch) else batch.values
    return Block(0, len(batch), lambda name: cells_in(name, [column(name)], batch.where))


def parts_of(batch: Batch, size: int = 256) -> Iterator[Batch]:
    """Few enough rows to hold their images."""
    return (batch.take(list(range(len(batch))[start : start + size])) for start in range(0, len(batch), size))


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
