"""What one key of a sweep may be: one of some values, or a number in a range."""

import json
import math
from dataclasses import dataclass
from typing import Any

from trainkit.config.interpolate import escaped
from trainkit.config.merge import placed
from trainkit.config.node import Node, Origin
from trainkit.config.save import without_credentials
from trainkit.config.syntax import dump_inline
from trainkit.errors import InputError, listed


class Choices:
    """The record holds plain values, which only pick among the overrides here, so it can bring in none of its own."""

    def __init__(self, key: str, node: Node, is_interpolated: bool = False) -> None:
        if not (isinstance(node.value, list) and node.value):
            raise InputError(node.problem(key, "a grid needs a list of one or more values"))
        self.key = key
        self._overrides: dict[str, str] = {}
        for item in node.value:
            text = item.text or dump_inline(item.plain())
            is_infinite = isinstance(item.value, float) and not math.isfinite(item.value)
            name = json.dumps(text if is_infinite else without_credentials(item.plain(), key))
            if name in self._overrides:
                raise InputError(item.problem(key, f"has the value {text} twice; keep one"))
            self._overrides[name] = placed(f"{key}={escaped(text) if is_interpolated else text}", item.origin)
        self.samples = [json.loads(name) for name in self._overrides]
        self.size: float = len(self.samples)

    def __contains__(self, value: Any) -> bool:
        return json.dumps(value) in self._overrides

    def __str__(self) -> str:
        return listed(override.partition("=")[2] for override in self._overrides.values())

    def override(self, value: Any) -> str:
        return self._overrides[json.dumps(value)]


@dataclass
class Range:
    key: str
    low: float
    high: float
    log: bool
    origin: Origin

    @classmethod
    def parse(cls, key: str, node: Node) -> "Range":
        match node.plain():
            case [low, high, *scale] if scale in ([], ["log"]) and all(map(_is_number, (low, high))):
                found = cls(key, low, high, bool(scale), node.origin)
            case _:
                form = "LOW,HIGH or LOW,HIGH,log (a list, in a config)"
                raise InputError(node.problem(key, f"a range is {form}, as in 1e-4,1e-1,log"))
        if low >= high:
            raise InputError(node.problem(key, f"a range goes from low to high, and {low} is not below {high}"))
        if found.log and low <= 0:
            raise InputError(node.problem(key, f"a log range starts above 0, not at {low}"))
        if found.size == 2:
            fix = f"write {low}.0,{high}.0 for the numbers between them, or use a grid"
            raise InputError(node.problem(key, f"whole ends give whole numbers, here only {low} and {high}; {fix}"))
        return found

    @property
    def is_whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    @property
    def size(self) -> float:
        return self.high - self.low + 1 if self.is_whole else math.inf

    @property
    def samples(self) -> list[float]:
        """Both ends, and a value between them: an option that takes 8.0 and 64.0 may not take 31.2."""
        return [self.rounded(value) for value in (self.low, self.high, self.low + (self.high - self.low) / math.pi)]

    def rounded(self, value: float) -> float:
        """To three digits, or more where the range is narrow, so that tables and configs can be read."""
        if self.is_whole:
            return round(value)
        digits = 3 + max(0, round(math.log10(max(abs(self.low), abs(self.high)) / (self.high - self.low))))
        return float(min(max(float(f"{value:.{digits}g}"), self.low), self.high))

    def __contains__(self, value: Any) -> bool:
        return type(value) is (int if self.is_whole else float) and self.low <= value <= self.high

    def __str__(self) -> str:
        kind = "a whole number" if self.is_whole else "any number"
        return f"{kind} from {self.low} to {self.high}{', on a log scale' * self.log}"

    def override(self, value: float) -> str:
        return placed(f"{self.key}={value!r}", self.origin)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 2**53
