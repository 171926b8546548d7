"""Metrics of how well the probabilities of classes rank the samples, and how true they are."""

from dataclasses import dataclass
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor

from trainkit.engine.scoring.metrics import MetricTotals
from trainkit.heads.classes import num_beyond_probabilities
from trainkit.metrics.classes import OverClasses
from trainkit.registry import register
from trainkit.signature import about


class _OfScores(OverClasses):
    """Keeps every score until the split ends."""

    def update(self, output: Any, target: Any) -> MetricTotals:
        scores, classes = self.as_sets(output, target) or self.places(output, target)[:2]
        return {"scores": [scores.cpu()], "classes": [classes.cpu()]}

    def compute(self, totals: MetricTotals) -> float:
        scores, classes = torch.cat(totals["scores"]).double(), torch.cat(totals["classes"])
        if scores.isnan().any():
            return float("nan")
        if classes.dim() == 2:  # each label of a set is a matter of two classes
            return _mean([self.score(one, truth.long()) for one, truth in zip(scores.T, classes.T, strict=True)])
        return self.score(scores, classes)

    def score(self, scores: Tensor, classes: Tensor) -> float:
        raise NotImplementedError


@register("metric", "auroc")
class Auroc(_OfScores):
    """The area under the ROC curve; with more than two classes, the mean of each against the rest."""

    def score(self, scores: Tensor, classes: Tensor) -> float:
        if _has_two_classes(scores):
            return area_under_roc(_lead_of_second(scores), classes == 1)
        return _mean(
            [area_under_roc(column, classes == number) for number, column in enumerate(scores.log_softmax(1).T)]
        )


@register("metric", "average_precision")
@dataclass(eq=False)
class AveragePrecision(_OfScores):
    """The area under the precision-recall curve; with more than two classes, the mean of each against the rest."""

    positive_index: Annotated[int, Field(ge=0, le=1), about("of two classes, the one of interest")] = 1

    def score(self, scores: Tensor, classes: Tensor) -> float:
        if _has_two_classes(scores):
            lead = _lead_of_second(scores)
            return average_precision(lead if self.positive_index else -lead, classes == self.positive_index)
        columns = enumerate(scores.log_softmax(1).T)
        return _mean([average_precision(column, classes == number) for number, column in columns])


@register("metric", "calibration_error")
@dataclass(eq=False)
class CalibrationError(_OfScores):
    """The mean gap between the probability of the likeliest class and how often it is right, over bins."""

    bins: Annotated[int, Field(ge=1, le=10_000), about("of equal width, from 0 to 1")] = 15

    higher_is_better = False

    def score(self, scores: Tensor, classes: Tensor) -> float:
        if scores.dim() == 2:
            probabilities = scores[:, : self.num_tags].softmax(1)
        else:
            is_logit = self.single_score == "logit" or num_beyond_probabilities(scores)
            second = scores.sigmoid() if is_logit else scores
            probabilities = torch.stack([1 - second, second], 1)
        confidence, likeliest = probabilities.max(1)
        bins = ((confidence * self.bins).ceil().long() - 1).clamp(min=0)
        gaps = torch.bincount(bins, confidence - (likeliest == classes).double())
        return float(gaps.abs().sum() / len(classes))


def _has_two_classes(scores: Tensor) -> bool:
    return scores.dim() == 1 or scores.shape[1] == 2


def _lead_of_second(scores: Tensor) -> Tensor:
    return scores if scores.dim() == 1 else scores[:, 1] - scores[:, 0]


def _mean(by_class: list[float]) -> float:
    return float(torch.tensor(by_class, dtype=torch.float64).nanmean())


def area_under_roc(scores: Tensor, is_positive: Tensor) -> float:
    """The chance that a positive outscores a negative, a tie counting half. NaN without one of the two."""
    negatives, positives = scores[~is_positive].sort().values, scores[is_positive]
    below, not_above = (torch.searchsorted(negatives, positives, right=right) for right in (False, True))
    return float((below + not_above).sum().double() / (2 * len(negatives) * len(positives)))


def average_precision(scores: Tensor, is_positive: Tensor) -> float:
    """The mean over the positives of the precision among all that score as high. NaN without a positive."""
    everyone, positives = scores.sort().values, scores[is_positive].sort().values
    hits, picked = (len(among) - torch.searchsorted(among, positives) for among in (positives, everyone))
    return float((hits.double() / picked).mean())
