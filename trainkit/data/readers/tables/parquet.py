"""Parquet, a batch of rows at a time."""

from collections.abc import Iterator
from pathlib import Path

from trainkit.data.readers.records import Record
from trainkit.data.readers.tables.extras import opened_with
from trainkit.data.readers.tables.header import Wanted, column_names


def read_parquet(path: Path, wanted: Wanted) -> Iterator[Record]:
    with opened_with("pyarrow", "parquet", path) as file:
        from pyarrow.parquet import ParquetFile

        table = ParquetFile(file)
        names = column_names(table.schema_arrow.names, wanted, str(path))
        batches = table.iter_batches(batch_size=4096, use_threads=False)
        rows = (row for batch in batches for row in zip(*(c.to_pylist() for c in batch.columns), strict=True))
        for number, row in enumerate(rows, 1):
            yield Record(path, number, dict(zip(names, row, strict=True)))
