"""Writes rows in the format of a file's suffix, in constant memory."""

import csv
import gzip
import io
import itertools
import json
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import IO, Any

from trainkit.errors import InputError, listed, missing_extra
from trainkit.files.writing import replacing, to_json

Row = Mapping[str, Any]
Columns = dict[str, set[type]]
TableWriter = Callable[[IO[bytes], Columns, Iterator[list[Any]]], None]

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+|%)?")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_XLSX_ROWS, _XLSX_COLUMNS, _XLSX_CELL = 1_048_575, 16_384, 32_767


def json_line(row: Row) -> bytes:
    return f"{to_json(dict(row))}\n".encode(errors="backslashreplace")  # a lone surrogate becomes a JSON escape


def writer_for(path: Path) -> Callable[[Iterable[Row]], int]:
    """Checks the name at once. The function returns the number of rows; the file is whole or unchanged."""
    is_packed = path.suffix.lower() == ".gz"
    suffix = Path(path.stem if is_packed else path).suffix.lower()
    if suffix not in _FORMATS or (is_packed and suffix in (".xlsx", ".parquet")):
        raise InputError(f"{path}: the suffix picks the format; use {listed(_FORMATS)}, or .gz after a text format")
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"cannot write {path}: " + ("it is a folder" if path.is_dir() else "its folder is missing"))

    def write(rows: Iterable[Row]) -> int:
        with (
            replacing(path) as raw,
            gzip.GzipFile(path.stem, "wb", fileobj=raw) if is_packed else nullcontext(raw) as file,
        ):
            return _write(file, rows, _FORMATS[suffix])

    return write


def _write(file: Any, rows: Iterable[Row], as_table: TableWriter | None) -> int:
    if as_table is None:
        return sum(bool(file.write(json_line(row))) for row in rows)
    columns: Columns = {}
    with tempfile.TemporaryFile() as spool:  # a later row of JSON Lines may bring a new column
        count = 0
        for row in rows:
            line, count = json_line(_flat(row)), count + 1
            spool.write(line)
            for name, value in json.loads(line).items():
                columns.setdefault(name, set()).update([] if value is None else [type(value)])
        spool.seek(0)
        try:
            as_table(file, columns, ([row.get(name) for name in columns] for row in map(json.loads, spool)))
        except ImportError as error:
            raise missing_extra("this format", "xlsx", str(error.name)) from None
    return count


def _flat(row: Row) -> dict[str, Any]:
    """A column for each probability. Other lists and dicts become JSON text."""
    cells = dict(row)
    if isinstance(cells.get("probabilities"), dict):
        cells |= {f"probability_{label}": value for label, value in cells.pop("probabilities").items()}
    return {name: to_json(value) if isinstance(value, list | tuple | dict) else value for name, value in cells.items()}


def _delimited(delimiter: str, file: IO[bytes], columns: Columns, rows: Iterator[list[Any]]) -> None:
    text = io.TextIOWrapper(file, "utf-8", errors="backslashreplace", newline="")
    # Where the list separator is a semicolon, a spreadsheet starts a new cell after one that is not quoted.
    plain, quoted = (csv.writer(text, delimiter=delimiter, quoting=q) for q in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL))
    for row in itertools.chain([list(columns)], rows):
        hides_formula = any(isinstance(cell, str) and re.search(r"[;,\t]\s*[=+\-@]", cell) for cell in row)
        (quoted if hides_formula else plain).writerow(map(_inert, row))
    text.detach()


def _inert(cell: Any) -> Any:
    """A spreadsheet takes a cell that starts with an apostrophe as text."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def _parquet(file: IO[bytes], columns: Columns, rows: Iterator[list[Any]]) -> None:
    import pyarrow
    import pyarrow.parquet

    def type_of(kinds: set[type]) -> str:
        fitting: dict[str, set[type]] = {"int64": {int}, "double": {int, float}, "bool": {bool}}
        return next((name for name, held in fitting.items() if kinds and kinds <= held), "string")

    types = [type_of(kinds) for kinds in columns.values()]
    schema = pyarrow.schema(zip(columns, map(pyarrow.type_for_alias, types), strict=True))
    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        while chunk := list(itertools.islice(rows, 10_000)):
            arrays = [
                [str(cell) if kind == "string" and cell is not None else cell for cell in cells]
                for kind, cells in zip(types, zip(*chunk, strict=True), strict=True)
            ]
            writer.write_table(pyarrow.table(arrays, schema=schema))


def _xlsx(file: IO[bytes], columns: Columns, rows: Iterator[list[Any]]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("predictions")

    def cell_for(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        cell = WriteOnlyCell(sheet, _NOT_IN_XML.sub("\ufffd", value))
        cell.data_type = "s"  # or a text that starts with = is stored as a formula
        return cell

    for number, row in enumerate(itertools.chain([list(columns)], rows)):
        if number > _XLSX_ROWS or len(row) > _XLSX_COLUMNS or any(len(str(cell)) > _XLSX_CELL for cell in row):
            sheet.close()
            raise InputError(
                f"row {number:,} is past what a sheet holds ({_XLSX_ROWS:,} rows, {_XLSX_COLUMNS:,} columns,"
                f" {_XLSX_CELL:,} characters a cell); write .csv or .parquet"
            )
        sheet.append(list(map(cell_for, row)))
    book.save(file)


_FORMATS: dict[str, TableWriter | None] = {
    ".jsonl": None,
    ".ndjson": None,
    ".csv": partial(_delimited, ","),
    ".tsv": partial(_delimited, "\t"),
    ".parquet": _parquet,
    ".xlsx": _xlsx,
}
