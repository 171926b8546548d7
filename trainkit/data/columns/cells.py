"""What one cell can mean: a number, a date, a category, or nothing."""

import math
import re
import unicodedata
from datetime import UTC, datetime
from typing import Any

from trainkit.data.readers.records import as_text

Cell = str | float
"""A float comes from a format with types, where no decimal mark is in doubt."""

NO_NUMBER = (math.nan, math.nan)
_LARGEST = 1e30  # with room to spare in float32
_USUAL_MARKS = {"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "none", r"\n", "?", ".", "-", "–", "—"}
_PLAIN = re.compile(r"-?[0-9]{1,20}(\.[0-9]+)?")
_CURRENCY = re.compile(r"^([-+]?)[$€£¥₹₩₽₺] ?| ?[$€£¥₹₩₽₺]$")
_NUMBER = {
    mark: re.compile(
        # Groups of thousands, also in the Indian manner: 12,34,567
        rf"(?P<whole>[-+]?(?:\d*|[1-9]\d{{0,2}}(?P<gap>[{other} '’])(?:(?:\d{{3}}(?P=gap))*|(?:\d\d(?P=gap))*)\d{{3}}))"
        rf"(?:[{mark}](?P<fraction>\d*))?(?:[eE](?P<exponent>[-+]?\d{{1,3}}))?(?P<percent> ?%)?"
    )
    for mark, other in (".,", ",.")
}
_DECIMAL = re.compile(r"(-?\d+)[.,](\d+)")
_DATE = re.compile(
    r"(\d{4}|\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d?)"
    r"(?:(?:T|,? )(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)? ?([AP]M)? ?(?:Z|UTC|[-+]\d\d:?(?:\d\d)?)?)?",
    re.IGNORECASE,
)


def as_cell(value: Any) -> Cell:
    """Raises ValueError for a list or a mapping."""
    if type(value) is str:
        return value
    text = as_text(value)
    return float(value) if "." in text and not isinstance(value, str) and _PLAIN.fullmatch(text) else text


def as_category(cell: Cell) -> str:
    """The same for the ways in which programs save one value: 3 and 3.0, 1.5 and 1,5, true and TRUE."""
    text = " ".join(unicodedata.normalize("NFC", str(cell)).split())
    if number := _DECIMAL.fullmatch(text):
        return f"{number[1]}.{number[2]}" if number[2].strip("0") else number[1]
    return text.lower() if text.lower() in ("true", "false") else text


def is_usual_mark(cell: Cell) -> bool:
    """Whether it stands for a missing value among numbers or dates. Among categories it is one of them."""
    return str(cell).strip().lower() in _USUAL_MARKS


def as_number(cell: Cell) -> tuple[float, float]:
    """Its value with a decimal point and with a decimal comma, or NaN. Only 1.234 and its like have two values."""
    if isinstance(cell, float):
        return cell, cell
    if (plain := _PLAIN.fullmatch(cell)) and len(plain[1] or "") != 4:
        return float(cell), math.nan if plain[1] else float(cell)
    text = unicodedata.normalize("NFKC", cell).replace("−", "-").strip()
    if text.startswith("(") and text.endswith(")"):  # as accountants write a loss
        text = "-" + text[1:-1]
    text = _CURRENCY.sub(r"\1", text, count=1)
    return _number(text, "."), _number(text, ",")


def _number(text: str, mark: str) -> float:
    parts = _NUMBER[mark].fullmatch(text)
    if not parts or not (parts["whole"].lstrip("-+") or parts["fraction"]) or (parts["gap"] and parts["exponent"]):
        return math.nan
    whole = parts["whole"].replace(parts["gap"] or " ", "")
    value = float(f"{whole}.{parts['fraction'] or 0}e{int(parts['exponent'] or 0) - 2 * bool(parts['percent'])}")
    return value if abs(value) < _LARGEST else math.nan


def is_number(cell: Cell) -> bool:
    return not all(map(math.isnan, as_number(cell)))


def as_date(cell: Cell, order: str) -> datetime | None:
    """The clock's time, in whatever zone. `order`, dmy or mdy, is for dates with the year last and without dots."""
    parts = _DATE.fullmatch(str(cell).strip())
    if not parts:
        return None
    first, gap, second, third, hour, minute, seconds, half = parts.groups()
    if len(first) == 4:
        year, month, day = int(first), int(second), int(third)
    elif (len(third) == 4 or (len(third) == 2 and gap == "/")) and (order != "ymd" or gap == "."):
        day, month = (int(first), int(second)) if order == "dmy" or gap == "." else (int(second), int(first))
        year = int(third) if len(third) == 4 else 1969 + (int(third) - 69) % 100
    else:
        return None
    hours = int(hour) % 12 + 12 * (half.upper() == "PM") if half else int(hour or 0)
    try:
        return datetime(year, month, day, hours, int(minute or 0), int(seconds or 0), tzinfo=UTC)
    except ValueError:
        return None
