"""Metrics of how far numbers are from their targets."""

import math
from typing import Any

import torch
from torch import Tensor

from trainkit.engine.scoring.metrics import MetricTotals
from trainkit.engine.scoring.shapes import same_shape
from trainkit.registry import register


@register("metric", "mae")
class Mae:
    """The mean absolute error."""

    higher_is_better = False

    def update(self, output: Any, target: Any) -> MetricTotals:
        errors = _errors(output, target)
        return {"total": errors.abs().sum(), "count": errors.numel()}

    def compute(self, totals: MetricTotals) -> float:
        return float(totals["total"] / totals["count"])


@register("metric", "rmse")
class Rmse:
    """The root of the mean squared error."""

    higher_is_better = False

    def update(self, output: Any, target: Any) -> MetricTotals:
        errors = _errors(output, target)
        return {"total": errors.square().sum(), "count": errors.numel()}

    def compute(self, totals: MetricTotals) -> float:
        return math.sqrt(totals["total"] / totals["count"])


@register("metric", "r2")
class R2:
    """The share of the targets' variance that is explained; with several targets, the mean. NaN if they never vary."""

    higher_is_better = True

    def update(self, output: Any, target: Any) -> MetricTotals:
        errors = _errors(output, target)
        errors = errors.reshape(len(errors), -1)
        wanted = same_shape(output, target)[1].reshape(errors.shape).cpu().double()
        return {"errors": errors.square().sum(0), "targets": [wanted]}

    def compute(self, totals: MetricTotals) -> float:
        targets = torch.cat(totals["targets"])
        spread = (targets - targets.mean(0)).square().sum(0)
        varies = targets.amax(0) > targets.amin(0)
        return float((1 - totals["errors"].cpu() / spread)[varies].mean())


@register("metric", "pearson")
class Pearson:
    """The correlation of predictions and targets; with several targets, the mean. NaN if either never varies."""

    higher_is_better = True

    def update(self, output: Any, target: Any) -> MetricTotals:
        predicted, wanted = (side.reshape(len(side), -1).cpu().double() for side in same_shape(output, target))
        return {"predictions": [predicted], "targets": [wanted]}

    def compute(self, totals: MetricTotals) -> float:
        predicted, wanted = torch.cat(totals["predictions"]), torch.cat(totals["targets"])
        if predicted.isnan().any():
            return math.nan
        columns = zip(predicted.T, wanted.T, strict=True)
        return float(torch.stack([self.correlation(*pair) for pair in columns]).nanmean())

    def correlation(self, predicted: Tensor, wanted: Tensor) -> Tensor:
        first, second = (side - side[0] for side in (predicted, wanted))  # so that a constant is exactly 0
        first, second = first - first.mean(), second - second.mean()
        correlation: Tensor = first @ second / (first.norm() * second.norm())
        return correlation.clamp(-1, 1)


@register("metric", "spearman")
class Spearman(Pearson):
    """The correlation of the ranks of predictions and targets. Ties share their mean rank."""

    def correlation(self, predicted: Tensor, wanted: Tensor) -> Tensor:
        return super().correlation(_ranks(predicted), _ranks(wanted))


def _ranks(values: Tensor) -> Tensor:
    _, places, counts = values.unique(return_inverse=True, return_counts=True)
    ranks: Tensor = counts.cumsum(0).double() - counts.double() / 2
    return ranks[places]


def _errors(output: Any, target: Any) -> Tensor:
    predicted, wanted = same_shape(output, target)
    return predicted - wanted if predicted.is_mps else predicted.double() - wanted.double()
