"""Gives torch's own losses their true denominators, and checks their shapes."""

import copy
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from trainkit.engine.devices.transfers import on_host
from trainkit.engine.protocols import attributes_of
from trainkit.engine.scoring.shapes import ClassAxis, MisfitError, as_tensors, misfit, same_shape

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
    function, keywords = (loss.func, loss.keywords) if isinstance(loss, partial) else (loss, {})
    if inspect.isfunction(function) and function in _MODULE_OF:
        loss = _MODULE_OF[function](**keywords)
    forward = type(loss).forward if isinstance(loss, nn.Module) else None
    if forward in (nn.CrossEntropyLoss.forward, nn.NLLLoss.forward) and loss.reduction != "sum":
        axis = getattr(loss, "class_axis", None) or ClassAxis(1)
        return lambda output, target: _over_classes(loss, axis, *as_tensors(output, target))
    if any(forward is kind.forward for kind in _ELEMENTWISE):
        return lambda output, target: _over_elements(loss, *same_shape(output, target))
    return loss  # type: ignore[no-any-return]


def weighted(loss: Any, adapted: Callable[[Any, Any], Any], weights: Tensor, output: Any, target: Any) -> "Counted":
    """The total and the count of a mean in which each sample counts by its weight."""
    shares = weights
    if isinstance(loss, nn.CrossEntropyLoss | nn.NLLLoss) and adapted is not loss:
        scores, classes = as_tensors(output, target)
        values, used = _unreduced(loss)(scores.float(), classes), classes.ne(loss.ignore_index)
        shares = weights * used * (1 if loss.weight is None else loss.weight[classes * used])
    else:
        values = adapted(output, target)
    if not isinstance(values, Tensor) or values.shape[:1] != weights.shape:
        raise MisfitError("with data.weight, a loss must return a tensor with a value or a row for each sample")
    by_sample = values.float().reshape(len(weights), -1)
    return Counted((by_sample.sum(1) * weights).sum(), shares.sum() * by_sample.shape[1])


def is_plain_sum(loss: Any) -> bool:
    """A sum over the batch has no count, so the parts of a split batch could not be weighted."""
    return (loss.keywords if isinstance(loss, partial) else attributes_of(loss)).get("reduction") == "sum"


def _over_elements(loss: Any, output: Tensor, target: Tensor) -> Tensor:
    is_autocast = torch.is_autocast_enabled(output.device.type)
    target = target.to(torch.promote_types(output.dtype, torch.float32) if is_autocast else output.dtype)
    if is_autocast and isinstance(loss, nn.BCELoss):  # which CUDA's autocast refuses
        with torch.autocast(output.device.type, enabled=False):
            return _over_elements(loss, output.to(target.dtype), target)
    return _unreduced(loss)(output, target) if loss.reduction == "mean" else loss(output, target)  # type: ignore[no-any-return]


def _over_classes(loss: Any, axis: ClassAxis, output: Tensor, target: Tensor) -> Any:
    if target.is_floating_point():
        if target.shape != output.shape:
            raise misfit(output, target, "the target must be whole class numbers, or a probability per class")
        dim = axis.dim or 1
        return _unreduced(loss)(output.movedim(dim, 1), target.movedim(dim, 1))
    scores, classes = axis.flatten(output, target if target.dtype is torch.int64 else target.long())
    weight, ignored = loss.weight, loss.ignore_index
    if weight is not None and len(weight) != scores.shape[1]:
        raise misfit(output, target, f"there are {len(weight)} class weights for {scores.shape[1]} classes")
    if scores.dtype is not torch.float32 and scores.element_size() < 4:  # a sum in half precision would be coarse
        scores, weight = scores.float(), None if weight is None else weight.float()
    try:
        if not target.is_cpu and _outside(on_host(target), scores.shape[1], ignored):
            # CUDA's kernel would fail an assertion and lose the device, and MPS's checks nothing.
            for number in _outside(target, scores.shape[1], ignored):  # unless the model has changed its target
                raise IndexError(f"Target {number} is out of bounds.")
        if isinstance(loss, nn.NLLLoss):
            total = functional.nll_loss(scores, classes, weight, None, ignored, None, "sum")
        else:
            total = functional.cross_entropy(scores, classes, weight, None, ignored, None, "sum", loss.label_smoothing)
    except IndexError as error:
        problem = f"{str(error).rstrip('.').lower()}: classes are numbered 0 to {scores.shape[1] - 1}"
        raise misfit(output, target, problem) from None
    if weight is None and classes.is_cpu and classes.numel() <= 512:  # two operations on tensors would take longer
        return Counted(total, classes.numel() - classes.tolist().count(ignored))
    used = classes.ne(ignored)
    return Counted(total, used.count_nonzero() if weight is None else (weight[classes * used] * used).sum())


def _outside(classes: Tensor, count: int, ignored: int) -> list[int]:
    return classes[((classes < 0) | (classes >= count)) & (classes != ignored)][:1].tolist()


class Counted(NamedTuple):
    """A total and a count that need no checking."""

    total: Tensor
    number: Tensor | int


def _unreduced(loss: Any) -> Any:
    twin = copy.copy(loss)
    twin.reduction = "none"
    return twin
