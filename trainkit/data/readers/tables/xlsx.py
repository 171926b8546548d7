"""Excel workbooks."""

import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any

from trainkit.data.readers.limits import WORKBOOK
from trainkit.data.readers.records import Dropped, Record
from trainkit.data.readers.tables.blanks import with_blanks
from trainkit.data.readers.tables.cell_marks import CellMarks
from trainkit.data.readers.tables.extras import opened_with
from trainkit.data.readers.tables.header import (
    HEAD_ROWS,
    Row,
    Wanted,
    find_header,
    header_names,
    names_by_place,
    num_missing,
    placed_names,
    to_records,
)
from trainkit.data.readers.tables.options import TableOptions
from trainkit.errors import InputError, counted, listed, suggest
from trainkit.notes import note


def read_xlsx(path: Path, wanted: Wanted, options: TableOptions, dropped: Dropped) -> Iterator[Record]:
    """A formula gives the value that was saved with it."""
    with opened_with("openpyxl", "xlsx", path) as file:
        from openpyxl import load_workbook

        with zipfile.ZipFile(file) as archive:
            WORKBOOK.check(path, sum(part.file_size for part in archive.infolist()))
        with warnings.catch_warnings(action="ignore"):  # about styles, which play no part here
            book = load_workbook(file, read_only=True, data_only=True)
        sheet = _pick_sheet(path, book.worksheets, wanted, options)
        if not (head := _head(path, sheet)):
            return
        if names := names_by_place(head[0][1], max(len(cells) for _, cells in head), wanted, options):
            names, header_line = placed_names(path, names, wanted, options), 0
        else:
            start = 0 if options.columns else find_header(head, wanted)
            for line, _ in head[:start]:
                dropped.add(line, "above the table")
            names, header_line = header_names(path, head[start], wanted), head[start][0]
        with sheet._get_source() as source:  # no public call gives a streamed sheet's XML
            marks = CellMarks.of(source)
        _note_formulas(path, marks)
        rows = _with_merged(path, islice(_rows(path, sheet), header_line, None), marks.merged, header_line, options)
        kept = with_blanks(rows, True, dropped) if options.is_for_prediction else (row for row in rows if row[1])
        padded = ((line, [*cells, *[None] * (len(names) - len(cells))]) for line, cells in kept)
        yield from to_records(path, names, padded, dropped, options.is_for_prediction)


def _rows(path: Path, sheet: Any) -> Iterator[Row]:
    """An empty one has no cells."""
    sheet.reset_dimensions()  # some programs record too small a size, and rows would be lost
    size = 0
    for line, row in enumerate(sheet.iter_rows(), 1):
        size += len(row) + 8  # the file does not hold the empty cells and rows between far ones
        WORKBOOK.check(path, size)
        cells = [_date(cell) if isinstance(cell.value, datetime) else cell.value for cell in row]
        yield line, cells if any(cell is not None and str(cell).strip() for cell in cells) else ()


def _date(cell: Any) -> Any:
    """A sheet stores a day as its midnight."""
    return cell.value.date() if cell.value.time() == time() and "h" not in cell.number_format.lower() else cell.value


def _with_merged(
    path: Path, rows: Iterator[Row], ranges: list[str], above: int, options: TableOptions
) -> Iterator[Row]:
    """A merged cell's value goes into each of its rows, in its first column. The data starts below line `above`."""
    from openpyxl.utils import range_boundaries

    last_lines: dict[int, dict[int, int]] = {}  # by first line and column
    tall, wide = [], []
    for name in sorted(ranges, key=lambda name: range_boundaries(name)[1::-1]):
        left, top, right, bottom = (side or 1 for side in range_boundaries(name))
        if top > above:
            last_lines.setdefault(top, {})[left - 1] = bottom
            tall += [name] * (bottom > top)
            wide += [name] * (right > left)
    fills = options.rules.merged_cells_are_filled
    if tall:
        outcome = "in each of their rows" if fills else "in their first row alone, as this run has always read it"
        note(f"{path}: merged cells ({listed(tall, 3)}) have their value {outcome}")
    if wide:
        note(f"{path}: cells merged across columns ({listed(wide, 3)}) have their value in the first column alone")
    held: dict[int, tuple[int, Any]] = {}  # by column, the last line and the value
    for line, cells in rows:
        held = {place: one for place, one in held.items() if one[0] >= line}
        if cells and held and fills:
            cells = [*cells, *[None] * (max(held) + 1 - len(cells))]
            cells = [held[place][1] if place in held else cell for place, cell in enumerate(cells)]
        held |= {place: (last, cells[place]) for place, last in last_lines.get(line, {}).items() if place < len(cells)}
        yield line, cells


def _note_formulas(path: Path, marks: CellMarks) -> None:
    """A library that writes a workbook computes nothing. It leaves out a formula's value, or saves 0."""
    fix = "open the workbook in a spreadsheet program, recalculate it and save it"
    if cells := marks.unsaved:
        note(
            f"{path}: no value was saved with {counted(len(cells), 'formula')} ({listed(cells, 3)}),"
            f" so each is read as missing; {fix}"
        )
    if len(cells := marks.zeros) > 1:
        note(f"{path}: all {len(cells):,} formulas ({listed(cells, 3)}) were saved as 0; if that is wrong, {fix}")


def _head(path: Path, sheet: Any) -> list[Row]:
    return list(islice((row for row in _rows(path, sheet) if row[1]), HEAD_ROWS))


def _pick_sheet(path: Path, sheets: list[Any], wanted: Wanted, options: TableOptions) -> Any:
    if options.sheet is not None:
        by_title = {sheet.title: sheet for sheet in sheets}
        if options.sheet not in by_title:
            fix = suggest(options.sheet, by_title)
            raise InputError(f"{path} has no sheet {options.sheet!r}; {fix}", "data.sheet")
        return by_title[options.sheet]
    filled = [sheet for sheet in sheets if sheet.sheet_state == "visible" and _head(path, sheet)]
    fitting = [
        sheet
        for sheet in filled
        if options.columns or any(not num_missing(cells, wanted) for _, cells in _head(path, sheet))
    ]
    if len(fitting) > 1:
        titles = listed(sheet.title for sheet in fitting)
        raise InputError(f"{path} has a table on several sheets; set data.sheet to one of {titles}")
    return (fitting or filled or sheets)[0]
