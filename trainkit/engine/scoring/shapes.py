"""Fits an output to its target, or says why it does not fit. Nothing is ever broadcast."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

from trainkit.engine.scoring.routing import parts_of
from trainkit.errors import InputError, listed

_AS_NUMBERS = (
    "they need the same shape, but the targets are classes."
    " If a table's labels are amounts, such as ratings, set data.label_type: numbers"
)
AS_CLASSES = "If a table's labels are classes, set data.label_type: classes"


class MisfitError(InputError):
    """Raised without a name, which the caller of the loss or metric adds."""


def describe(value: Any) -> str:
    if isinstance(value, Tensor):
        return str(tuple(value.shape))
    if parts := parts_of(value):
        return "{" + listed(f"{key}: {describe(item)}" for key, item in parts.items()) + "}"
    return "none" if value is None else type(value).__name__


def misfit(output: Any, target: Any, fix: str) -> MisfitError:
    return MisfitError(f"the output {describe(output)} and the target {describe(target)} do not fit; {fix}")


def as_tensors(output: Any, target: Any) -> tuple[Tensor, Tensor]:
    if not isinstance(output, Tensor) and not isinstance(output := parts_of(output).get("logits", output), Tensor):
        raise misfit(output, target, "pick a tensor with the option `output`")
    if target is None:
        raise misfit(output, target, "samples need a target: (inputs, target), or a key named by data.target")
    if not isinstance(target, Tensor):
        raise misfit(output, target, "targets must be numbers; pick one of several with the option `target`")
    return output, target


def same_shape(output: Any, target: Any) -> tuple[Tensor, Tensor]:
    """The target in the output's shape, from which it may differ in dimensions of size 1 alone."""
    output, target = as_tensors(output, target)
    if output.shape != target.shape and output.squeeze().shape != target.squeeze().shape:
        has_classes = output.dim() == 2 and target.shape == output.shape[:1] and not target.is_floating_point()
        raise misfit(output, target, _AS_NUMBERS if has_classes else "they need the same shape")
    return output, target.reshape(output.shape)


class ClassAxis:
    """Finds the classes in an output: at dimension 1, as torch has them, or last, as a Linear leaves them."""

    def __init__(self, dim: int | None) -> None:
        self.dim = dim

    def flatten(self, output: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Scores as (places, classes) and class numbers as (places,)."""
        if output.ndim == 2 and target.shape == output.shape[:1] and self.dim in (None, 1, -1):
            return output, target
        if target.dim() == output.dim() > 1 and 1 in (target.shape[1], target.shape[-1]):
            target = target.squeeze(1 if target.shape[1] == 1 else -1)
        dims = {dim % max(output.dim(), 1) for dim in ((1, -1) if self.dim is None else (self.dim,))}
        fitting = [dim for dim in dims if dim and output.shape[:dim] + output.shape[dim + 1 :] == target.shape]
        if not fitting:
            raise misfit(output, target, "the output needs the target's shape plus one dimension of classes")
        if len(fitting) > 1:
            raise MisfitError(
                f"in the output {describe(output)} the classes could be at dimension 1 or last;"
                " set its option class_dim to 1 or -1"
            )
        if output.dim() > 2:
            self.dim = fitting[0]  # a later batch may be as long as there are classes
        return output.movedim(fitting[0], -1).flatten(0, -2), target.flatten()


class BroadcastGuard(TorchFunctionMode):
    """Stops a user's own arithmetic from pairing every output of (N, 1) with every target of (N,)."""

    def __init__(self, output: Any, target: Any) -> None:
        super().__init__()
        self.output, self.target = output, target

    @staticmethod
    def is_needed(output: Any, target: Any) -> bool:
        if not (isinstance(output, Tensor) and isinstance(target, Tensor)) or len(target.shape) == 0:
            return False
        return len(target) > 1 and {output.shape, target.shape} == {(len(target),), (len(target), 1)}

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        pair = [arg for arg in args[:2] if isinstance(arg, Tensor)]
        if len(pair) == 2 and self.is_needed(*pair) and any(t is self.output or t is self.target for t in pair):
            name = func.__name__.strip("_")
            if name.endswith("_loss") or name.removeprefix("r") in ("sub", "add", "mul", "div", "truediv"):
                raise misfit(self.output, self.target, "they would broadcast to (N, N); squeeze the output")
        return func(*args, **(kwargs or {}))
