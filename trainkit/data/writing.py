"""Writes rows in the format of a file's suffix, in constant memory."""

import csv
import gzip
import io
import itertools
import math
import pickle
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import IO, Any

from trainkit.data.readers.records import NanoTime
from trainkit.errors import InputError, listed, missing_extra
from trainkit.files.writing import replacing, to_json

Row = Mapping[str, Any]
TableWriter = Callable[[IO[bytes], "_Spool"], None]

_ROWS_AT_ONCE = 4096
_EXACT_IN_FLOAT, _EXACT_IN_SHEET = 2**53, 15  # a sheet shows, and saves again, so many digits
_KEPT = int | NanoTime | Decimal | date | time | timedelta | bytes
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_HIDDEN_FORMULA = re.compile(r"[;,\t]\s*[=+\-@]")
_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+|%)?")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_XLSX_ROWS, _XLSX_COLUMNS, _XLSX_CELL = 1_048_575, 16_384, 32_767


def json_line(row: Row) -> bytes:
    return f"{to_json(dict(row))}\n".encode(errors="backslashreplace")  # a lone surrogate becomes a JSON escape


@dataclass(frozen=True)
class Columns:
    """Many rows, which are written faster than one by one. A column is an Arrow array or a list."""

    columns: dict[str, Any]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def rows(self) -> Iterator[dict[str, Any]]:
        rows = zip(*map(_listed, self.columns.values()), strict=True)
        return (dict(zip(self.columns, cells, strict=True)) for cells in rows)


def write_json_lines(file: IO[bytes], rows: Iterable[Row | Columns]) -> int:
    count = 0
    for part in rows:
        if isinstance(part, Columns):
            from trainkit.data.column_texts import json_lines

            file.write(json_lines(part.columns))
            count += len(part)
        else:
            file.write(json_line(part))
            count += 1
    return count


def writer_for(path: Path) -> Callable[[Iterable[Row | Columns]], int]:
    """Checks the name at once. The function returns the number of rows; the file is whole or unchanged."""
    is_packed = path.suffix.lower() == ".gz"
    suffix = Path(path.stem if is_packed else path).suffix.lower()
    if suffix not in _FORMATS or (is_packed and suffix in (".xlsx", ".parquet")):
        raise InputError(f"{path}: the suffix picks the format; use {listed(_FORMATS)}, or .gz after a text format")
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"cannot write {path}: " + ("it is a folder" if path.is_dir() else "its folder is missing"))

    def write(rows: Iterable[Row | Columns]) -> int:
        with (
            replacing(path) as raw,
            gzip.GzipFile(path.stem, "wb", fileobj=raw) if is_packed else nullcontext(raw) as file,
        ):
            return _write(file, rows, _FORMATS[suffix])

    return write


@dataclass
class _Spool:
    """Holds the rows in a temporary file, since a later row of JSON Lines may bring a new column."""

    file: IO[bytes]
    names: dict[str, None] = field(default_factory=dict)
    num_chunks: int = 0

    def add(self, columns: dict[str, Any]) -> int:
        """Lists, or arrays of texts. Gives the number of rows."""
        self.names |= dict.fromkeys(columns)
        self.num_chunks += 1
        pickle.dump((size := len(Columns(columns)), columns), self.file)
        return size

    def chunks(self) -> Iterator[list[Any]]:
        """The columns of each."""
        self.file.seek(0)
        for _ in range(self.num_chunks):
            size, columns = pickle.load(self.file)
            yield [columns[name] if name in columns else [None] * size for name in self.names]

    def with_header(self) -> Iterator[Sequence[Any]]:
        yield list(self.names)
        for columns in self.chunks():
            yield from zip(*map(_listed, columns), strict=True)


def _write(file: Any, rows: Iterable[Row | Columns], as_table: TableWriter | None) -> int:
    if as_table is None:
        return write_json_lines(file, rows)
    with tempfile.TemporaryFile() as held:
        spool = _Spool(held)
        count = sum(map(spool.add, _flat_chunks(rows)))
        try:
            as_table(file, spool)
        except ImportError as error:
            raise missing_extra("this format", "xlsx", str(error.name)) from None
    return count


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


def _flat_chunks(rows: Iterable[Any]) -> Iterator[dict[str, Any]]:
    for are_columns, parts in itertools.groupby(rows, lambda part: isinstance(part, Columns)):
        if are_columns:
            yield from (_flat_columns(part.columns) for part in parts)
        while chunk := list(itertools.islice(parts, _ROWS_AT_ONCE)):
            yield _transposed(list(map(_flat, chunk)))


def _flat_columns(columns: Mapping[str, Any]) -> dict[str, Any]:
    from trainkit.data.column_texts import is_text

    flat: dict[str, Any] = {}
    for name, column in columns.items():
        if is_text(column):
            flat[name] = column
        elif isinstance((cells := _listed(column))[0], dict):
            flat |= _transposed([_flat({name: cell}) for cell in cells])
        else:
            flat[name] = [cell if type(cell) is str else _cell(cell) for cell in cells]
    return flat


def _transposed(rows: list[dict[str, Any]]) -> dict[str, list[Any]]:
    return {name: [row.get(name) for row in rows] for name in dict.fromkeys(itertools.chain.from_iterable(rows))}


def _listed(column: Any) -> list[Any]:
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


def _delimited(delimiter: str, file: IO[bytes], spool: _Spool) -> None:
    text = io.StringIO(newline="")
    # Where the list separator is a semicolon, a spreadsheet starts a new cell after one that is not quoted.
    plain, quoted = (csv.writer(text, delimiter=delimiter, quoting=q) for q in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL))

    def line_of(columns: Sequence[Any], row: int) -> str:
        cells = [column[row] if isinstance(column, list) else column[row].as_py() for column in columns]
        hides_formula = any(isinstance(cell, str) and _HIDDEN_FORMULA.search(cell) for cell in cells)
        text.truncate(text.seek(0))
        (quoted if hides_formula else plain).writerow(map(_inert, cells))
        return text.getvalue()

    file.write(line_of([[name] for name in spool.names], 0).encode(errors="backslashreplace"))
    for columns in spool.chunks():
        if all(isinstance(column, list) for column in columns):
            lines = (line_of(columns, row) for row in range(len(columns[0])))
            file.write("".join(lines).encode(errors="backslashreplace"))
        else:
            from trainkit.data.column_texts import delimited_lines

            file.write(delimited_lines(columns, delimiter, partial(line_of, columns)))


def _inert(cell: Any) -> Any:
    """A spreadsheet takes a cell that starts with an apostrophe as text."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def _parquet(file: IO[bytes], spool: _Spool) -> None:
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


def _xlsx(file: IO[bytes], spool: _Spool) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("predictions")

    def cell_for(value: Any) -> Any:
        if _fits_in_sheet(value):
            return value
        cell = WriteOnlyCell(sheet, _NOT_IN_XML.sub("\ufffd", str(value)))
        cell.data_type = "s"  # or a text that starts with = is stored as a formula
        return cell

    for number, row in enumerate(spool.with_header()):
        if number > _XLSX_ROWS or len(row) > _XLSX_COLUMNS or any(len(str(cell)) > _XLSX_CELL for cell in row):
            sheet.close()
            raise InputError(
                f"row {number:,} is past what a sheet holds ({_XLSX_ROWS:,} rows, {_XLSX_COLUMNS:,} columns,"
                f" {_XLSX_CELL:,} characters a cell); write .csv or .parquet"
            )
        sheet.append(list(map(cell_for, row)))
    book.save(file)


def _fits_in_sheet(value: Any) -> bool:
    """As what it is. A long id, a zone or a microsecond survives only in a text."""
    if isinstance(value, int | Decimal):
        return len(Decimal(value).as_tuple().digits) <= _EXACT_IN_SHEET
    if isinstance(value, datetime | time) and (value.tzinfo or value.microsecond % 1000):
        return False
    return value.year > 1900 if isinstance(value, date) else not isinstance(value, str | bytes)


_FORMATS: dict[str, TableWriter | None] = {
    ".jsonl": None,
    ".ndjson": None,
    ".csv": partial(_delimited, ","),
    ".tsv": partial(_delimited, "\t"),
    ".parquet": _parquet,
    ".xlsx": _xlsx,
}
