"""Excel workbooks."""

import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from trainkit.data.readers.extras import opened_with
from trainkit.data.readers.header import (
    HEAD_ROWS,
    Row,
    Wanted,
    column_names,
    find_header,
    header_names,
    num_filled,
    num_missing,
    to_records,
)
from trainkit.data.readers.options import TableOptions
from trainkit.data.readers.records import Dropped, Record
from trainkit.errors import InputError, listed, suggest


def read_xlsx(path: Path, wanted: Wanted, options: TableOptions, dropped: Dropped) -> Iterator[Record]:
    """A formula gives the value that was saved with it."""
    with opened_with("openpyxl", "xlsx", path) as file:
        from openpyxl import load_workbook

        with warnings.catch_warnings(action="ignore"):  # about styles, which play no part here
            book = load_workbook(file, read_only=True, data_only=True)
        sheet = _pick_sheet(path, book.worksheets, wanted, options)
        head, rows = _head(sheet), _rows(sheet)
        if not head:
            return
        if options.columns:
            names = column_names(options.columns, wanted, "data.columns")
        else:
            for line, _ in islice(rows, find_header(head, wanted)):
                dropped.add(line, "above the table")
            names = header_names(path, next(rows), wanted)
        padded = ((line, [*cells, *[None] * (len(names) - len(cells))]) for line, cells in rows)
        yield from to_records(path, names, padded, dropped)


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs record too small a size, and rows would be lost
    return (row for row in enumerate(sheet.iter_rows(values_only=True), 1) if num_filled(row[1]))


def _head(sheet: Any) -> list[Row]:
    return list(islice(_rows(sheet), HEAD_ROWS))


def _pick_sheet(path: Path, sheets: list[Any], wanted: Wanted, options: TableOptions) -> Any:
    if options.sheet is not None:
        by_title = {sheet.title: sheet for sheet in sheets}
        if options.sheet not in by_title:
            fix = suggest(options.sheet, by_title)
            raise InputError(f"{path} has no sheet {options.sheet!r}; {fix}", "data.sheet")
        return by_title[options.sheet]
    filled = [sheet for sheet in sheets if sheet.sheet_state == "visible" and _head(sheet)]
    fitting = [
        sheet for sheet in filled if options.columns or any(not num_missing(cells, wanted) for _, cells in _head(sheet))
    ]
    if len(fitting) > 1:
        titles = listed(sheet.title for sheet in fitting)
        raise InputError(f"{path} has a table on several sheets; set data.sheet to one of {titles}")
    return (fitting or filled or sheets)[0]
