"""Amounts of training, each with its unit: `200 steps`, `1 epoch`, `10000 samples`, `10 minutes`, `5%`."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from trainkit.errors import InputError, shown

_UNITS = {
    **dict.fromkeys(("step", "steps"), ("steps", 1)),
    **dict.fromkeys(("epoch", "epochs"), ("epochs", 1)),
    **dict.fromkeys(("sample", "samples"), ("samples", 1)),
    **dict.fromkeys(("s", "sec", "second", "seconds"), ("seconds", 1)),
    **dict.fromkeys(("min", "minute", "minutes"), ("seconds", 60)),
    **dict.fromkeys(("h", "hour", "hours"), ("seconds", 3600)),
    **dict.fromkeys(("day", "days"), ("seconds", 86400)),
    "%": ("percent", 1),
}
_EXAMPLES = {
    "steps": "200 steps",
    "epochs": "1 epoch",
    "samples": "10000 samples",
    "seconds": "10 minutes",
    "percent": "5%",
}
_DURATION = re.compile(r"\s*([0-9][0-9_]{0,30}(?:\.[0-9]+)?(?:e[0-9]{1,2})?)\s*([a-z%]+)\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Duration:
    amount: float
    unit: str  # steps, epochs, samples, seconds or percent

    @classmethod
    def parse(cls, text: str, units: tuple[str, ...] = tuple(_EXAMPLES)) -> "Duration":
        match = _DURATION.fullmatch(text)
        unit, factor = _UNITS.get(match[2].lower(), ("", 1)) if match else ("", 1)
        if not match or unit not in units:
            examples = ", ".join(_EXAMPLES[unit] for unit in units)
            raise InputError(f"{shown(text)} needs a number and a unit, as in {examples}")
        amount = float(match[1].replace("_", "")) * factor
        if unit in ("steps", "samples") and not amount.is_integer():
            raise InputError(f"{shown(text)} needs a whole number of {unit}")
        return cls(amount, unit)


def to_steps(span: str, steps_per_epoch: int | None, total_steps: int | None = None) -> int:
    duration = Duration.parse(span, ("steps", "epochs", "percent"))
    if duration.unit == "steps":
        return int(duration.amount)
    whole = steps_per_epoch if duration.unit == "epochs" else total_steps
    if whole is None:
        raise InputError(f"the length of the run or its data is unknown, so give {span!r} in steps")
    return round(duration.amount * whole / (100 if duration.unit == "percent" else 1))


def _in_units(*units: str, may_be_zero: bool = False) -> AfterValidator:
    def check(text: Any) -> Any:
        if Duration.parse(text, units).amount == 0 and not may_be_zero:
            raise InputError(f"{shown(text)} must be more than zero")
        return text

    return AfterValidator(check)


Interval = Annotated[str, _in_units("steps", "epochs", "samples", "seconds"), Field(title="a duration")]
Span = Annotated[str, _in_units("steps", "epochs", "percent", may_be_zero=True), Field(title="a duration")]
Time = Annotated[str, _in_units("seconds"), Field(title="a time")]
