"""From a request's JSON to the records that `predict` takes, or to a refusal that names the row and the column."""

import base64
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any

from rapidfuzz import process
from rapidfuzz.distance import OSA

from trainkit.data.columns.inputs import Input, Oddity
from trainkit.data.readers.images import num_pixels
from trainkit.data.readers.tables.header import folded
from trainkit.errors import InputError, listed, shown
from trainkit.workflows.serve.limits import MAX_NAME_LENGTH, MAX_PIXELS, BadRowError, Limits, RefusedError

_LONGEST_CACHED = 100
_SHORTEST_MISSPELT, _MOST_COMPARED = 5, 32  # characters of a name, and unknown fields of a row
_EXPECTED = {
    "number": "a number, or null",
    "date": "a date such as 2024-01-31, or null",
    "category": "one text or number, or null",
    "text": "a text",
    "tokens": "a list of texts",
    "messages": "a list of turns",
}


@dataclass(slots=True)
class Row:
    record: dict[str, Any]
    encoded: dict[str, str]  # its images as they came, which is how the answer repeats them
    size: int  # in characters, without those
    oddities: list[tuple[str, Oddity]]  # each after its column's name


class RowReader:
    """Without `inputs`, records reach the task as they come."""

    def __init__(self, inputs: Sequence[Input], limits: Limits) -> None:
        self._inputs, self._limits = inputs, limits
        self._by_key = {folded(alias): one for one in inputs for alias in one.aliases}
        self._by_key |= {folded(one.name): one for one in inputs}
        self._by_name = {one.name: one for one in inputs}
        self._meant = lru_cache(maxsize=256)(self._one_slip_from)
        self._oddity: dict[str, Callable[[Any], Oddity | None]] = {
            one.name: lru_cache(maxsize=256, typed=True)(one.oddity) for one in inputs
        }

    def rows(self, records: list[Any]) -> list[Row]:
        if len(records) > self._limits.rows:
            problem = f"the request has {len(records):,} rows, and the limit is {self._limits.rows:,} (--max-rows)"
            raise RefusedError(413, f"{problem}; send them in parts")
        return [self._row(index, record) for index, record in enumerate(records)]

    def refusal(self, error: BadRowError) -> Exception:
        """A task that does not describe its inputs may meet a bad one with any of Python's errors for that."""
        cause = error.cause
        if isinstance(cause, InputError):
            message = re.sub(r"^(record \d+|a record): ", "", cause.message)
            named = next((one.name for one in self._inputs if repr(one.name) in message), None)
            only = self._inputs[0].name if len(self._inputs) == 1 else None
            return RefusedError(422, message, error.row, (cause.place and cause.place.column) or named or only)
        if not self._inputs and isinstance(cause, LookupError | ValueError | TypeError | ArithmeticError):
            return RefusedError(422, f"the model cannot take this row ({type(cause).__name__}: {cause})", error.row)
        return cause

    def _row(self, index: int, record: Any) -> Row:
        if not isinstance(record, dict):
            raise RefusedError(422, f"a row is a JSON object of fields, not {shown(record)}", index)
        row, found = Row(record, {}, 0, []), dict[str, Oddity | None]()
        for key, value in record.items():
            if len(key) > MAX_NAME_LENGTH and key not in self._by_name:
                raise RefusedError(413, f"a field's name has more than {MAX_NAME_LENGTH:,} characters", index)
            one = self._by_name.get(key) or self._by_key.get(folded(key))
            if one and one.kind == "image":
                row.encoded[key], record[key] = value, _image(value, index, one.name)
            elif isinstance(value, str | list | dict):
                row.size += len(str(value))
                if self._inputs and row.size > self._limits.characters:
                    problem = f"the row has more than {self._limits.characters:,} characters (--max-characters)"
                    raise RefusedError(413, f"{problem}; shorten it", index, key)
            if one and (key == one.name or found.get(one.name, "missing") == "missing"):
                found[one.name] = self._oddity_of(one, value, index)
        if self._inputs and not found:
            problem = f"the row has none of the model's inputs; give {listed(self._by_name, 24)}"
            raise RefusedError(422, problem, index, self._inputs[0].name)
        if len(found) < len(self._inputs):
            self._refuse_misspelt(record, found, index)
        row.oddities = [(name, oddity) for name in self._by_name if (oddity := found.get(name, "missing"))]
        return row

    def _refuse_misspelt(self, record: dict[str, Any], given: Collection[str], index: int) -> None:
        """An input that is absent counts as missing, so a slip in its name would change the answer unseen."""
        for key in islice((key for key in record if key not in self._by_name), _MOST_COMPARED):
            if (meant := self._meant(key)) and meant not in given:
                problem = f'{key!r} is no input; did you mean {meant}? If not, add "{meant}": null'
                raise RefusedError(422, problem, index, meant)

    def _one_slip_from(self, key: str) -> str | None:
        """Names that differ in a digit, as week_1 and week_2 do, are other columns."""
        if len(key := folded(key)) < _SHORTEST_MISSPELT or key in self._by_key:
            return None
        near = process.extractOne(key, list(self._by_key), scorer=OSA.distance, score_cutoff=1)
        return self._by_key[near[0]].name if near and re.sub(r"\d", "", near[0]) != re.sub(r"\d", "", key) else None

    def _oddity_of(self, one: Input, value: Any, index: int) -> Oddity | None:
        """`predict` notes a stray and reads it as missing. A server's notes reach no caller, so it refuses."""
        is_small = isinstance(value, int | float) or (isinstance(value, str) and len(value) <= _LONGEST_CACHED)
        oddity = self._oddity[one.name](value) if is_small else one.oddity(value)
        if oddity == "stray":
            problem = f"{one.name!r} is {shown(value)}; give {_EXPECTED[one.kind]}"
            raise RefusedError(422, problem, index, one.name)
        return oddity


def _image(value: Any, index: int, column: str) -> bytes | None:
    """Never a text, which a task would take for a path."""
    if value is None or value == "":
        return None
    try:
        if not isinstance(value, str):
            raise ValueError
        contents = base64.b64decode(re.sub(r"^data:[^,]*,|\s+", "", value), validate=True)
        pixels = num_pixels(contents)
    except ValueError:
        problem = f"{column!r} is no image; give the contents of its file in base64, as paths and URLs are not opened"
        raise RefusedError(422, problem, index, column) from None
    if pixels > MAX_PIXELS:
        problem = f"{column!r} has {pixels:,} pixels, and the limit is {MAX_PIXELS:,}; scale it down"
        raise RefusedError(413, problem, index, column)
    return contents
