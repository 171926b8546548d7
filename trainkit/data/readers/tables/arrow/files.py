"""Parquet, and the Arrow files of Hugging Face `datasets`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trainkit.data.readers import limits
from trainkit.data.readers.tables.arrow.batch import ArrowBatch
from trainkit.data.readers.tables.batch import Batch
from trainkit.data.readers.tables.extras import opened_with
from trainkit.data.readers.tables.header import Wanted, column_names
from trainkit.errors import InputError

_BATCH_BYTES, _BYTES_A_COLUMN, _MOST_ROWS = 2**22, 2**14, 2**16
_PROBED_ROWS = 16


def read_columnar(path: Path, kind: str, wanted: Wanted) -> Iterator[Batch]:
    """A row's number stands for its line."""
    with opened_with("pyarrow", kind, path) as file:
        count, size, names = 0, 0, None
        for table in _parquet(path, file) if kind == "parquet" else _arrow(file):
            names = names or _checked_names(path, table.schema, wanted)
            columns = [_plain(column) for column in table.columns]
            size += sum(column.get_total_buffer_size() for column in columns) // 8  # a number takes 8 bytes here
            limits.COMPRESSED.check(path, size)
            lines = np.arange(count + 1, (count := count + table.num_rows) + 1)
            yield ArrowBatch(path, lines, dict(zip(names, columns, strict=True)))


def _checked_names(path: Path, schema: pa.Schema, wanted: Wanted) -> list[str]:
    if deep := next((field for field in schema if _depth(field.type) > limits.MAX_NESTING), None):
        raise InputError(f"{path}: {deep.name!r} is nested more than {limits.MAX_NESTING} deep; flatten it")
    return column_names(schema.names, wanted, str(path))


def _depth(kind: pa.DataType) -> int:
    depth, level = 0, [kind]
    while level := [one.field(place).type for one in level for place in range(one.num_fields)]:
        depth += 1
    return depth


def _parquet(path: Path, file: BinaryIO) -> Iterator[pa.RecordBatch]:
    from pyarrow.parquet import ParquetFile

    table = ParquetFile(file, buffer_size=2**20, pre_buffer=False)  # or a whole group of rows is held
    limits.check_width(str(path), len(table.schema_arrow))
    groups = map(table.metadata.row_group, range(table.num_row_groups))
    limits.COMPRESSED.check(path, sum(group.total_byte_size for group in groups))
    if (first := next(table.iter_batches(_PROBED_ROWS, use_threads=False), None)) is not None:
        yield from table.iter_batches(_rows_at_once(first), use_threads=False)


def _arrow(file: BinaryIO) -> Iterator[pa.RecordBatch]:
    is_stream = file.read(6) != b"ARROW1"
    file.seek(0)
    options = pa.ipc.IpcReadOptions(use_threads=False)
    reader = (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(file, options=options)
    described = json.loads((reader.schema.metadata or {}).get(b"huggingface", "{}"))
    features = described.get("info", {}).get("features", {})
    for table in reader if is_stream else map(reader.get_batch, range(reader.num_record_batches)):
        table.validate(full=True)  # nothing else looks at its offsets before they are followed
        columns = [_with_class_names(table.column(n), features.get(name)) for n, name in enumerate(table.schema.names)]
        table = pa.record_batch(columns, names=table.schema.names)
        step = _rows_at_once(table)
        for start in range(0, table.num_rows, step):
            yield table if step >= table.num_rows else table.take(np.arange(start, min(start + step, table.num_rows)))


def _rows_at_once(sample: pa.RecordBatch) -> int:
    size = min(max(_BATCH_BYTES, _BYTES_A_COLUMN * sample.num_columns), 16 * _BATCH_BYTES)
    return int(min(max(size * sample.num_rows // (sample.nbytes or 1), 1), _MOST_ROWS))


def _with_class_names(column: pa.Array, feature: Any) -> pa.Array:
    """`datasets` stores a class as its number, and a missing one as -1."""
    if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
        return pa.array(feature["names"], pa.string()).take(pc.if_else(pc.less(column, 0), None, column))
    if isinstance(feature, dict) and pa.types.is_list(column.type) and not column.offset:
        items = _with_class_names(column.values, feature.get("feature"))
        return pa.ListArray.from_arrays(column.offsets, items, mask=column.is_null())
    return column


def _plain(column: pa.Array) -> pa.Array:
    """Texts have one type, however they were stored."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    is_text = pa.types.is_large_string(column.type) or pa.types.is_string_view(column.type)
    if is_text or column.type == pa.string():
        (column := column.cast(pa.string())).validate(full=True)
    return column
