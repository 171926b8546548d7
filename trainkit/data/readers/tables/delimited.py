"""CSV, TSV and their kin."""

import csv
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from trainkit.data.readers.limits import MAX_COLUMNS, MAX_LINE_LENGTH
from trainkit.data.readers.records import Dropped
from trainkit.data.readers.tables import batch
from trainkit.data.readers.tables.blanks import with_blanks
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
from trainkit.data.readers.text import Line, TextFile
from trainkit.errors import InputError, counted

_SEP_LINE = re.compile(r'"?sep=(?P<delimiter>[^"])"?[,;\t ]*', re.IGNORECASE)
_QUOTED = re.compile(r'"(?:[^"]++|"")*+"')
_LENGTH_A_COLUMN, _MOST_AT_ONCE = 2**14, 2**26  # a wide table is read in larger parts


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quoting: bool | None  # None: a line is a row, whatever quotes it has

    def rows(self, path: Path, lines: Iterable[Line]) -> Iterator[Row]:
        """The rows that are not empty."""
        return (row for row in self.all_rows(path, lines) if any(map(str.strip, row[1])))

    def all_rows(self, path: Path, lines: Iterable[Line]) -> Iterator[Row]:
        """A line with nothing but spaces has no cells."""
        if self.delimiter == " ":
            lines = ((number, line.strip(" ")) for number, line in lines)
        return self._quoted_rows(path, lines) if self.quoting else map(self._plain_row, lines)

    def _plain_row(self, line: Line) -> Row:
        cells = line[1].split(self.delimiter) if line[1].strip(" ") else []
        if self.delimiter == " ":
            cells = list(filter(None, cells))
        return line[0], list(map(_unescaped, cells)) if self.quoting is None and '""' in line[1] else cells

    def _quoted_rows(self, path: Path, lines: Iterable[Line]) -> Iterator[Row]:
        numbers: list[int] = []  # of the row being read

        def loader() -> Iterator[str]:
            for number, line in lines:
                numbers.append(number)
                is_blank = len(numbers) == 1 and not line.strip(" ")
                yield "\n" if is_blank else line + "\n"

        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))
        try:
            for cells in csv.reader(loader(), delimiter=self.delimiter, skipinitialspace=True, strict=True):
                yield numbers[0], cells
                numbers.clear()
        except csv.Error:
            raise InputError(
                f"{path}:{numbers[0]}: a cell opens with a quote that is not closed at the cell's end;"
                ' close it and write a quote inside as "", or set data.quoting: false'
            ) from None


def _unescaped(cell: str) -> str:
    """Spreadsheets and pandas enclose a cell that has a quote, and double that quote. Prose never does."""
    return cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) and '""' in cell[1:-1] else cell


@dataclass(frozen=True)
class Layout:
    """What the top of a file looks like in one dialect."""

    dialect: Dialect
    head: list[Row]
    start: int  # the place in `head` of the header or, without one, of the first row of data
    width: int
    num_missing: int
    names: list[str] | None = None  # of a table without a header

    @property
    def agreement(self) -> float:
        """The share of rows that are as wide as the table."""
        widths = [len(cells) for _, cells in self.head[self.start :]]
        return widths.count(self.width) / len(widths)

    @property
    def usual_width(self) -> int:
        """Of the rows of data."""
        return Counter(len(cells) for _, cells in self.head[self.start + 1 :] or self.head).most_common(1)[0][0]

    @property
    def fit(self) -> tuple[int, bool, bool, float, int]:
        return -self.num_missing, not self.names, self.width > 1, self.agreement, self.width


def find_layout(path: Path, top: list[Line], wanted: Wanted, options: TableOptions) -> Layout | None:
    """The dialect under which the wanted columns appear, and most rows are as wide as the header."""
    delimiters = options.delimiter or ("\t,;|" if options.format == "tsv" else ",;\t|")
    if top and (declared := _SEP_LINE.fullmatch(top[0][1])):
        delimiters, top = options.delimiter or declared["delimiter"], top[1:]
    layouts = []
    for delimiter in delimiters:
        quoting = options.quoting if options.quoting is not None or delimiter == "\t" else True
        layout = _layout(path, top, Dialect(delimiter, quoting), wanted, options)
        if quoting is None:  # an export that quotes even its header quotes by the rules
            quoted = _layout(path, top, Dialect(delimiter, True), wanted, options)
            if quoted and not options.columns and dict(top)[quoted.head[quoted.start][0]].startswith('"'):
                layout = quoted
        layouts.append(layout)
    return max(filter(None, layouts), key=lambda layout: layout.fit, default=None)


def _layout(path: Path, top: list[Line], dialect: Dialect, wanted: Wanted, options: TableOptions) -> Layout | None:
    head: list[Row] = []
    with suppress(InputError):  # `top` may end inside a cell; a true fault comes up again when all is read
        head.extend((line, cells[: MAX_COLUMNS + 1]) for line, cells in islice(dialect.rows(path, top), HEAD_ROWS))
    if not head:
        return None
    if options.columns:
        usual = Counter(len(cells) for _, cells in head).most_common(1)[0][0]
        fewest = min(len(options.columns), usual if options.is_for_prediction else 2, 2)
        start = next((place for place, (_, cells) in enumerate(head) if len(cells) >= fewest), 0)
        if names := names_by_place(head[start][1], usual, wanted, options):
            return Layout(dialect, head, start, len(names), 0, names)
    else:
        start = find_header(head, wanted)
    return Layout(dialect, head, start, len(head[start][1]), num_missing(head[start][1], wanted))


def read_delimited(file: TextFile, wanted: Wanted, options: TableOptions, dropped: Dropped) -> Iterator[batch.Batch]:
    """Arrow reads the parts that are regular. The others, and a short file, are read row by row."""
    path, layout = file.path, find_layout(file.path, file.top, wanted, options)
    if layout is None:
        return
    names, dialect, keeps_all = (
        _read_header(file, layout, wanted, options, dropped),
        layout.dialect,
        options.is_for_prediction,
    )

    def by_row(end: float) -> Iterator[batch.Batch]:
        rows = _up_to(end, file, dialect.all_rows(path, file.lines()))
        if keeps_all:
            rows = with_blanks(rows, len(names) == 1, dropped)
            rows = ((line, cells if any(map(str.strip, cells)) else [""] * len(names)) for line, cells in rows)
        else:
            rows = (row for row in rows if any(map(str.strip, row[1])))
        return batch.batched(
            path, to_records(path, names, _of_one_width(path, rows, layout, names), dropped, keeps_all)
        )

    # In a single column to predict on, what a blank line is depends on the lines after it.
    if dialect.delimiter == " " or not dialect.delimiter.isascii() or (keeps_all and len(names) == 1):
        yield from by_row(math.inf)
    length = max(batch.LEAST_FOR_ARROW, min(_LENGTH_A_COLUMN * len(names), _MOST_AT_ONCE))
    while len(text := file.peek(length)) >= batch.LEAST_FOR_ARROW:
        from trainkit.data.readers.tables.arrow.delimited import DelimitedParser

        parser = DelimitedParser(path, dialect.delimiter, dialect.quoting, names, layout.usual_width, keeps_all)
        text = _whole_rows(text) if dialect.quoting else text
        num_lines = text.count("\n")
        if (found := parser.batch(text, file.line, num_lines)) is None:
            yield from by_row(file.line + num_lines)
        else:
            file.skip(len(text), num_lines)
            yield found
    yield from by_row(math.inf)


def _read_header(file: TextFile, layout: Layout, wanted: Wanted, options: TableOptions, dropped: Dropped) -> list[str]:
    """The columns' names. The file is left at the first row of data."""
    for line, _ in layout.head[: layout.start]:
        dropped.add(line, "above the table")
    first_line, cells = header = layout.head[layout.start]
    if not layout.names:
        first_line += 1 + sum(cell.count("\n") for cell in cells)
    elif not layout.start:  # without a header, the table may open with empty rows
        first_line = 2 if _SEP_LINE.fullmatch(file.top[0][1]) else 1
    for _ in islice(file.lines(), first_line - 1):
        pass
    if layout.names:
        return placed_names(file.path, layout.names, wanted, options)
    return header_names(file.path, header, wanted)


def _whole_rows(text: str) -> str:
    """Without the last lines if they seem to open a quoted cell that goes on."""
    end, is_open = len(text), text.count('"') % 2 if '"' in text else 0
    while is_open and end:
        start = text.rfind("\n", 0, text.rindex('"', 0, end)) + 1
        end, is_open = start, (is_open + text.count('"', start, end)) % 2
    return text[:end] if 2 * end > len(text) else text


def _up_to(end: float, file: TextFile, rows: Iterator[Row]) -> Iterator[Row]:
    """Those that start before this line."""
    for row in rows:
        yield row
        if file.line >= end:
            return


def _of_one_width(path: Path, rows: Iterator[Row], layout: Layout, names: list[str]) -> Iterator[Row]:
    """A row of another width has its cells in the wrong columns, unless a delimiter just ends the line."""
    usual, tabs = layout.usual_width, layout.dialect.delimiter == "\t"
    num_named = max((place + 1 for place, name in enumerate(names) if name), default=0)
    for line, cells in rows:
        ends_blank = len(cells) >= num_named and not num_filled(cells[num_named:])
        if len(cells) == len(names) or (ends_blank and (tabs or len(cells) in (usual, num_named))):
            yield line, cells
            continue
        if not layout.dialect.quoting and any(cell.startswith('"') for cell in cells):
            fix = "if quotes enclose cells with tabs or line breaks, set data.quoting: true"
        elif len(cells) < len(names):
            fix = "complete the row or remove it"
        else:
            fix = "remove the delimiter from the cell that has one, or quote that cell"
        raise InputError(
            f"{path}:{line}: {counted(len(cells), 'cell')} where the table has"
            f" {counted(len(names), 'column')}, split at {layout.dialect.delimiter!r}; {fix}"
        )
