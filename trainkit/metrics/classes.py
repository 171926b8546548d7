"""Metrics of an output that has a score for each class."""

from dataclasses import dataclass
from typing import Annotated, Any

import torch
from torch import Tensor
from torch.nn import functional

from trainkit.engine.scoring.metrics import MetricTotals
from trainkit.engine.scoring.shapes import AS_CLASSES, ClassAxis, as_tensors, misfit
from trainkit.heads import SetHead
from trainkit.heads.classes import ClassHead, SingleScore, decided, num_beyond_probabilities
from trainkit.registry import register
from trainkit.signature import about


@dataclass(eq=False)
class OverClasses:
    ignore_index: Annotated[int, about("a target that is left out")] = -100
    class_dim: Annotated[int | None, about("where the output has its classes; default: 1 or last, as fits")] = None
    unseen_index: Annotated[int | None, about("the target of a label that train lacks, a miss")] = None
    num_tags: Annotated[int | None, about("of a tagger: only so many of the first classes are predicted")] = None

    higher_is_better = True
    takes_sets = True

    def __post_init__(self) -> None:
        self.axis = ClassAxis(self.class_dim)
        self.single_score: SingleScore | None = None  # set from the loss, where that tells
        self.head: ClassHead | SetHead | None = None

    def as_sets(self, output: Any, target: Any) -> tuple[Tensor, Tensor] | None:
        """Scores and truths as (samples, labels), where a sample has any number of labels."""
        output, target = as_tensors(output, target)
        is_by_label = isinstance(self.head, SetHead) or self.single_score
        if not (is_by_label and output.dim() == 2 and output.shape == target.shape and output.shape[1] > 1):
            return None
        if not bool(((target == 0) | (target == 1)).all()):
            raise misfit(output, target, "for sets of labels, targets must be 0 or 1")
        return output, target.bool()

    def places(self, output: Any, target: Any) -> tuple[Tensor, Tensor, int]:
        """Scores as (places, classes), or (places,) for one of two; targets; and the number of classes.

        A label that train lacks becomes one class more, which is never predicted.
        """
        output, target = as_tensors(output, target)
        is_binary = output.numel() == target.numel() and (output.dim() < 2 or 1 in (output.shape[1], output.shape[-1]))
        scores, classes = (output.flatten(), target.flatten()) if is_binary else self.axis.flatten(output, target)
        num_classes = 2 if is_binary else scores.shape[1]
        unseen = classes == self.unseen_index if self.unseen_index is not None else torch.zeros_like(classes).bool()
        used = (classes != self.ignore_index) | unseen
        fits = (classes >= 0) & (classes < num_classes) & (classes == classes.long())
        if not bool((fits | unseen | ~used).all()):
            fix = f"targets must be classes from 0 to {num_classes - 1}, or ignore_index"
            raise misfit(output, target, f"{fix}. {AS_CLASSES}" if target.is_floating_point() else fix)
        return scores[used], classes.long().masked_fill(unseen, num_classes)[used], num_classes


class _OfDecisions(OverClasses):
    """Where the loss does not tell what single scores are, they are counted both ways until the split does."""

    takes_sets = False

    def update(self, output: Any, target: Any) -> MetricTotals:
        if sets := self.as_sets(output, target):
            return self._of_sets(*sets)
        scores, classes, num_classes = self.places(output, target)
        totals = {"num_nan": scores.isnan().sum()}
        if scores.dim() == 2 and isinstance(self.head, ClassHead):
            return totals | {"counts": _counts(self.head.decided(scores), classes, num_classes)}
        if scores.dim() == 2 or self.single_score:
            scores = scores[:, : self.num_tags] if scores.dim() == 2 else scores
            return totals | {"counts": _counts(decided(scores, self.single_score), classes, num_classes)}
        return totals | {
            "counts": _counts(decided(scores, "logit"), classes, 2),
            "as_probabilities": _counts(decided(scores, "probability"), classes, 2),
            "num_outside": num_beyond_probabilities(scores),
        }

    def _of_sets(self, scores: Tensor, actual: Tensor) -> MetricTotals:
        if not self.takes_sets:
            raise misfit(scores, actual, "it is not for sets of labels; use micro_f1 or macro_f1")
        if isinstance(self.head, SetHead):
            picked = self.head.decisions.are_above(scores)
        else:
            picked = decided(scores.flatten(), self.single_score).view_as(scores).bool()
        counts = torch.stack([picked & actual, picked, actual]).sum(1)
        whole = {"num_sets": len(scores), "num_equal": (picked == actual).all(1).sum()}
        return {"num_nan": scores.isnan().sum(), "counts": counts, **whole}

    def counts(self, totals: MetricTotals) -> Tensor:
        """(hits, predicted, actual) by class. NaN if a score was: argmax would pass that off as a decision."""
        counts: Tensor = totals["counts" if totals.get("num_outside", 1) else "as_probabilities"].cpu().double()
        return counts * torch.nan if totals["num_nan"] else counts


def _counts(predicted: Tensor, actual: Tensor, num_classes: int) -> Tensor:
    groups = (actual[predicted == actual], predicted, actual)
    return torch.stack([torch.bincount(group, minlength=num_classes + 1) for group in groups])


@register("metric", "accuracy")
class Accuracy(_OfDecisions):
    """The share of targets whose class is predicted; of sets, the share that is wholly right."""

    takes_sets = True

    def compute(self, totals: MetricTotals) -> float:
        hits, _, actual = self.counts(totals)
        if "num_sets" in totals and not totals["num_nan"]:
            return float(totals["num_equal"]) / float(totals["num_sets"])
        return float(hits.sum() / actual.sum())


class _ByClass(_OfDecisions):
    """A ratio for each class, which is 0 where it is undefined, as in scikit-learn."""

    takes_sets = True

    def ratio(self, hits: Tensor, predicted: Tensor, actual: Tensor) -> tuple[Tensor, Tensor]:
        return 2 * hits, predicted + actual

    def by_class(self, totals: MetricTotals) -> Tensor:
        above, below = self.ratio(*self.counts(totals))
        return above / below.clamp(min=1)

    def compute(self, totals: MetricTotals) -> float:
        _, predicted, actual = self.counts(totals)
        return float(self.by_class(totals)[(predicted + actual != 0) | ("num_sets" in totals)].mean())


@register("metric", "macro_f1")
class MacroF1(_ByClass):
    """The mean F1 of the classes that occur among the targets or the predictions, or of all labels of a set."""


@register("metric", "micro_f1")
class MicroF1(_ByClass):
    """The F1 of all labels counted together, so that a common label weighs more. For sets of labels."""

    def compute(self, totals: MetricTotals) -> float:
        above, below = self.ratio(*self.counts(totals).sum(1))
        return float(above / below.clamp(min=1))


class _OfPositive(_ByClass):
    def compute(self, totals: MetricTotals) -> float:
        by_class = self.by_class(totals)
        if "num_sets" in totals or len(by_class) != 3:  # two classes, and the one that train lacks
            return super().compute(totals)
        return float(by_class[self.head.positive if isinstance(self.head, ClassHead) else 1])


@register("metric", "f1")
class F1(_OfPositive):
    """The F1 of the positive class; with more than two classes or a set, the mean of each."""


@register("metric", "precision")
class Precision(_OfPositive):
    """The share of positive predictions that are right; with more than two classes or a set, the mean of each."""

    def ratio(self, hits: Tensor, predicted: Tensor, actual: Tensor) -> tuple[Tensor, Tensor]:
        return hits, predicted


@register("metric", "recall")
class Recall(_OfPositive):
    """The share of positive samples that are found; with more than two classes or a set, the mean of each."""

    def ratio(self, hits: Tensor, predicted: Tensor, actual: Tensor) -> tuple[Tensor, Tensor]:
        return hits, actual


@register("metric", "balanced_accuracy")
class BalancedAccuracy(_OfDecisions):
    """The mean recall of the classes that occur among the targets."""

    def compute(self, totals: MetricTotals) -> float:
        hits, _, actual = self.counts(totals)
        return float((hits / actual)[actual != 0].mean())


@register("metric", "mcc")
class Mcc(_OfDecisions):
    """Matthews' correlation of predicted and true classes: 1 is perfect, and guessing or one constant class is 0."""

    def compute(self, totals: MetricTotals) -> float:
        hits, predicted, actual = self.counts(totals)
        count = actual.sum()
        spread = (count**2 - predicted @ predicted) * (count**2 - actual @ actual)
        return float((hits.sum() * count - predicted @ actual) / spread.sqrt()) if spread else 0.0


@register("metric", "perplexity")
class Perplexity:
    """The exponential of the cross entropy per token. Logits are last; a target of -100 is left out."""

    higher_is_better = False

    def update(self, output: Any, target: Any) -> MetricTotals:
        logits, target = as_tensors(output, target)
        if logits.shape == target.shape and target.dim() > 1:  # the targets' log-probabilities, as token_nll takes
            return {"total": -logits.sum(), "count": (target != -100).sum()}
        if logits.shape[:-1] != target.shape:
            raise misfit(logits, target, "the output needs the target's shape plus a last dimension of tokens")
        losses = functional.cross_entropy(logits.flatten(0, -2), target.flatten().long(), reduction="none")
        return {"total": losses.sum(), "count": (target != -100).sum()}

    def compute(self, totals: MetricTotals) -> float:
        return float((totals["total"] / totals["count"]).exp())
