"""Parquet, with a type for each column."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import IO, Any

from trainkit.data.readers.records import NanoTime
from trainkit.data.writing.spool import Spool

_EXACT_IN_FLOAT = 2**53


def write_parquet(file: IO[bytes], spool: Spool) -> None:
    """A column gets the first type that holds all its cells exactly, or else it is text."""
    import pyarrow
    import pyarrow.parquet

    fitting: dict[str, list[Any]] = {}
    for chunk in spool.chunks():
        for name, cells in zip(spool.names, chunk, strict=True):
            if not isinstance(cells, list):
                fitting[name] = []
            elif filled := [cell for cell in cells if cell is not None]:
                types = _types_for(filled)
                fitting[name] = [kind for kind in fitting.get(name, types) if kind in types]
    schema = pyarrow.schema((name, [*fitting.get(name, ()), pyarrow.string()][0]) for name in spool.names)

    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        for chunk in spool.chunks():
            arrays = [_stored(cells, kind == pyarrow.string()) for kind, cells in zip(schema.types, chunk, strict=True)]
            writer.write_table(pyarrow.table(arrays, schema=schema))


def _stored(cells: Any, as_text: bool) -> Any:
    if not isinstance(cells, list):
        return cells
    if as_text:
        return [cell if cell is None else str(cell).encode(errors="backslashreplace") for cell in cells]
    return [cell.nanoseconds if isinstance(cell, NanoTime) else cell for cell in cells]


def _types_for(cells: list[Any]) -> list[Any]:
    import pyarrow as pa

    kinds = set(map(type, cells))
    if kinds <= {int, float}:
        wholes = [cell for cell in cells if type(cell) is int] or [0]
        ranges = {pa.int64(): (-(2**63), 2**63), pa.uint64(): (0, 2**64)} if kinds == {int} else {}
        ranges[pa.float64()] = -_EXACT_IN_FLOAT, _EXACT_IN_FLOAT
        return [kind for kind, (low, high) in ranges.items() if low <= min(wholes) and max(wholes) < high]
    if kinds <= {datetime, NanoTime}:
        moments = {cell.tzinfo: cell for cell in cells if isinstance(cell, datetime)}.values()
        zones = {pa.scalar(one).type.tz for one in moments} | {cell.zone for cell in cells if type(cell) is NanoTime}
        units = ["ns"] if NanoTime in kinds else ["us", "ns"]
        return [pa.timestamp(unit, *zones) for unit in units] if len(zones) == 1 else []
    if kinds == {Decimal}:
        scale = max(-min(cell.as_tuple().exponent for cell in cells), 0)
        return [pa.decimal128(38, scale)] if max(cell.adjusted() for cell in cells) + scale < 38 else []
    plain = {
        bool: pa.bool_(),
        date: pa.date32(),
        time: pa.time64("us"),
        timedelta: pa.duration("us"),
        bytes: pa.binary(),
    }
    return [kind for one, kind in plain.items() if kinds == {one}]
