"""The loss on one batch, as a function of the weights alone."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from trainkit.engine.batches.batch import Batch, Caller
from trainkit.engine.batches.loading import Loaded
from trainkit.engine.scoring.objective import Term
from trainkit.engine.scoring.totals import Totals, divisor
from trainkit.engine.update.train_step import TrainStep

Vector = Mapping[str, Tensor]
"""A tensor for each of some parameters, by name."""


def dot(first: Vector, second: Vector) -> float:
    """Over the parameters of `first`. Products of small gradients would underflow in float32."""
    return sum(float(_wide(first[name]).flatten() @ _wide(second[name]).flatten()) for name in first)


def norm(vector: Vector) -> float:
    return float(dot(vector, vector) ** 0.5)


def _wide(tensor: Tensor) -> Tensor:
    return tensor.detach() if tensor.is_mps else tensor.detach().double()


class Surface:
    """Every pass starts from the same random state and running statistics, and leaves them as they were."""

    def __init__(self, train_step: TrainStep, parameters: Mapping[str, nn.Parameter], loaded: Loaded) -> None:
        self.train_step, self.parameters = train_step, parameters
        self.parts = [part.to(train_step.device) for part in loaded.parts]
        self._call, self._rollback = Caller(train_step.model), train_step.new_rollback()
        dtypes = [train_step.precision.dtype or parameter.dtype for parameter in parameters.values()]
        self.epsilon = max(torch.finfo(dtype).eps for dtype in dtypes)
        totals = Totals()
        for part, output in self.outputs():
            totals.add_terms(self._terms(part, output))
        self._counts = {name: divisor(sums["count"]) for name, sums in totals.terms.items()}

    def outputs(self) -> Iterator[tuple[Batch, Any]]:
        """Each micro-batch with the model's output. Gradients stay on, since a model may take some itself."""
        try:
            for part in self.parts:
                with torch.enable_grad(), self.train_step.precision.autocast():
                    output = self._call(part)
                yield part, output
        finally:
            self._rollback.restore()

    def share(self, part: Batch, output: Any) -> Tensor:
        """A micro-batch's part of the loss."""
        terms = self._terms(part, output)
        shares = [_wide_total(term) * term.weight / self._counts[name] for name, term in terms.items() if term.weight]
        return sum(shares, torch.zeros((), device=self.train_step.device))

    def loss(self) -> float:
        return sum(self.share(part, output).item() for part, output in self.outputs())

    def gradient(self) -> tuple[float, dict[str, Tensor]]:
        """With the loss. A parameter that the loss does not reach has a gradient of zeros."""
        loss, gradient = 0.0, {name: torch.zeros_like(parameter) for name, parameter in self.parameters.items()}
        scale = min(self.train_step.precision.scale, 256.0)  # against underflow in fp16, with room to spare above
        for part, output in self.outputs():
            share = self.share(part, output)
            loss += share.item()
            if share.requires_grad:
                found = torch.autograd.grad(share * scale, list(self.parameters.values()), allow_unused=True)
                for total, one in zip(gradient.values(), found, strict=True):
                    total += 0 if one is None else one.to_dense() / scale
        return loss, gradient

    @torch.no_grad()
    def move(self, direction: Vector, rate: float) -> None:
        for name, step in direction.items():
            self.parameters[name].add_(step, alpha=rate)

    @contextmanager
    def moved(self, direction: Vector, rate: float) -> Iterator[None]:
        """Afterwards the weights are copied back, since subtracting the step would leave rounding errors."""
        before = {name: self.parameters[name].detach().clone() for name in direction}
        self.move(direction, rate)
        try:
            yield
        finally:
            for name, weights in before.items():
                self.parameters[name].data.copy_(weights)

    def loss_at(self, direction: Vector, rate: float) -> float:
        with self.moved(direction, rate):
            return self.loss()

    def _terms(self, part: Batch, output: Any) -> dict[str, Term]:
        with torch.enable_grad(), self.train_step.precision.autocast():
            return self.train_step.objective(output, part)


def _wide_total(term: Term) -> Tensor:
    return term.total if term.total.is_mps else term.total.double()
