"""Excel workbooks."""

import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from trainkit.data.readers.records import Dropped, Record
from trainkit.data.readers.tables.blanks import with_blanks
from trainkit.data.readers.tables.extras import opened_with
from trainkit.data.readers.tables.header import (
    HEAD_ROWS,
    Row,
    Wanted,
    find_header,
    header_names,
    names_by_place,
    num_filled,
    num_missing,
    placed_names,
    to_records,
)
from trainkit.data.readers.tables.options import TableOptions
from trainkit.errors import InputError, listed, suggest


def read_xlsx(path: Path, wanted: Wanted, options: TableOptions, dropped: Dropped) -> Iterator[Record]:
    """A formula gives the value that was saved with it."""
    with opened_with("openpyxl", "xlsx", path) as file:
        from openpyxl import load_workbook

        with warnings.catch_warnings(action="ignore"):  # about styles, which play no part here
            book = load_workbook(file, read_only=True, data_only=True)
        sheet = _pick_sheet(path, book.worksheets, wanted, options)
        if not (head := _head(sheet)):
            return
        if names := names_by_place(head[0][1], max(len(cells) for _, cells in head), wanted, options):
            names, header_line = placed_names(path, names, wanted, options), 0
        else:
            start = 0 if options.columns else find_header(head, wanted)
            for line, _ in head[:start]:
                dropped.add(line, "above the table")
            names, header_line = header_names(path, head[start], wanted), head[start][0]
        rows = islice(_rows(sheet), header_line, None)
        kept = with_blanks(rows, True, dropped) if options.is_for_prediction else (row for row in rows if row[1])
        padded = ((line, [*cells, *[None] * (len(names) - len(cells))]) for line, cells in kept)
        yield from to_records(path, names, padded, dropped, options.is_for_prediction)


def _rows(sheet: Any) -> Iterator[Row]:
    """An empty one has no cells."""
    sheet.reset_dimensions()  # some programs record too small a size, and rows would be lost
    rows = enumerate(sheet.iter_rows(values_only=True), 1)
    return ((line, cells if num_filled(cells) else ()) for line, cells in rows)


def _head(sheet: Any) -> list[Row]:
    return list(islice((row for row in _rows(sheet) if row[1]), HEAD_ROWS))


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
