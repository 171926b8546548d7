"""What stands between a model's calls of torch and the exporter."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import has_static_value
from torch.overrides import TorchFunctionMode


class Tracing(TorchFunctionMode):
    """Replaces the functions that the exporter translates wrongly, and watches the sizes that are to stay free.

    The exporter finds a fixed size only at the end, when nothing tells which line fixed it.
    """

    def __init__(self, inputs: Sequence[Tensor]) -> None:
        super().__init__()
        self.free = [size for tensor in inputs for size in tensor.shape if not has_static_value(size)]

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = _REWRITES.get(func, func)(*args, **kwargs or {})
        if any(map(has_static_value, self.free)):
            raise NotImplementedError("it would hold for one batch size or length only, as a Python loop over it does")
        return result


def _recurrent(
    operator: str,
    gates: Sequence[int],
    attributes: dict[str, Any],
    inputs: Tensor,
    initial: Tensor | Sequence[Tensor],
    weights: Sequence[Tensor],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    training: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Tensor, ...]:
    """One ONNX node a layer. The exporter would take the traced length for the length of every output.

    `gates` has torch's number of each gate, in ONNX's order.
    """
    states = [initial] if isinstance(initial, Tensor) else list(initial)  # each (layers * directions, batch, width)
    count, width, num_kinds = 1 + bidirectional, states[0].shape[2], 2 + 2 * has_biases
    if len(weights) != num_layers * count * num_kinds:
        raise NotImplementedError("ONNX's LSTM has no projections")
    attributes = {key: value * count if key == "activations" else value for key, value in attributes.items()}
    attributes |= {"hidden_size": width, "direction": "bidirectional" if bidirectional else "forward"}
    weights = [torch.cat([weight[gate * width : (gate + 1) * width] for gate in gates]) for weight in weights]
    hidden, finals = inputs.transpose(0, 1) if batch_first else inputs, []
    for layer in range(num_layers):
        own = weights[layer * count * num_kinds : (layer + 1) * count * num_kinds]
        across, back, *biases = (torch.stack(own[kind::num_kinds]) for kind in range(num_kinds))
        starts = [state[layer * count : (layer + 1) * count] for state in states]
        steps, *ends = torch.onnx.ops.symbolic_multi_out(
            operator,
            [hidden, across, back, torch.cat(biases, 1) if biases else None, None, *starts],
            attributes,
            dtypes=[hidden.dtype] * (1 + len(starts)),
            shapes=[(hidden.shape[0], *starts[0].shape), *(start.shape for start in starts)],
        )
        hidden = torch.cat(steps.unbind(1), 2)  # from (time, directions, batch, width)
        finals.append(ends)
    return hidden.transpose(0, 1) if batch_first else hidden, *map(torch.cat, zip(*finals, strict=True))


def _index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    """Not as ScatterND, whose threads in ONNX Runtime lose sums where an index repeats."""
    shape = [1] * source.dim()
    shape[dim] = -1
    return input.scatter_add(dim, index.view(shape).expand_as(source), source * alpha)


_REWRITES: dict[Any, Callable[..., Any]] = {
    torch.lstm: partial(_recurrent, "LSTM", (0, 3, 1, 2), {}),
    torch.gru: partial(_recurrent, "GRU", (1, 0, 2), {"linear_before_reset": 1}),
    torch.rnn_tanh: partial(_recurrent, "RNN", (0,), {}),
    torch.rnn_relu: partial(_recurrent, "RNN", (0,), {"activations": ["Relu"]}),
    torch.index_add: _index_add,
    Tensor.index_add: _index_add,
    Tensor.index_add_: lambda input, *args, **kwargs: input.copy_(_index_add(input, *args, **kwargs)),
}
