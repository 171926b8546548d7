"""Moves a number of the model or a loss along a curve over steps."""

import math
from typing import Annotated, Literal

from trainkit.durations import Span, to_steps
from trainkit.errors import InputError
from trainkit.registry import register
from trainkit.signature import about
from trainkit.training.extension_list import CHANGE
from trainkit.training.view import TrainerView


@register("extension", "schedule")
class Schedule:
    """Moves a number of the model or a loss, such as a KL weight or a temperature, from start to end."""

    priority = CHANGE

    def __init__(
        self,
        attribute: Annotated[str, about("model.NAME, loss.NAME or loss.TERM.NAME")],
        start: float,
        end: float,
        over: Annotated[Span, about("how long the move takes")] = "100%",
        after: Annotated[Span, about("how long it stays at start")] = "0 steps",
        shape: Literal["linear", "cosine", "exponential"] = "linear",
    ) -> None:
        if shape == "exponential" and start * end <= 0:
            raise InputError("an exponential schedule needs a start and an end of one sign, and neither 0")
        self.attribute, self.start, self.end, self.shape = attribute, start, end, shape
        self.spans = (after, over)

    def initialize(self, trainer: TrainerView) -> None:
        self.after, self.over = (to_steps(span, trainer.steps_per_epoch, trainer.total_steps) for span in self.spans)
        self(trainer)

    def __call__(self, trainer: TrainerView) -> None:
        """Sets the value that the next step uses."""
        trainer.scheduled_values.set(self.attribute, self._value(trainer.step - self.after))

    def _value(self, steps: int) -> float:
        if steps >= self.over:
            return self.end
        share = max(steps, 0) / max(self.over, 1)
        if self.shape == "exponential":
            return self.start * math.pow(self.end / self.start, share)
        share = (1 - math.cos(math.pi * share)) / 2 if self.shape == "cosine" else share
        return self.start + (self.end - self.start) * share
