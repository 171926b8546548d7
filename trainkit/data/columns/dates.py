"""Dates, as people and programs write them."""

import re
from datetime import UTC, datetime

from trainkit.data.columns.cells import Cell

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name[:length]: number for number, name in enumerate(_MONTHS, 1) for length in (3, 4, None)}
_TIME = r"(?:(?:t|,? )(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)? ?([ap]m)? ?(?:z|utc|[-+]\d\d:?(?:\d\d)?)?)?"
_DATE = re.compile(r"(\d{4}|\d\d?|[a-z]{3,9})(\.? |[-/.])(\d\d?|[a-z]{3,9})([.,]? |[-/.])(\d{4}|\d\d?)" + _TIME)


def as_date(cell: Cell, order: str) -> datetime | None:
    """The clock's time, in whatever zone. `order`, dmy or mdy, is for dates such as 01/02/2024; ymd refuses them."""
    parts = _DATE.fullmatch(" ".join(str(cell).lower().split()))
    if not parts:
        return None
    first, gap, second, _, third, hour, minute, seconds, half = parts.groups()
    if first.isalpha() or second.isalpha():
        order = "mdy" if first.isalpha() else "ymd" if len(first) == 4 else "dmy"
    elif " " in gap:
        return None
    elif len(first) == 4:
        order = "ymd"
    elif gap == "." and len(third) == 4:
        order = "dmy"
    elif order == "ymd" or not (len(third) == 4 or gap == "/"):  # 1.2.10 and 1-2-10 are versions and codes
        return None
    year, month, day = ((first, second, third)[order.index(part)] for part in "ymd")
    hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour or 0)
    try:
        full_year = int(year) if len(year) == 4 else 1969 + (int(year) - 69) % 100
        date = datetime(full_year, int(_MONTH_NUMBERS.get(month, month)), int(day), tzinfo=UTC)
        return date.replace(hour=hours, minute=int(minute or 0), second=int(seconds or 0)) if len(year) > 1 else None
    except ValueError:
        return None
