"""Gives torch's own losses their true denominators, and checks their shapes."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from trainkit.engine.shapes import ClassAxis, as_tensors, misfit, same_shape

_ELEMENTWISE = (
    nn.MSELoss,
    nn.L1Loss,
    nn.SmoothL1Loss,
    nn.HuberLoss,
    nn.BCELoss,
    nn.BCEWithLogitsLoss,
    nn.PoissonNLLLoss,
    nn.SoftMarginLoss,
    nn.KLDivLoss,
)
_MODULE_OF: dict[Any, type[nn.Module]] = {
    functional.cross_entropy: nn.CrossEntropyLoss,
    functional.nll_loss: nn.NLLLoss,
    functional.mse_loss: nn.MSELoss,
    functional.l1_loss: nn.L1Loss,
    functional.smooth_l1_loss: nn.SmoothL1Loss,
    functional.huber_loss: nn.HuberLoss,
    functional.binary_cross_entropy: nn.BCELoss,
    functional.binary_cross_entropy_with_logits: nn.BCEWithLogitsLoss,
}


def adapt(loss: Any) -> Callable[[Any, Any], Any]:
    """A function that returns totals or per-element losses. Anything but a plain torch loss is unchanged."""
    if callable(loss) and not isinstance(loss, nn.Module) and (module := _MODULE_OF.get(getattr(loss, "func", loss))):
        loss = module(**getattr(loss, "keywords", {}))
    forward = getattr(type(loss), "forward", None)
    if forward in (nn.CrossEntropyLoss.forward, nn.NLLLoss.forward) and loss.reduction != "sum":
        axis = getattr(loss, "class_axis", None) or ClassAxis(1)
        return lambda output, target: _over_classes(loss, axis, *as_tensors(output, target))
    if any(forward is kind.forward for kind in _ELEMENTWISE):
        return lambda output, target: _over_elements(loss, *same_shape(output, target))
    return loss  # type: ignore[no-any-return]


def is_plain_sum(loss: Any) -> bool:
    """A sum over the batch has no count, so the parts of a split batch could not be weighted."""
    return getattr(loss, "keywords", getattr(loss, "__dict__", {})).get("reduction") == "sum"


def _over_elements(loss: Any, output: Tensor, target: Tensor) -> Tensor:
    target = target.to(torch.promote_types(output.dtype, torch.float32) if _autocast(output) else output.dtype)
    return _unreduced(loss)(output, target) if loss.reduction == "mean" else loss(output, target)  # type: ignore[no-any-return]


def _over_classes(loss: Any, axis: ClassAxis, output: Tensor, target: Tensor) -> Any:
    if target.is_floating_point():
        if target.shape != output.shape:
            raise misfit(output, target, "the target must be whole class numbers, or a probability per class")
        dim = axis.dim or 1
        return _unreduced(loss)(output.movedim(dim, 1), target.movedim(dim, 1))
    scores, classes = axis.flatten(output, target.long())
    if loss.weight is not None and len(loss.weight) != scores.shape[1]:
        raise misfit(output, target, f"there are {len(loss.weight)} class weights for {scores.shape[1]} classes")
    try:
        losses = _unreduced(loss)(scores, classes)
    except IndexError as error:
        problem = f"{str(error).rstrip('.').lower()}: classes are numbered 0 to {scores.shape[1] - 1}"
        raise misfit(output, target, problem) from None
    used = classes != loss.ignore_index
    return losses, used.sum() if loss.weight is None else (loss.weight[classes * used] * used).sum()


def _unreduced(loss: Any) -> Any:
    twin = copy.copy(loss)
    twin.reduction = "none"
    return twin


def _autocast(tensor: Tensor) -> bool:
    return torch.is_autocast_enabled(tensor.device.type)
