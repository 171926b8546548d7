"""Columns of plain text, and the cells that the tables of `sweep` and `compare` share."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.cells import cell_len

from trainkit.formatting import number_text

_WIDEST = 40


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """A cell may be a label from a data file, so control characters are shown and not sent to the terminal."""
    cells = [[cell if cell.isprintable() else repr(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = [cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        print("  ".join(padded).rstrip())


def score_cell(score: Mapping[str, Any] | None) -> str:
    if not score:
        return "-"
    return number_text(score["mean"]) + ("" if score["std"] is None else f" +- {number_text(score['std'])}")


def status_cell(statuses: Iterable[str]) -> str:
    counts = Counter(statuses)
    return ", ".join(f"{count} {status}" if len(counts) > 1 else status for status, count in counts.items())


def setting_cells(values: Sequence[Any], absent: str) -> list[str]:
    """One column. Absolute paths lose the folder that they share, and long values their middle."""
    paths = [value for value in values if isinstance(value, str) and value.startswith("/")]
    shared = os.path.commonpath([Path(path).parent for path in paths] or [Path("/")]) + "/"
    texts = [
        absent if value is None else value.removeprefix(shared) if value in paths else _text(value) for value in values
    ]
    half = _WIDEST // 2
    cut = [text if len(text) <= _WIDEST else f"{text[: half - 3]}...{text[-half:]}" for text in texts]
    return cut if len(set(cut)) == len(set(texts)) else texts


def _text(value: Any) -> str:
    from trainkit.config.syntax import dump_inline

    return str(value) if type(value) in (str, float) else dump_inline(value)
