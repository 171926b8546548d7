"""The output of the best predictor that ignores its inputs: train's shares of the labels, or its mean."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from trainkit.heads.classes import ClassHead
from trainkit.heads.columns import ColumnsHead, mask_key
from trainkit.heads.head import Head
from trainkit.heads.numbers import NumberHead
from trainkit.heads.quantiles import QuantileHead
from trainkit.heads.sets import SetHead
from trainkit.heads.tags import TagHead

Constant = Callable[[Any], Any]
"""From a batch's target, of which it uses only the shape, to an output."""

_UNSEEN = 0.01  # the count of a label that the targets lack, so that a loss stays finite


def trivial_output(head: Head, targets: Sequence[Any]) -> Constant | None:
    """From the targets of training batches. None for a head of the user's."""
    if isinstance(head, ColumnsHead):
        own = {name: [target[name][target[mask_key(name)]] for target in targets] for name in head.heads}
        constants = {name: trivial_output(one, own[name]) for name, one in head.heads.items()}
        return lambda target: {name: constant(target[name]) for name, constant in constants.items() if constant}
    if isinstance(head, SetHead):
        return lambda target: head.priors.expand(target.shape)
    if not isinstance(head, NumberHead | ClassHead | TagHead):
        return None
    values = torch.cat([target.flatten() for target in targets])
    if isinstance(head, QuantileHead):
        quantiles = values.quantile(torch.tensor(head.levels))
        return lambda target: head.as_output(quantiles.expand(len(target), -1))
    if isinstance(head, NumberHead):
        mean = values.double().mean().float()
        return lambda target: mean.expand(target.shape)
    counts = (
        values[values >= 0]
        .long()
        .bincount(minlength=len(head.labels) if isinstance(head, TagHead) else len(head.names or ()))
    )
    logits = (counts + _UNSEEN).log().log_softmax(0)
    return lambda target: logits.expand(*target.shape, -1)
