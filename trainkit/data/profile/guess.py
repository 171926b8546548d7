"""What a task makes of a file."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Guess:
    """The task with the highest `confidence` gets the file. The built-in ones stay at or below 0.8."""

    confidence: float
    reason: str
    options: dict[str, Any] = field(default_factory=dict)  # keys of `data`; None takes out what the user gave
    reasons: dict[str, str] = field(default_factory=dict)  # by key, for a comment beside it
    remarks: list[str] = field(default_factory=list)
    dev: tuple[float, str] | None = None  # the share to hold out and why, where the count of samples does not decide
    enough_for_tenth: int = 1000  # samples; of fewer, a fifth is held out
    split: tuple[dict[str, str], str] | None = None  # how to hold it out, and why
    extensions: list[dict[str, Any]] = field(default_factory=list)  # default ones, which init's list would replace
    remedies: dict[str, Any] = field(default_factory=dict)  # keys of `data`, each set once an error blames it
    model: tuple[dict[str, Any], str] | None = None  # the `model` section and why, for a task that has no default
    refusal: str = ""  # for data that is of this kind and cannot be read: the error, with what to do

    def add(self, key: str, value: Any, reason: str = "") -> None:
        self.options[key], self.reasons[key] = value, reason
