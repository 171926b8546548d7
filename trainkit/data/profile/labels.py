"""What `trainkit init` makes of label columns whose cells hold more than one class or number."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from trainkit.data.columns.cells import is_number
from trainkit.data.columns.lookalikes import holds_tags, lists_among
from trainkit.data.labels.kinds import as_flag
from trainkit.data.readers.records import as_text
from trainkit.errors import shown

_SEPARATORS = "|;,"
_FEWEST_FLAGS = 3


def set_in(values: Sequence[Any]) -> tuple[str | None, str] | None:
    """For a column of sets, the separator if it needs one, and how it shows. Else None."""
    if any(isinstance(value, list) for value in values):
        return None, "its cells are lists"
    cells = [text for value in values if not isinstance(value, dict | bytes) and (text := as_text(value))]
    if cells and all(cell.startswith("[") and cell.endswith("]") for cell in cells):
        return None, f"its cells are lists, such as {shown(max(cells[:20], key=len))}"
    lists = [cell for cell in lists_among(dict.fromkeys(cells)) if not holds_tags(cell)]
    separator, count = Counter({mark: sum(mark in cell for cell in lists) for mark in _SEPARATORS}).most_common(1)[0]
    # 3,25 is a number, unless some cells list three and most hold just one.
    could_be_numbers = all(map(is_number, lists)) or (
        2 * sum(map(is_number, lists)) > len(lists) and 2 * sum(separator in cell for cell in cells) > len(cells)
    )
    if not count or could_be_numbers:
        return None
    return separator, f"cells hold several labels, such as {shown(next(cell for cell in lists if separator in cell))}"


def are_flags(columns: Sequence[Sequence[str]]) -> bool:
    """Whether they are one set. Two columns of 0 and 1 are as likely to be two questions."""
    return len(columns) >= _FEWEST_FLAGS and all(as_flag(cell) is not None for cells in columns for cell in cells)
