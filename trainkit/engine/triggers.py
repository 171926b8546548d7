"""Triggers say when. Each is called once after every step, with the trainer, and answers true or false."""

import math
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from trainkit.engine.durations import Duration, Interval, to_steps
from trainkit.engine.options import TrainerOptions
from trainkit.errors import InputError
from trainkit.registry import register

if TYPE_CHECKING:
    from trainkit.trainer import Trainer

Trigger = Callable[["Trainer"], bool]


def as_trigger(when: str | Trigger) -> Trigger:
    if isinstance(when, str):
        return validated if when == "validated" else Every(when)
    if not callable(when):
        raise InputError(f"a trigger is a duration such as '100 steps', or a function of the trainer, not {when!r}")
    return when


class _OnProgress:
    """Counts follow from the step, so only the clock's last reading has to be remembered."""

    def __init__(self) -> None:
        self.seconds = 0.0

    def _span(self, trainer: "Trainer", unit: str) -> tuple[float, float]:
        """The progress before and after the step that just ended."""
        if unit == "steps":
            return trainer.step - 1, trainer.step
        if unit == "epochs":
            return trainer.epoch - 1, trainer.epoch - (not trainer.epoch_ended)
        if unit == "samples":
            seen = trainer.total_number_of_samples_seen
            return seen - trainer.previous_minibatch_sample_count, seen
        return self.seconds, trainer.elapsed_time

    def _crossed(self, trainer: "Trainer", texts: list[str], test: Callable[[float, float, float], bool]) -> bool:
        fired, clock = False, self.seconds
        for text in texts:
            duration = _parse(text)
            if duration.unit == "epochs" and not duration.amount.is_integer():
                duration = Duration(max(to_steps(text, trainer.steps_per_epoch), 1), "steps")
            before, after = self._span(trainer, duration.unit)
            clock = after if duration.unit == "seconds" else clock
            fired |= test(before, after, duration.amount)
        self.seconds = clock
        return fired

    def state_dict(self) -> dict[str, Any]:
        return {"seconds": self.seconds}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.seconds = state.get("seconds", 0.0)


@register("trigger", "interval")
class Every(_OnProgress):
    """Fires at each multiple of a duration. A bare duration, such as `200 steps`, means this."""

    def __init__(self, every: Interval) -> None:
        super().__init__()
        if not _parse(every).amount:
            raise InputError(f"{every!r} must be more than zero")
        self.every = every

    def __call__(self, trainer: "Trainer") -> bool:
        return self._crossed(trainer, [self.every], lambda before, after, size: after // size > before // size)


def may_fire_at(trigger: Trigger | None, step: int) -> bool:
    """Asked before the step. Only an interval in steps can be ruled out by then."""
    interval = _parse(trigger.every) if isinstance(trigger, Every) else None
    return not (interval and interval.unit == "steps" and step % interval.amount)


@register("trigger", "at")
class At(_OnProgress):
    """Fires once at each listed point, such as [100 steps, 3 epochs]."""

    def __init__(self, points: list[Interval]) -> None:
        super().__init__()
        self.points = points

    def __call__(self, trainer: "Trainer") -> bool:
        return self._crossed(trainer, self.points, lambda before, after, point: before < point <= after)


@register("trigger", "new_best")
class NewBest:
    """Fires when a value in the observation, such as dev/accuracy, beats all before it."""

    def __init__(self, key: str, mode: Literal["min", "max"]) -> None:
        self.key, self.mode = key, mode
        self.best: float | None = None

    def __call__(self, trainer: "Trainer") -> bool:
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
def validated(trainer: "Trainer") -> bool:
    """Fires after each validation."""
    return "dev/loss" in trainer.observation


def improves(value: float, best: float | None, mode: str, margin: float = 0.0) -> bool:
    """NaN never does, and neither does a tie."""
    if not math.isfinite(value):
        return False
    return best is None or (value > best + margin if mode == "max" else value < best - margin)


class Limits:
    """The default stop trigger: the first of `epochs` and `max_steps` to be reached."""

    def __init__(self, options: TrainerOptions) -> None:
        self.epochs = options.epoch_limit or math.inf
        self.max_steps = options.max_steps or math.inf

    def __call__(self, trainer: "Trainer") -> bool:
        return trainer.step >= self.max_steps or trainer.epoch - (not trainer.epoch_ended) >= self.epochs


@cache
def _parse(text: str) -> Duration:
    return Duration.parse(text, ("steps", "epochs", "samples", "seconds"))
