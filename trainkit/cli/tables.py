"""Columns of plain text."""

from collections.abc import Sequence

from rich.cells import cell_len


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """A cell may be a label from a data file, so control characters are shown and not sent to the terminal."""
    cells = [[cell if cell.isprintable() else repr(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print(
            "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)).rstrip()
        )
