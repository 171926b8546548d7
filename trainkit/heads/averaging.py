"""The mean of several models' outputs, as the first one's head reads it. Labels are matched by name."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from trainkit.engine.scoring.routing import parts_of
from trainkit.heads.classes import ClassHead
from trainkit.heads.columns import ColumnsHead
from trainkit.heads.head import Head
from trainkit.heads.numbers import NumberHead
from trainkit.heads.quantiles import QUANTILES, QuantileHead
from trainkit.heads.sets import SetHead
from trainkit.heads.tags import TagHead

_LEAST = 1e-30  # of a probability, so that its logarithm is finite


def num_labels(head: Head | None) -> int:
    return sum(map(num_labels, head.heads.values())) if isinstance(head, ColumnsHead) else len(_names(head))


def share_thresholds(heads: Sequence[Any]) -> None:
    """Gives the first head, for each label, the mean of the thresholds that the models have fitted for it."""
    first = heads[0]
    for name in first.heads if isinstance(first, ColumnsHead) else ():
        share_thresholds([head.heads[name] for head in heads])
    if isinstance(first, ClassHead | SetHead) and first.decisions.asked.fits_threshold:
        found = [head.decisions.thresholds() for head in heads]
        means = [fmean(own[name] for own in found if name in own) for name in first.decisions.names]
        first.decisions.cuts = torch.tensor(means, dtype=torch.float64).logit()


def averaged(heads: Sequence[Any], key: int | str | None, outputs: Sequence[Any]) -> Any:
    """`heads` has each model's. Of an output with parts, they read `logits`, or else the part `key`."""
    first = heads[0]
    if isinstance(first, ColumnsHead):
        return {
            name: _of_scores([head.heads[name] for head in heads], [output[name] for output in outputs])
            for name in first.heads
        }
    if isinstance(first, QuantileHead):
        return first.as_output(_of_scores(heads, [output[QUANTILES] for output in outputs]))
    if isinstance(outputs[0], Tensor):
        return _of_scores(heads, outputs)
    parts = list(map(parts_of, outputs))
    result = {name: _plain_mean([part[name] for part in parts]) for name in parts[0]}
    if isinstance(first, TagHead) and "marginals" in result:  # then the logits hold only the tags that were chosen
        result["marginals"] = _by_name(heads, [part["marginals"] for part in parts])
        result["logits"] = _as_logits(result["marginals"], parts[0]["logits"])
    elif (name := "logits" if "logits" in result else str(key)) in result:
        result[name] = _of_scores(heads, [part[name] for part in parts])
    return result


def _of_scores(heads: Sequence[Any], scores: Sequence[Tensor]) -> Tensor:
    first = heads[0]
    if isinstance(first, NumberHead):
        return _plain_mean([own + (head.offset - first.offset) for head, own in zip(heads, scores, strict=True)])  # type: ignore[no-any-return]
    if isinstance(first, SetHead):
        return _by_name(heads, [own.double().sigmoid() for own in scores]).logit(1e-15).float()
    has_classes = isinstance(first, ClassHead) and scores[0].dim() == 2 and scores[0].shape[1] > 1
    if not (has_classes or isinstance(first, TagHead)):
        return _plain_mean(scores)  # type: ignore[no-any-return]
    shares = [
        own[..., : len(_names(head)) or None].float().softmax(-1) for head, own in zip(heads, scores, strict=True)
    ]
    return _as_logits(_by_name(heads, shares), scores[0])


def _by_name(heads: Sequence[Any], probabilities: Sequence[Tensor]) -> Tensor:
    """A label that a model does not know has no probability there."""
    if not (names := _names(heads[0])):
        return torch.stack(list(probabilities)).mean(0)
    aligned = []
    for head, own in zip(heads, probabilities, strict=True):
        places = {name: place for place, name in enumerate(_names(head))}
        aligned.append(torch.nn.functional.pad(own, (0, 1))[..., [places.get(name, -1) for name in names]])
    return torch.stack(aligned).mean(0)


def _as_logits(probabilities: Tensor, like: Tensor) -> Tensor:
    padded = torch.nn.functional.pad(probabilities, (0, like.shape[-1] - probabilities.shape[-1]))
    return padded.clamp(min=_LEAST).log()


def _plain_mean(values: Sequence[Any]) -> Any:
    """The first, if they are no numbers of one shape."""
    are_alike = all(isinstance(it, Tensor) and it.is_floating_point() and it.shape == values[0].shape for it in values)
    return torch.stack(list(values)).float().mean(0) if are_alike else values[0]


def _names(head: Head | None) -> Sequence[str]:
    if isinstance(head, TagHead):
        return head.labels[: head.num_tags]
    return (head.names or ()) if isinstance(head, ClassHead | SetHead) else ()
