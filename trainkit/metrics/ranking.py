"""Metrics that need every prediction."""

from typing import Any

import torch
from torch import Tensor

from trainkit.engine.scoring.metrics import MetricTotals
from trainkit.metrics.classes import OverClasses
from trainkit.registry import register


@register("metric", "auroc")
class Auroc(OverClasses):
    """The area under the ROC curve; with more than two classes, the mean of each against the rest."""

    def update(self, output: Any, target: Any) -> MetricTotals:
        scores, classes, _ = self.places(output, target)
        return {"scores": [scores.cpu()], "classes": [classes.cpu()]}

    def compute(self, totals: MetricTotals) -> float:
        scores, classes = torch.cat(totals["scores"]).double(), torch.cat(totals["classes"])
        if scores.isnan().any():
            return float("nan")
        if scores.dim() == 1 or scores.shape[1] == 2:
            return _area(scores if scores.dim() == 1 else scores[:, 1] - scores[:, 0], classes == 1)
        areas = [_area(column, classes == number) for number, column in enumerate(scores.log_softmax(1).T)]
        return float(torch.tensor(areas, dtype=torch.float64).nanmean())


def _area(scores: Tensor, is_positive: Tensor) -> float:
    """The chance that a positive outscores a negative, a tie counting half. NaN without one of the two."""
    negatives, positives = scores[~is_positive].sort().values, scores[is_positive]
    below, not_above = (torch.searchsorted(negatives, positives, right=right) for right in (False, True))
    return float((below + not_above).sum().double() / (2 * len(negatives) * len(positives)))
