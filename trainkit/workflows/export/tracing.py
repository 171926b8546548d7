"""What stands between a model's calls of torch and the exporter."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import has_static_value
from torch.overrides import TorchFunctionMode

from trainkit.workflows.export.recurrent import Rewrites


class Tracing(TorchFunctionMode):
    """Replaces the functions that the exporter translates wrongly, and watches the sizes that are to stay free.

    The exporter finds a fixed size only at the end, when nothing tells which line fixed it.
    """

    def __init__(self, inputs: Sequence[Tensor], rewrites: Rewrites) -> None:
        super().__init__()
        self.rewrites = _REWRITES | rewrites
        self.free = [size for tensor in inputs for size in tensor.shape if not has_static_value(size)]

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = self.rewrites.get(func, func)(*args, **kwargs or {})
        if any(map(has_static_value, self.free)):
            raise NotImplementedError("it would hold for one batch size or length only, as a Python loop over it does")
        return result


def _index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    """Not as ScatterND, whose threads in ONNX Runtime lose sums where an index repeats."""
    shape = [1] * source.dim()
    shape[dim] = -1
    return input.scatter_add(dim, index.view(shape).expand_as(source), source * alpha)


_REWRITES: Rewrites = {
    torch.index_add: _index_add,
    Tensor.index_add: _index_add,
    Tensor.index_add_: lambda input, *args, **kwargs: input.copy_(_index_add(input, *args, **kwargs)),
}
