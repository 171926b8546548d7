"""A table's numbers and dates, read once and held until the whole table has settled its decimal marks."""

from collections.abc import Iterator, Mapping

import numpy as np

from trainkit.data.columns.numbers import CellReader, Evidence, Floats, Notation, NumberReader, with_mark
from trainkit.data.columns.stored.spool import Spool
from trainkit.data.columns.stored.table import Table
from trainkit.data.progress import progress

MOST_SAMPLED = 2**18


class Reading:
    def __init__(self, table: Table, readers: Mapping[str, CellReader]) -> None:
        self.table, self.readers = table, readers
        self.evidence = {name: Evidence() for name, reader in readers.items() if isinstance(reader, NumberReader)}
        self._marks: dict[str, int] = {}
        self._spool, self._places = Spool(), {name: list[int]() for name in readers}
        self._num_present = dict.fromkeys(readers, 0)
        with progress(f"reading the numbers of {table.path}", "rows", len(table)) as advance:
            for block in table.blocks():
                for name, reader in readers.items():
                    self._hold(name, reader.read(block.cells(name)), block.start)
                advance(block.size)

    def settle(self, notation: Notation) -> None:
        self._marks = notation.settle(self.evidence, self.table.where)

    def values(self, name: str) -> Iterator[Floats]:
        """Once settled: (rows, parts) for each block of the table."""
        for values in map(self._spool.get, self._places[name]):
            has_two = name in self._marks and values.shape[1] == 2
            yield with_mark(values, self._marks[name])[:, None] if has_two else values

    def sample(self, name: str) -> Floats:
        """The rows that have a value; of very many, the same random ones each time."""
        share, generator = MOST_SAMPLED / max(self._num_present[name], 1), np.random.RandomState(0)
        present = (values[~np.isnan(values[:, 0])] for values in self.values(name))
        return np.concatenate([one if share >= 1 else one[generator.rand(len(one)) < share] for one in present])

    def _hold(self, name: str, values: Floats, start: int) -> None:
        if name in self.evidence:
            with_point = with_mark(values, 0)[:, None]
            self._num_present[name] += int(np.count_nonzero(~np.isnan(with_point)))
            values = values if self.evidence[name].add(values, start) else with_point
        else:
            self._num_present[name] += int(np.count_nonzero(~np.isnan(values[:, 0])))
        self._places[name].append(self._spool.put(values))
