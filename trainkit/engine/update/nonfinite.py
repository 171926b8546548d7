"""Finds where a NaN or an infinity first appeared."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from torch import Tensor, nn

from trainkit.engine.batches.batch import Batch, tensors_in
from trainkit.engine.devices.dtensors import whole
from trainkit.engine.scoring.objective import Objective


class NonFiniteError(Exception):
    """Ends an update before the optimizer sees the gradients. `locate` runs the batch again to find the cause."""

    def __init__(self, what: str, locate: Callable[[], str]) -> None:
        self.what = what  # loss or gradient
        self.locate = locate


def locate_in_forward(model: nn.Module, parts: Sequence[Batch], run: Callable[[Batch], Any]) -> str:
    found: list[str] = []

    def watch(name: str, module: nn.Module, inputs: Any, output: Any) -> None:
        if not found and not _is_finite(output):
            found.append(f"first in the output of {name or 'the model'} ({type(module).__name__})")

    with ExitStack() as hooks:
        for name, module in model.named_modules():
            with suppress(RuntimeError):  # a scripted module takes no hook
                hooks.enter_context(module.register_forward_hook(partial(watch, name)))
        for part in parts:
            run(part)
    causes = found or ["first in the loss itself, after every layer"]
    if not _is_finite([part.inputs for part in parts]):
        causes.append("the batch's inputs hold NaN or infinity")
    if not _is_finite([part.target for part in parts]):
        causes.append("the batch's target holds NaN or infinity")
    return "; ".join(causes)


def locate_in_gradients(objective: Objective) -> str:
    """The backward pass runs from the last layer to the first, so the last one named is the first affected."""
    for name, parameter in reversed(objective.named_parameters().items()):
        if parameter.grad is not None and not _is_finite(parameter.grad):
            return f"first in the gradient of {name}"
    return "its values are finite, but so large that their norm overflows"


def dense_values(tensor: Tensor) -> Tensor:
    return tensor.coalesce().values() if tensor.is_sparse else tensor


def _is_finite(value: Any) -> bool:
    return all(bool(dense_values(whole(tensor)).isfinite().all()) for tensor in tensors_in(value))
