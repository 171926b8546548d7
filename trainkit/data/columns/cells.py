"""What one cell can mean: a number, a category, or nothing."""

import math
import re
import unicodedata
from decimal import Decimal
from typing import Any

from trainkit.data.readers.records import as_text

Cell = str | float
"""A float comes from a format with types, where no decimal mark is in doubt."""

LARGEST = 1e30  # with room to spare in float32
_USUAL_MARKS = {"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "none", r"\n", "?", ".", "-", "–", "—"}
_PLAIN = re.compile(r"-?([0-9]{1,20})(?:([.,])([0-9]+))?")
_AMOUNT = re.compile(r"(-?)[$€£]?((?:[1-9][0-9]{0,2}(?:,[0-9]{3}){1,5}|[0-9]{1,20})\.[0-9]{1,2})")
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


def as_cell(value: Any) -> Cell:
    """Raises ValueError for a list or a mapping."""
    if type(value) is str:
        return value
    text = as_text(value)
    has_fraction = isinstance(value, float | Decimal) and "." in text and abs(float(value)) < LARGEST
    return float(value) if has_fraction else text


def as_category(cell: Cell) -> str:
    """The same for the ways to write one value: 3 and 3.0, 1.5 and 1,5, `Male` and `male.`, but not `Aa` and `AA`."""
    text = " ".join(unicodedata.normalize("NFKC", str(cell)).split())
    if number := _DECIMAL.fullmatch(text):
        return f"{number[1]}.{number[2]}" if number[2].strip("0") else number[1]
    return text.casefold().removesuffix(".") if len(text) > 2 or text.lower() == "no" else text


def is_usual_mark(cell: Cell) -> bool:
    """Whether it stands for a missing value among numbers or dates. Among categories it is one of them."""
    return str(cell).strip().lower() in _USUAL_MARKS


def as_number(cell: Cell) -> tuple[float, float]:
    """Its value with a decimal point and with a decimal comma, or NaN. Only 1.234 and its like have two values."""
    if isinstance(cell, float):
        return cell, cell
    if plain := _PLAIN.fullmatch(cell):  # most cells, several times faster
        whole, mark, fraction = plain.groups()
        value = float(cell.replace(",", "."))
        if not mark:
            return value, value
        could_group = len(fraction) == 3 and len(whole) <= 3 and whole[0] != "0"
        other = float(cell.replace(mark, "")) if could_group else math.nan
        return (value, other) if mark == "." else (other, value)
    if amount := _AMOUNT.fullmatch(cell):
        return float(amount[1] + amount[2].replace(",", "")), math.nan
    text = unicodedata.normalize("NFKC", cell).replace("−", "-").strip()
    if text.startswith("(") and text.endswith(")"):  # as accountants write a loss
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    text = _CURRENCY.sub(r"\1", text, count=1)
    return _number(text, "."), _number(text, ",")


def _number(text: str, mark: str) -> float:
    parts = _NUMBER[mark].fullmatch(text)
    if not parts or not (parts["whole"].lstrip("-+") or parts["fraction"]) or (parts["gap"] and parts["exponent"]):
        return math.nan
    whole = parts["whole"].replace(parts["gap"] or " ", "")
    value = float(f"{whole}.{parts['fraction'] or 0}e{int(parts['exponent'] or 0) - 2 * bool(parts['percent'])}")
    return value if abs(value) < LARGEST else math.nan


def without_unit(cell: Cell, unit: str) -> Cell:
    """It may stand behind the number, or in front of it and after a minus."""
    if not unit or not isinstance(cell, str):
        return cell
    text = cell.strip().removesuffix(unit)
    sign, found, rest = text.partition(unit)
    return sign + rest.strip() if found and sign in ("", "-", "−") else text.strip()


def is_number(cell: Cell) -> bool:
    with_point, with_comma = as_number(cell)
    return not (math.isnan(with_point) and math.isnan(with_comma))
