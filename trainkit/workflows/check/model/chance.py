"""The loss of a model that knows nothing, and the lowest that any could reach, where the loss is a familiar one."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from trainkit.data.survey.findings import Findings
from trainkit.engine.batches.batch import Batch
from trainkit.engine.scoring.shapes import as_tensors
from trainkit.engine.scoring.torch_losses import is_plain_sum
from trainkit.registry import is_built_in
from trainkit.training.trainer import Trainer
from trainkit.workflows.check.model.trial import Trial

FIRST_LOSS = "the first loss against chance"
_HIGH_FOR_CLASSES, _HIGH_FOR_ERRORS, _LOW = 3, 10, 0.2
_FEWEST_VALUES = 8
_OF_ERRORS = (nn.MSELoss, nn.L1Loss, nn.HuberLoss, nn.SmoothL1Loss)


class Scale(NamedTuple):
    chance: float
    blind: float  # of the best answer that is the same for all these samples
    floor: float
    high: float  # a first loss above this is suspect


def scale_of(trainer: Trainer, parts: Sequence[Batch]) -> Scale | None:
    """Of the weighted sum of the terms, if each is known."""
    objective, facts = trainer.train_step.objective, trainer.provenance.data["facts"]
    if objective.is_own and "num_tags" in facts and is_built_in(trainer.model):
        return _over_classes(torch.cat([part.target.flatten() for part in parts]), facts["num_tags"])
    terms = [(part.weight, _of_term(part.component, pairs)) for part, pairs in _selected(trainer, parts)]
    known = [[weight * value for value in scale] for weight, scale in terms if scale and weight >= 0]
    return Scale(*map(sum, zip(*known, strict=True))) if terms and len(known) == len(terms) else None


def check_first_loss(trainer: Trainer, trial: Trial, report: Findings) -> None:
    loss = trial.totals.scores()["loss"]
    report.model |= {"first_loss": loss, "chance_loss": None}
    _check_pairing(trainer, trial.first.parts[0], report)
    if trainer.options.updater or not (scale := scale_of(trainer, trial.first.parts)):
        why = "your updater decides on the loss" if trainer.options.updater else "chance is unknown for this loss"
        report.skip(FIRST_LOSS, why)
        return
    report.model["chance_loss"] = scale.chance
    against = f"the first loss is {loss:.4g}, where chance is {scale.chance:.4g}"
    if loss > scale.high:
        fix = "Standardize the inputs and any numeric targets, and start the last layer with smaller weights."
        report.warn("first_loss_high", against, fix)
    # A built-in model may start at the classes' shares, which is far below chance where one is rare.
    elif loss < _LOW * scale.chance and not (trainer.options.init_from or is_built_in(trainer.model)):
        fix = "Unless the model is pretrained, look for the target among its inputs, and check that the loss fits."
        report.warn("first_loss_low", against, fix)


def _check_pairing(trainer: Trainer, batch: Batch, report: Findings) -> None:
    """The slips that train without complaint, only badly."""
    for part, pairs in _selected(trainer, [batch]):
        if not isinstance(part.component, nn.CrossEntropyLoss | nn.NLLLoss):
            continue
        output = as_tensors(*pairs[0])[0].float()
        if isinstance(part.component, nn.NLLLoss) and not _sums_to_one(output.exp()):
            fix = "End the model with log_softmax, or use cross_entropy."
            report.warn("wrong_output", f"{part.name} takes log-probabilities, and the model gives none", fix)
        elif output.min() >= 0 and _sums_to_one(output):
            fix = "Remove the model's last softmax: the loss applies its own."
            report.warn("wrong_output", f"{part.name} takes logits, and the model gives probabilities", fix)


def _sums_to_one(values: Tensor) -> bool:
    return any(bool(((values.sum(dim) - 1).abs() < 0.02).all()) for dim in (1, -1))


def _selected(trainer: Trainer, parts: Sequence[Batch]) -> list[tuple[Any, list[tuple[Any, Any]]]]:
    """Each term, with its output and target in each micro-batch."""
    with trainer.eval_loop.evaluating():
        pairs = [(trainer.eval_loop.forward(part), part.to(trainer.device).target) for part in parts]
    return [(term, [term.select(*pair)[:2] for pair in pairs]) for term in trainer.train_step.objective.parts]


def _of_term(loss: Any, pairs: list[tuple[Any, Any]]) -> Scale | None:
    if type(loss) not in (nn.CrossEntropyLoss, nn.NLLLoss, nn.BCELoss, nn.BCEWithLogitsLoss, *_OF_ERRORS):
        return None
    output, target = as_tensors(*pairs[0])
    values = torch.cat([target.flatten() for _, target in pairs]).float()
    if is_plain_sum(loss) or not target.numel():
        return None
    if isinstance(loss, _OF_ERRORS):
        chance = float(loss(values.mean().expand_as(values), values))
        high = _HIGH_FOR_ERRORS ** (2 if isinstance(loss, nn.MSELoss) else 1) * chance
        return Scale(chance, chance, 0, high) if chance and len(values) >= _FEWEST_VALUES else None
    if isinstance(loss, nn.BCELoss | nn.BCEWithLogitsLoss):
        is_weighted = isinstance(loss, nn.BCEWithLogitsLoss) and loss.pos_weight is not None
        is_plain = not is_weighted and bool(((values == 0) | (values == 1)).all())
        return _over_classes(values, 2) if is_plain else None
    if target.is_floating_point():
        return None
    used = values[values != loss.ignore_index]
    smoothing = loss.label_smoothing if isinstance(loss, nn.CrossEntropyLoss) else 0
    return _over_classes(used, output.numel() // target.numel(), smoothing)


def _over_classes(labels: Tensor, count: int, smoothing: float = 0.0) -> Scale:
    def entropy(counts: Tensor) -> float:
        return float(torch.special.entr((1 - smoothing) * counts / counts.sum() + smoothing / count).sum())

    counts, chance = labels[labels >= 0].long().cpu().bincount(minlength=count), math.log(count)
    blind = entropy(counts) if counts.count_nonzero() > 1 else chance
    return Scale(chance, blind, entropy(torch.arange(count) == 0), min(_HIGH_FOR_CLASSES * chance, chance + 4))
