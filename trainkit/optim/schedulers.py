"""Learning-rate schedules. All but `plateau` advance once a step, and their durations carry a unit."""

import math
from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import Field
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR, LRScheduler, OneCycleLR, ReduceLROnPlateau

from trainkit.durations import Span, to_steps
from trainkit.errors import InputError
from trainkit.registry import register
from trainkit.signature import about

Warmup = Annotated[Span, about("the rate rises in a line to the optimizer's lr")]
Floor = Annotated[float, Field(ge=0, le=1), about("the share of lr that is left at the end")]
Gamma = Annotated[float, Field(gt=0), about("the factor on the rate")]
Until = Annotated[Span | None, about("where the fall ends, and the rate then stays; default: the end of the run")]
Steps = int | None


@register("scheduler", "constant")
def constant(
    optimizer: Optimizer, warmup: Warmup = "0 steps", steps_per_epoch: Steps = None, total_steps: Steps = None
) -> LRScheduler:
    """A warm-up, then the optimizer's rate."""
    return _warmed(optimizer, to_steps(warmup, steps_per_epoch, total_steps), lambda step: 1.0)


@register("scheduler", "linear")
def linear(
    optimizer: Optimizer,
    warmup: Warmup = "0 steps",
    final_factor: Floor = 0.0,
    steps_per_epoch: Steps = None,
    total_steps: Steps = None,
    until: Until = None,
) -> LRScheduler:
    """A warm-up, then a straight line down to the end of the run."""
    rise = to_steps(warmup, steps_per_epoch, total_steps)
    fall = _fall(rise, until, steps_per_epoch, total_steps)
    return _warmed(optimizer, rise, lambda step: 1 - (1 - final_factor) * min((step - rise) / fall, 1))


@register("scheduler", "cosine")
def cosine(
    optimizer: Optimizer,
    warmup: Warmup = "0 steps",
    final_factor: Floor = 0.0,
    steps_per_epoch: Steps = None,
    total_steps: Steps = None,
    until: Until = None,
) -> LRScheduler:
    """A warm-up, then half a cosine down to the end of the run."""
    rise = to_steps(warmup, steps_per_epoch, total_steps)
    fall = _fall(rise, until, steps_per_epoch, total_steps)
    return _warmed(optimizer, rise, lambda step: _half_cosine(min((step - rise) / fall, 1), final_factor))


@register("scheduler", "cosine_restarts")
def cosine_restarts(
    optimizer: Optimizer,
    every: Span,
    final_factor: Floor = 0.0,
    steps_per_epoch: Steps = None,
    total_steps: Steps = None,
) -> LRScheduler:
    """Half a cosine down, again and again."""
    period = max(to_steps(every, steps_per_epoch, total_steps), 1)
    return LambdaLR(optimizer, lambda step: _half_cosine(step % period / period, final_factor))


@register("scheduler", "step")
def step_decay(
    optimizer: Optimizer, every: Span, gamma: Gamma = 0.1, steps_per_epoch: Steps = None, total_steps: Steps = None
) -> LRScheduler:
    """Multiplies the rate by gamma at each multiple of a duration."""
    period = max(to_steps(every, steps_per_epoch, total_steps), 1)
    return LambdaLR(optimizer, lambda step: gamma ** (step // period))


@register("scheduler", "multi_step")
def multi_step(
    optimizer: Optimizer,
    milestones: list[Span],
    gamma: Gamma = 0.1,
    steps_per_epoch: Steps = None,
    total_steps: Steps = None,
) -> LRScheduler:
    """Multiplies the rate by gamma at each listed point."""
    points = [to_steps(milestone, steps_per_epoch, total_steps) for milestone in milestones]
    return LambdaLR(optimizer, lambda step: gamma ** sum(step >= point for point in points))


@register("scheduler", "exponential")
def exponential(
    optimizer: Optimizer, gamma: Gamma, per: Span = "1 epoch", steps_per_epoch: Steps = None, total_steps: Steps = None
) -> LRScheduler:
    """A smooth decay, by a factor of gamma per duration."""
    period = max(to_steps(per, steps_per_epoch, total_steps), 1)
    return LambdaLR(optimizer, lambda step: gamma ** (step / period))


@register("scheduler", "one_cycle")
def one_cycle(
    optimizer: Optimizer,
    pct_start: Annotated[float, Field(gt=0, lt=1), about("the share of the run in which the rate rises")] = 0.3,
    div_factor: Annotated[float, Field(gt=0)] = 25.0,
    final_div_factor: Annotated[float, Field(gt=0)] = 1e4,
    total_steps: Steps = None,
) -> LRScheduler:
    """torch's one-cycle policy, with the optimizer's rate as its peak."""
    return OneCycleLR(
        optimizer,
        [group["lr"] for group in optimizer.param_groups],
        _known(total_steps),
        pct_start=pct_start,
        div_factor=div_factor,
        final_div_factor=final_div_factor,
        cycle_momentum=bool({"momentum", "betas"} & optimizer.defaults.keys()),
    )


@register("scheduler", "plateau")
def plateau(
    optimizer: Optimizer,
    factor: Annotated[float, Field(gt=0, lt=1)] = 0.1,
    patience: Annotated[int, Field(ge=0), about("validations without a gain that are put up with")] = 10,
    threshold: Annotated[float, Field(ge=0), about("a smaller gain does not count")] = 1e-4,
    threshold_mode: Literal["rel", "abs"] = "rel",
    cooldown: Annotated[int, Field(ge=0), about("validations to wait after a cut")] = 0,
    min_lr: Annotated[float, Field(ge=0)] = 0.0,
) -> LRScheduler:
    """Multiplies the rate by factor when the monitored dev score stops improving."""
    return ReduceLROnPlateau(optimizer, "min", factor, patience, threshold, threshold_mode, cooldown, min_lr)


def _warmed(optimizer: Optimizer, rise: int, after: Callable[[int], float]) -> LRScheduler:
    return LambdaLR(optimizer, lambda step: (step + 1) / rise if step < rise else after(step))


def _fall(rise: int, until: str | None, steps_per_epoch: Steps, total_steps: Steps) -> int:
    if until is None:
        return max(_known(total_steps) - rise, 1)
    if (end := to_steps(until, steps_per_epoch, total_steps)) < rise:
        raise InputError(f"until is step {end}, before the warm-up ends at {rise}; it counts from the start of the run")
    return max(end - rise, 1)


def _half_cosine(share: float, floor: float) -> float:
    return floor + (1 - floor) * (1 + math.cos(math.pi * share)) / 2


def _known(total_steps: Steps) -> int:
    if total_steps is None:
        raise InputError("this schedule needs the length of the run; set trainer.max_steps, or pick constant")
    return total_steps
