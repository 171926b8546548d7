"""Writes rows in the format of a file's suffix, in constant memory."""

import gzip
import tempfile
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import IO, Any

from trainkit.data.writing.delimited import write_delimited
from trainkit.data.writing.parquet import write_parquet
from trainkit.data.writing.rows import Columns, Row, flat_chunks
from trainkit.data.writing.spool import Spool
from trainkit.data.writing.xlsx import write_xlsx
from trainkit.errors import InputError, listed, missing_extra
from trainkit.files.writing import replacing, to_json

TableWriter = Callable[[IO[bytes], Spool], None]

_FORMATS: dict[str, TableWriter | None] = {
    ".jsonl": None,
    ".ndjson": None,
    ".csv": partial(write_delimited, ","),
    ".tsv": partial(write_delimited, "\t"),
    ".parquet": write_parquet,
    ".xlsx": write_xlsx,
}


def json_line(row: Row) -> bytes:
    return f"{to_json(dict(row))}\n".encode(errors="backslashreplace")  # a lone surrogate becomes a JSON escape


def write_json_lines(file: IO[bytes], rows: Iterable[Row | Columns]) -> int:
    count = 0
    for part in rows:
        if isinstance(part, Columns):
            from trainkit.data.writing.column_texts import json_lines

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


def _write(file: Any, rows: Iterable[Row | Columns], as_table: TableWriter | None) -> int:
    if as_table is None:
        return write_json_lines(file, rows)
    with tempfile.TemporaryFile() as held:
        spool = Spool(held)
        count = sum(map(spool.add, flat_chunks(rows)))
        try:
            as_table(file, spool)
        except ImportError as error:
            raise missing_extra("this format", "xlsx", str(error.name)) from None
    return count
