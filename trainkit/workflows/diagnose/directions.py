"""The directions in which rates are measured."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import LBFGS, Optimizer, SparseAdam

from trainkit.engine.batches.batch import map_tensors
from trainkit.engine.update.train_step import TrainStep
from trainkit.errors import InputError, suggest
from trainkit.workflows.diagnose.surface import Vector, norm

Direction = Callable[[Vector, Mapping[str, nn.Parameter]], Vector]
"""From the gradient and the parameters, each by name, to the step at rate 1."""


def as_direction(direction: str | Direction, train_step: TrainStep) -> Direction:
    if callable(direction):
        return direction
    if direction == "gradient":
        return lambda gradient, parameters: {name: -values for name, values in gradient.items()}
    if direction != "optimizer":
        raise InputError(f"unknown direction {direction!r}; {suggest(direction, ['optimizer', 'gradient'])}")
    if any(isinstance(optimizer, LBFGS) for optimizer in train_step.optimizers.all):
        raise InputError("lbfgs searches along its own steps, so it has no rate to measure; pass --direction gradient")
    return lambda gradient, parameters: _optimizer_step(train_step, gradient, parameters)


def _optimizer_step(train_step: TrainStep, gradient: Vector, parameters: Mapping[str, nn.Parameter]) -> Vector:
    """From the optimizers' state as it is, which for a new Adam gives the sign of the gradient."""
    limit = train_step.options.clip_grad_norm
    clip = min(1.0, limit / (norm(gradient) + 1e-6)) if limit else 1.0
    steps: dict[str, Tensor] = {}
    for optimizer in train_step.optimizers.all:
        owned = {id(parameter) for group in optimizer.param_groups for parameter in group["params"]}
        share = {name: parameter for name, parameter in parameters.items() if id(parameter) in owned}
        with _on_copies(optimizer):
            before = {name: parameter.detach().clone() for name, parameter in share.items()}
            for name, parameter in share.items():
                values = clip * gradient[name].to(parameter.dtype)
                parameter.grad = values.to_sparse(1) if isinstance(optimizer, SparseAdam) else values
            optimizer.step()
            steps |= {name: (share[name].detach() - before[name]).to(gradient[name].dtype) for name in share}
    return steps


@contextmanager
def _on_copies(optimizer: Optimizer) -> Iterator[None]:
    """At rate 1 and in float64: in float32, a small step would be lost in rounding beside its weight."""

    def widened(value: Any) -> Any:
        is_wide = value.dim() and value.is_floating_point() and not value.is_mps  # step counters stay as they are
        return value.detach().to(torch.float64 if is_wide else value.dtype, copy=True)

    groups, state = optimizer.param_groups, optimizer.state
    own = [(parameter, parameter.data, parameter.grad) for group in groups for parameter in group["params"]]
    # A fused kernel takes it on trust that the strides of weights, gradients and state are equal.
    optimizer.param_groups = [group | {"lr": 1.0, "fused": False} for group in groups]
    optimizer.state = defaultdict(dict, map_tensors(widened, state))
    for parameter, data, _ in own:
        parameter.grad, parameter.data = None, widened(data.reshape(-1)).reshape(data.shape)
    try:
        yield
    finally:
        optimizer.param_groups, optimizer.state = groups, state
        for parameter, data, grad in own:
            parameter.grad, parameter.data = None, data
            parameter.grad = grad
