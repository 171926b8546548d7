"""Reads the parts of JSON Lines that have the keys and types of the lines before them, and declines the others."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from trainkit.data.readers.tables.header import folded

_EXACT_IN_FLOAT = 2**53
_SPARSEST = 10


def schema_of(objects: Sequence[dict[str, Any]]) -> pa.Schema | None:
    """Given to Arrow, since it would take a text that looks like a date for one. None if they have no one schema."""
    keys = {key for fields in objects for key in fields}
    if len(set(map(folded, keys))) < len(keys) or len(keys) * len(objects) > _SPARSEST * sum(map(len, objects)):
        return None
    try:
        return pa.schema(pa.infer_type(objects)) if keys else None
    except (pa.ArrowException, OverflowError, UnicodeError):
        return None


def columns_in(text: str, num_lines: int, schema: pa.Schema) -> list[pa.Array] | None:
    """Of lines that each hold one object."""
    if not text.startswith("{") or text.count("}\n{") != num_lines - 1:
        return None
    data = text.encode(errors="surrogatepass")
    try:
        table = pyarrow.json.read_json(
            pa.py_buffer(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except pa.ArrowException:
        return None
    columns = [column.combine_chunks() for column in table.columns]
    return columns if table.num_rows == num_lines and all(map(_is_exact, columns)) else None


def _is_exact(column: pa.Array) -> bool:
    """Among fractions, a long whole number would lose digits."""
    return not pa.types.is_floating(column.type) or (pc.max(pc.abs(column)).as_py() or 0) < _EXACT_IN_FLOAT
