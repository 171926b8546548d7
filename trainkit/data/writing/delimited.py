"""CSV and TSV, in which no text becomes a formula."""

import csv
import io
import re
from collections.abc import Sequence
from functools import partial
from typing import IO, Any

from trainkit.data.writing.spool import Spool

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_HIDDEN_FORMULA = re.compile(r"[;,\t]\s*[=+\-@]")
_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+|%)?")


def write_delimited(delimiter: str, file: IO[bytes], spool: Spool) -> None:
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
            from trainkit.data.writing.column_texts import delimited_lines

            file.write(delimited_lines(columns, delimiter, partial(line_of, columns)))


def _inert(cell: Any) -> Any:
    """A spreadsheet takes a cell that starts with an apostrophe as text."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell
