"""Joins the outputs of all micro-batches and processes, for a loss that compares samples with each other."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from trainkit.engine.batches.batch import Batch
from trainkit.engine.devices.group import Group
from trainkit.engine.protocols import field_names
from trainkit.errors import InputError, listed


class Piece(NamedTuple):
    """What one micro-batch gives the loss."""

    output: Any
    target: Any
    size: int


def cut_off(output: Any) -> Any:
    """The output without its graph. A backward pass from the loss ends at these tensors, and leaves their `grad`."""
    return _zipped(lambda one: one[0].detach().requires_grad_(one[0].requires_grad), [output])


def differentiable(output: Any) -> list[Tensor]:
    found: list[Tensor] = []
    _zipped(found.extend, [output])
    return [tensor for tensor in found if tensor.requires_grad]


def continued(output: Any, cut: Any, factor: int) -> Tensor | None:
    """A number whose backward pass takes the gradients that were left in `cut` on through the graph of `output`."""
    pairs = zip(differentiable(output), differentiable(cut), strict=True)
    products = [(tensor * (0 if end.grad is None else end.grad * factor)).sum().float() for tensor, end in pairs]
    return torch.stack(products).sum() if products else None


def whole_batch(own: list[Piece], group: Group, device: torch.device) -> tuple[Any, Batch]:
    """The output and the batch of the step, in the order of its samples. Only `own` pieces take gradients."""
    pieces = own
    if group.size > 1:
        sent = group.gather([_moved(piece, torch.device("cpu")) for piece in own])
        by_rank = [own if rank == group.rank else [_moved(p, device) for p in sent[rank]] for rank in range(group.size)]
        pieces = [piece for share in by_rank for piece in share]
    outputs, targets, sizes = zip(*(piece for piece in pieces if piece.size), strict=True)
    join = partial(_joined, sizes)
    return _zipped(join, outputs), Batch(None, _zipped(join, targets), sum(sizes))


def _moved(piece: Piece, device: torch.device) -> Piece:
    moved: Piece = _zipped(lambda one: one[0].detach().to(device, copy=True), [piece])  # a view would send all it views
    return moved


def _joined(sizes: Sequence[int], tensors: Sequence[Tensor]) -> Tensor:
    """Rows follow each other. A scalar, such as a learned temperature, is averaged."""
    pairs = list(zip(tensors, sizes, strict=True))
    if len(tensors) == 1:
        return tensors[0]
    if not tensors[0].dim():
        return torch.stack([tensor * (size / sum(sizes)) for tensor, size in pairs]).sum(0)
    if any(len(tensor) % size or tensor.shape[1:] != tensors[0].shape[1:] for tensor, size in pairs):
        raise _misfit(f"parts of {listed(sizes)} samples gave {listed([str(tuple(t.shape)) for t in tensors])}")
    return torch.cat(list(tensors))


def _zipped(function: Callable[[Sequence[Tensor]], Any], values: Sequence[Any]) -> Any:
    """The structure that the values share, with the function of their tensors in each place."""
    first = values[0]
    if isinstance(first, Tensor):
        return function(values)
    if is_dataclass(first) and not isinstance(first, type):
        names = [field.name for field in fields(first) if field.init]
        return type(first)(**{name: _zipped(function, [getattr(value, name) for value in values]) for name in names})
    if isinstance(first, Mapping):
        return {key: _zipped(function, [value[key] for value in values]) for key in first}
    if isinstance(first, list) and all(isinstance(item, str | int | float) for item in first):  # one for each sample
        return [item for value in values for item in value]
    if isinstance(first, list | tuple):
        if any(len(value) != len(first) for value in values):
            raise _misfit("the parts gave lists of different lengths")
        items = [_zipped(function, column) for column in zip(*values, strict=True)]
        return type(first)(*items) if field_names(first) else type(first)(items)
    if not isinstance(first, str | int | float | None):
        raise _misfit(f"a part gave a {type(first).__name__}")
    return first


def _misfit(found: str) -> InputError:
    need = "each tensor of the output and the target must be a scalar, or have rows of one shape for the samples"
    return InputError(f"gathers the parts of a batch, so {need}; {found}", "loss")
