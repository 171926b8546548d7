"""The nodes that turn a table's columns into the model's `numbers` and `categories`."""

import re
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import groupby
from operator import itemgetter

import numpy as np

from trainkit.data.columns.cells import as_category
from trainkit.workflows.export.output import Description
from trainkit.workflows.export.raw.nodes import INNER, Nodes

_DAY = 86_400.0
_DAYS_BEFORE_1970 = 719_162.0
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_MOST_JOINED = 300  # spellings in one pattern, as RE2 limits its size
_SPACE = r"[\s\v\p{Z}]"
# RE2 ignores case letter by letter, and so would not find ss in ß.
_FOLDED_FROM = {folded: letter for letter in map(chr, range(0x600)) if len(folded := letter.casefold()) > 1}
_PIECE = re.compile("|".join([*_FOLDED_FROM, "."]))


def encode_columns(add: Nodes, encoding: Description, names: Mapping[str, str]) -> None:
    """`names` has the name of each column's input."""
    numbers, codes, marks = [], [], encoding["missing"]
    for column, parts in groupby(encoding["numbers"], itemgetter("column")):
        values = add.add_end(names[column], np.float64)
        for part in parts:
            value = _date_part(add, values, part["part"]) if part["part"] else _without_marks(add, values, marks)
            scaled = add("Div", add("Sub", value, part["center"]), part["scale"])
            numbers.append(add("Where", add("IsNaN", scaled), scaled, add("Clip", scaled, -1e9, 1e9)))
    for column in encoding["categories"]:
        codes.append(category_code(add, add.add_end(names[column["column"]], object), column["values"], marks))
    for name, columns, dtype in (("numbers", numbers, np.float32), ("categories", codes, np.int64)):
        table = add.stacked(columns) if columns else add("Slice", add.stacked((numbers or codes)[:1]), [0], [0], [1])
        add("Identity", add.cast(table, dtype), name=INNER + name)


def category_code(add: Nodes, texts: str, values: Sequence[str], marks: Sequence[str]) -> str:
    """1 + the place of each text among the values, or 0.

    ONNX cannot strip a text, and folds its case only with a locale that the machine may lack. So each binary digit
    of the code is a match against all the spellings whose codes have that digit.
    """
    codes = {value: code for code, value in enumerate(values, 1)}
    codes |= dict.fromkeys(marks, codes.get("", 0))
    patterns = {_spellings(value): code for value, code in codes.items()}
    digits = []
    for power in (2**place for place in range(len(values).bit_length() or 1)):
        having = [pattern for pattern, code in patterns.items() if code & power] or [r"\b\B"]  # which nothing matches
        for start in range(0, len(having), _MOST_JOINED):
            pattern = f"{_SPACE}*(?:{'|'.join(having[start : start + _MOST_JOINED])}){_SPACE}*"
            digits.append(add("Mul", add.cast(add("RegexFullMatch", texts, pattern=pattern), np.int64), power))
    return reduce(lambda total, digit: add("Add", total, digit), digits)


def _spellings(category: str) -> str:
    """A pattern for the texts in NFKC that `as_category` turns into this one, without the spaces around them."""
    exact = "".join(map(_escaped, category))
    any_case = "".join(
        f"(?:{piece}|{_FOLDED_FROM[piece]})" if piece in _FOLDED_FROM else _escaped(piece)
        for piece in _PIECE.findall(category)
    )
    by_example = {f"{category}.0": f"{exact}[.,]0+"}
    if "." in category:
        by_example[category.replace(".", ",")] = exact.replace(r"\.", ",")
    if len(category) > 2 or category == "no":
        by_example[category] = rf"(?i:{any_case})\.?"
    else:
        by_example[category] = exact
    if len(category) <= 2 or as_category(category) != category:
        by_example[f"{category}."] = rf"(?i:{any_case})\."
    return "|".join(pattern for text, pattern in by_example.items() if as_category(text) == category)


def _escaped(character: str) -> str:
    if character == " ":
        return f"{_SPACE}+"
    return re.escape(character) if character.isprintable() else rf"\x{{{ord(character):x}}}"


def _without_marks(add: Nodes, values: str, marks: Sequence[str]) -> str:
    for mark in filter(_NUMBER.fullmatch, marks):
        if str(float(mark)).removesuffix(".0") == mark:
            values = add("Where", add("Equal", values, float(mark)), np.nan, values)
    return values


def _date_part(add: Nodes, seconds: str, part: str) -> str:
    """From the seconds since 1970."""

    def rest(value: str, divisor: float) -> str:
        return add("Mod", value, divisor, fmod=1)

    def without(days: str, period: float) -> str:
        """The last of four periods has the leap day."""
        return add("Sub", days, add("Mul", add("Min", add("Floor", add("Div", days, period)), 3.0), period))

    days = add("Div", seconds, _DAY)
    if part == "days":
        return days
    if part == "hour":
        of_day = add("Sub", seconds, add("Mul", add("Floor", days), _DAY))
        return add("Div", add("Floor", add("Div", of_day, 60.0)), 60.0)
    since_year_1 = add("Add", add("Floor", days), _DAYS_BEFORE_1970)
    if part == "weekday":
        return rest(since_year_1, 7.0)
    in_century = without(rest(since_year_1, 146_097.0), 36_524.0)
    return add("Add", without(rest(in_century, 1461.0), 365.0), 1.0)
