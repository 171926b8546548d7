"""Triggers say when. Each is called once after every step, with the trainer, and answers true or false."""

import math
from collections.abc import Callable
from typing import Any, Literal

from trainkit.durations import Duration, Interval, to_steps
from trainkit.engine.options import TrainerOptions
from trainkit.errors import InputError
from trainkit.registry import is_built_in, register
from trainkit.training.view import TrainerView

Trigger = Callable[[TrainerView], bool]


def as_trigger(when: str | Trigger) -> Trigger:
    if isinstance(when, str):
        return validated if when == "validated" else Every(when)
    if not callable(when):
        raise InputError(f"a trigger is a duration such as '100 steps', or a function of the trainer, not {when!r}")
    return when


def is_certain(trigger: Trigger) -> bool:
    """Whether every process is sure to get the same answer, which the clock or a user's code may not give."""
    is_counted = isinstance(trigger, _OnProgress | Limits) and trigger.is_certain
    return trigger is validated or (is_built_in(trigger) and is_counted)


class _OnProgress:
    """Counts follow from the step, so only the clock's last reading has to be remembered."""

    def __init__(self, texts: list[str]) -> None:
        self.texts = texts
        self.durations = [Duration.parse(text, ("steps", "epochs", "samples", "seconds")) for text in texts]
        self.is_certain = all(duration.unit != "seconds" for duration in self.durations)
        self.seconds = 0.0

    def _crossed(self, trainer: TrainerView, test: Callable[[float, float, float], bool]) -> bool:
        fired, before = False, self.seconds
        for text, duration in zip(self.texts, self.durations, strict=True):
            if duration.unit == "seconds":
                self.seconds = trainer.elapsed_time
                fired |= test(before, self.seconds, duration.amount)
                continue
            if duration.unit == "epochs" and not duration.amount.is_integer():
                duration = Duration(max(to_steps(text, trainer.steps_per_epoch), 1), "steps")
            fired |= test(*_span(trainer, duration.unit), duration.amount)
        return fired

    def state_dict(self) -> dict[str, Any]:
        return {"seconds": self.seconds}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.seconds = state.get("seconds", 0.0)


def _span(trainer: TrainerView, unit: str) -> tuple[float, float]:
    """The progress before and after the step that just ended."""
    if unit == "steps":
        return trainer.step - 1, trainer.step
    if unit == "epochs":
        return trainer.epoch - 1, trainer.epoch - (not trainer.epoch_ended)
    seen = trainer.total_number_of_samples_seen
    return seen - trainer.previous_minibatch_sample_count, seen


@register("trigger", "interval")
class Every(_OnProgress):
    """Fires at each multiple of a duration. A bare duration, such as `200 steps`, means this."""

    def __init__(self, every: Interval) -> None:
        super().__init__([every])
        (duration,) = self.durations
        if not duration.amount:
            raise InputError(f"{every!r} must be more than zero")
        self.every = every
        self.steps = int(duration.amount) if duration.unit == "steps" and duration.amount.is_integer() else None
        self._is_in_epochs = duration.unit == "epochs" and duration.amount.is_integer()

    def __call__(self, trainer: TrainerView) -> bool:
        if self.steps:
            return trainer.step % self.steps == 0
        if self._is_in_epochs and not trainer.epoch_ended:
            return False
        return self._crossed(trainer, lambda before, after, size: after // size > before // size)


def may_fire_at(trigger: Trigger | None, step: int) -> bool:
    """Asked before the step. Only an interval in steps can be ruled out by then."""
    return not (isinstance(trigger, Every) and trigger.steps and step % trigger.steps)


@register("trigger", "at")
class At(_OnProgress):
    """Fires once at each listed point, such as [100 steps, 3 epochs]."""

    def __init__(self, points: list[Interval]) -> None:
        super().__init__(points)
        self.points = points

    def __call__(self, trainer: TrainerView) -> bool:
        return self._crossed(trainer, lambda before, after, point: before < point <= after)


@register("trigger", "new_best")
class NewBest:
    """Fires when a value in the observation, such as dev/accuracy, beats all before it."""

    def __init__(self, key: str, mode: Literal["min", "max"]) -> None:
        self.key, self.mode = key, mode
        self.best: float | None = None

    def __call__(self, trainer: TrainerView) -> bool:
        value = trainer.observation.get(self.key, trainer.observation.get(f"dev/{self.key}"))
        if value is None or not improves(float(value), self.best, self.mode):
            return False
        self.best = float(value)
        return True

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.best = state.get("best")


@register("trigger", "validated")
def validated(trainer: TrainerView) -> bool:
    """Fires after each validation."""
    return "dev/loss" in trainer.observation


def improves(value: float, best: float | None, mode: str, margin: float = 0.0) -> bool:
    """NaN never does, and neither does a tie."""
    if not math.isfinite(value):
        return False
    return best is None or (value > best + margin if mode == "max" else value < best - margin)


class Limits:
    """The default stop trigger: the first of `epochs` and `max_steps` to be reached."""

    is_certain = True

    def __init__(self, options: TrainerOptions) -> None:
        self.epochs = options.epoch_limit or math.inf
        self.max_steps = options.max_steps or math.inf

    def __call__(self, trainer: TrainerView) -> bool:
        progress = trainer.progress
        return progress.step >= self.max_steps or progress.epoch - (not progress.epoch_ended) >= self.epochs
