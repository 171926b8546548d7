"""Thresholds and calibration: what a config asks for, and how each is found from dev's scores."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from pydantic import ConfigDict, Field, with_config
from torch import Tensor

Rate = Annotated[float, Field(gt=0, le=1)]


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class Goal:
    precision: Rate | None = None
    recall: Rate | None = None

    def __post_init__(self) -> None:
        if (self.precision is None) == (self.recall is None):
            raise ValueError("expected {precision: NUMBER} or {recall: NUMBER}")

    def __str__(self) -> str:
        return f"a precision of {self.precision:g}" if self.precision else f"a recall of {self.recall:g}"


ThresholdRule = Annotated[float, Field(gt=0, lt=1)] | Literal["best_f1"] | Goal


@dataclass(frozen=True)
class Asked:
    """For one head."""

    threshold: ThresholdRule | None = None
    calibrate: bool = False

    @property
    def fits_threshold(self) -> bool:
        return self.threshold == "best_f1" or isinstance(self.threshold, Goal)

    @property
    def needs_dev(self) -> bool:
        return self.calibrate or self.fits_threshold

    @property
    def first_cut(self) -> float:
        """The threshold as log-odds, until one is fitted."""
        return math.log(self.threshold / (1 - self.threshold)) if isinstance(self.threshold, float) else 0.0


def fitted_cut(log_odds: Tensor, is_positive: Tensor, rule: ThresholdRule | None) -> tuple[float, bool]:
    """The log-odds above which a sample is positive, and whether the rule is met there.

    The cut lies midway between two scores, so that rounding moves no sample across it.
    """
    if not is_positive.any() or not log_odds.isfinite().all():
        return 0.0, False
    values, places = log_odds.double().neg().unique(return_inverse=True)
    scores, picked = -values, places.bincount().cumsum(0).double()  # from the highest down
    hits = places.bincount(is_positive.double()).cumsum(0)
    precision, recall = hits / picked, hits / hits[-1]
    if not isinstance(rule, Goal):
        last, is_met = int((hits / (picked + hits[-1])).argmax()), True
    elif rule.recall:
        last, is_met = int((recall >= rule.recall).nonzero()[0]), True
    else:
        is_enough = precision >= (rule.precision or 0)
        is_met = bool(is_enough.any())
        last = int((hits * (is_enough if is_met else precision == precision.max())).argmax())
    below = scores[last + 1] if last + 1 < len(scores) else scores[last] - 1
    return float((scores[last] + below) / 2), is_met


def fitted_line(scores: Tensor, num_slopes: int, total_loss: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
    """The slopes, and an intercept for each column, that give the scores the least loss.

    A standard normal prior on the intercepts and on the slopes' logarithms keeps a small dev split from moving them
    far, and a separable one from making them infinite.
    """
    scores = scores.double()
    free = torch.zeros(num_slopes + scores.shape[1], dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.LBFGS([free], max_iter=200, line_search_fn="strong_wolfe")

    def objective() -> float:
        loss = total_loss(scores * free[:num_slopes].exp() + free[num_slopes:]) + free.square().sum() / 2
        (free.grad,) = torch.autograd.grad(loss / len(scores), free)
        return loss.item() / len(scores)

    if len(scores) and scores.isfinite().all():
        optimizer.step(objective)
    found = free.detach().float()
    return found[:num_slopes].exp().expand(scores.shape[1]).clone(), found[num_slopes:].clone()
