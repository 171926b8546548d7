"""An Excel sheet, in which every cell keeps its value."""

import re
from datetime import date, datetime, time
from decimal import Decimal
from typing import IO, Any

from trainkit.data.writing.spool import Spool
from trainkit.errors import InputError

_EXACT_IN_SHEET = 15  # a sheet shows, and saves again, so many digits
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_XLSX_ROWS, _XLSX_COLUMNS, _XLSX_CELL = 1_048_575, 16_384, 32_767


def write_xlsx(file: IO[bytes], spool: Spool) -> None:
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
