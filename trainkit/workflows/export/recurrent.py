"""Recurrent layers as ONNX's own nodes. The exporter would take the traced length for the length of every output.

While it is traced, a packed sequence keeps its padding: its data is (time, batch, ...).
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

Rewrites = dict[Any, Callable[..., Any]]


@contextmanager
def recurrent_rewrites(model: nn.Module) -> Iterator[Rewrites]:
    recurrence = _Recurrence()
    with ExitStack() as hooks:
        for module in model.modules():
            if isinstance(module, nn.RNNBase):
                hooks.enter_context(module.register_forward_pre_hook(recurrence.unpack))
                hooks.enter_context(module.register_forward_hook(recurrence.repack))
        yield {
            torch.lstm: partial(recurrence.layers, "LSTM", (0, 3, 1, 2), {}),
            torch.gru: partial(recurrence.layers, "GRU", (1, 0, 2), {"linear_before_reset": 1}),
            torch.rnn_tanh: partial(recurrence.layers, "RNN", (0,), {}),
            torch.rnn_relu: partial(recurrence.layers, "RNN", (0,), {"activations": ["Relu"]}),
            torch._pack_padded_sequence: _pack,
            torch._pad_packed_sequence: _pad,
        }


class _Recurrence:
    """A module that is given a packed sequence runs on the padded one, and its lengths wait here for the node."""

    def __init__(self) -> None:
        self._packed: PackedSequence | None = None

    def unpack(self, module: Any, args: tuple[Any, ...]) -> tuple[Any, ...]:
        self._packed = args[0] if args and isinstance(args[0], PackedSequence) else None
        if self._packed is None:
            return args
        padded = _picked(self._packed.data, 1, self._packed.unsorted_indices)
        return padded.transpose(0, int(module.batch_first)), *args[1:]

    def repack(self, module: Any, args: Any, result: tuple[Any, Any]) -> tuple[Any, Any]:
        packed, self._packed = self._packed, None
        if packed is None:
            return result
        data = _picked(result[0].transpose(0, int(module.batch_first)), 1, packed.sorted_indices)
        return packed._replace(data=data), result[1]

    def layers(
        self,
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
        """`gates` has torch's number of each gate, in ONNX's order."""
        states = [initial] if isinstance(initial, Tensor) else list(initial)  # each (layers * directions, batch, width)
        count, width, num_kinds = 1 + bidirectional, states[0].shape[2], 2 + 2 * has_biases
        if len(weights) != num_layers * count * num_kinds:
            raise NotImplementedError("ONNX's LSTM has no projections")
        attributes = {key: value * count if key == "activations" else value for key, value in attributes.items()}
        attributes |= {"hidden_size": width, "direction": "bidirectional" if bidirectional else "forward"}
        weights = [torch.cat([weight[gate * width : (gate + 1) * width] for gate in gates]) for weight in weights]
        hidden, finals = inputs.transpose(0, 1) if batch_first else inputs, []
        lengths = None
        if packed := self._packed:
            lengths = _picked(_lengths(packed.data, packed.batch_sizes), 0, packed.unsorted_indices).int()
        for layer in range(num_layers):
            own = weights[layer * count * num_kinds : (layer + 1) * count * num_kinds]
            across, back, *biases = (torch.stack(own[kind::num_kinds]) for kind in range(num_kinds))
            starts = [state[layer * count : (layer + 1) * count] for state in states]
            steps, *ends = torch.onnx.ops.symbolic_multi_out(
                operator,
                [hidden, across, back, torch.cat(biases, 1) if biases else None, lengths, *starts],
                attributes,
                dtypes=[hidden.dtype] * (1 + len(starts)),
                shapes=[(hidden.shape[0], *starts[0].shape), *(start.shape for start in starts)],
            )
            hidden = torch.cat(steps.unbind(1), 2)  # from (time, directions, batch, width)
            finals.append(ends)
        return hidden.transpose(0, 1) if batch_first else hidden, *map(torch.cat, zip(*finals, strict=True))


def _pack(padded: Tensor, lengths: Tensor, batch_first: bool) -> tuple[Tensor, Tensor]:
    data = padded.transpose(0, int(batch_first))
    return data, (torch.arange(data.shape[0])[:, None] < lengths).sum(1)


def _pad(data: Tensor, batch_sizes: Tensor, batch_first: bool, filler: float, time: int) -> tuple[Tensor, Tensor]:
    present = torch.arange(data.shape[1]) < batch_sizes[:, None]
    padded = data.masked_fill(~present[(..., *[None] * (data.dim() - 2))], filler)
    return padded.transpose(0, int(batch_first)), present.sum(0)


def _lengths(data: Tensor, batch_sizes: Tensor) -> Tensor:
    return (torch.arange(data.shape[1]) < batch_sizes[:, None]).sum(0)


def _picked(values: Tensor, dim: int, order: Tensor | None) -> Tensor:
    return values if order is None else values.index_select(dim, order)
