"""Empty rows in a file to predict on, whose results have to line up with its rows."""

from collections.abc import Iterable, Iterator

from trainkit.data.readers.records import Dropped
from trainkit.data.readers.tables.header import Row
from trainkit.data.readers.text import Line

_REASON = "left blank"


def with_blanks(rows: Iterable[Row], are_rows: bool, dropped: Dropped) -> Iterator[Row]:
    """A blank line has no cells. It is kept if such lines `are_rows` and another row follows, and else counted."""
    blanks = range(0)
    for line, cells in rows:
        if cells:
            yield from ((blank, []) for blank in blanks)
            yield line, cells
            blanks = range(0)
        elif are_rows:
            blanks = range(blanks.start if blanks else line, line + 1)
        else:
            dropped.add(line, _REASON)
    for blank in blanks:
        dropped.add(blank, _REASON)


def lines_with_blanks(lines: Iterable[Line], are_rows: bool, dropped: Dropped) -> Iterator[Line]:
    rows = ((number, [line] if line.strip() else []) for number, line in lines)
    return ((number, "".join(cells)) for number, cells in with_blanks(rows, are_rows, dropped))
