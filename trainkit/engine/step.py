"""One optimizer step, as an updater sees it."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from trainkit.engine.batch import Batch
from trainkit.engine.nonfinite import NonFiniteError, dense_values, locate_in_forward, locate_in_gradients
from trainkit.engine.objective import Term
from trainkit.engine.tally import Tally, divisor
from trainkit.errors import InputError

if TYPE_CHECKING:
    from trainkit.engine.learner import Learner

Compute = Callable[[Batch], Mapping[str, Term]]
Counts = dict[str, Tensor | float]


class Step:
    """An updater calls `backward`, then `apply`, as often and in whatever order its method needs."""

    def __init__(self, learner: "Learner", parts: list[Batch], number: int, with_metrics: bool) -> None:
        self.model = learner.model
        self.optimizers = learner.optimizers.all
        self.number = number
        self.tally = Tally()
        self.undo = learner.new_undo()
        self._learner, self._parts, self._with_metrics = learner, parts, with_metrics
        self._size = sum(part.size for part in parts)
        self._weight_of_reports = self._size

    def forward(self, batch: Batch) -> Any:
        """The model's output for the batch's inputs."""
        output = self._learner.call(batch)
        if self._learner.taps:
            self._learner.taps.collect(batch, output)
        return output

    def backward(self, optimizer: str | Optimizer | None = None, loss: Callable[[Batch], Any] | None = None) -> Tensor:
        """Replace the gradients of one optimizer's parameters, or of all, with those of a loss, and return it.

        `loss(batch)` may return any form of loss, and defaults to the configured one. It is called once for
        each micro-batch, in the run's precision. Its terms are logged, and its gradients checked and clipped.
        """
        learner = self._learner
        compute = self._configured_terms if loss is None else partial(self._own_terms, loss)
        parameters = learner.optimizers.parameters(optimizer)
        for parameter in learner.parameters if optimizer is None else parameters:
            parameter.grad = None
        sums = self._accumulate(compute, parameters, only_these=optimizer is not None)
        value: Tensor = sums.means()["loss"]
        self._check_and_clip(value, parameters, compute)
        if new := sums.terms.keys() - self.tally.terms.keys():  # a closure runs many times; the first is logged
            sums.terms = {name: total for name, total in sums.terms.items() if name in new}
            self.tally.add(sums)
        return value

    def apply(self, optimizer: str | Optimizer | None = None, closure: Callable[[], Any] | None = None) -> None:
        """Update the weights with one optimizer, or with all. `closure` goes to its `step`."""
        self._learner.apply(self._learner.optimizers.pick(optimizer), closure, self.undo)

    def add_report(self, name: str, value: Tensor | float) -> None:
        if self._weight_of_reports:
            self.tally.add_report(name, value, self._weight_of_reports)

    def _configured_terms(self, batch: Batch) -> Mapping[str, Term]:
        if not self._learner.objective.parts:
            raise InputError("there is no loss, so the updater must pass one: step.backward(loss=...)", "loss")
        output = self.forward(batch)
        if self._with_metrics and self._weight_of_reports and not self.tally.terms:
            self.tally.add_metrics(self._learner.scoring.update(output, batch.target))
        return self._learner.objective(output, batch)

    def _own_terms(self, loss: Callable[[Batch], Any], batch: Batch) -> Mapping[str, Term]:
        return self._learner.objective.terms_of(loss(batch), batch.size)

    def _accumulate(self, compute: Compute, parameters: list[Tensor], only_these: bool) -> Tally:
        """Leaves the gradient of the sum of weight * total / count, each count being the whole batch's.

        A count is not known until every micro-batch has run. A single term is divided by the number of samples
        meanwhile, and its gradients are corrected afterwards. Several terms need their counts beforehand.
        """
        precision, sums = self._learner.precision, Tally()
        counts: Counts | None = None
        for index, part in enumerate(self._parts):
            self._weight_of_reports = part.size
            with torch.enable_grad(), precision.autocast():
                terms = compute(part)
            earlier = [name for name, weight in sums.weights.items() if weight]
            sums.add_terms(terms)
            if counts is None and (part is self._parts[-1] or sum(map(bool, sums.weights.values())) > 1):
                counts = self._counts(sums, compute, self._parts[index + 1 :])
                if earlier:
                    _scale_gradients(parameters, self._size / counts[earlier[0]])
            with torch.enable_grad():
                shares = [
                    term.total * (term.weight * precision.scale / (counts[name] if counts else self._size))
                    for name, term in terms.items()
                    if term.weight and term.total.requires_grad
                ]
                if shares:
                    sum(shares[1:], shares[0]).backward(inputs=parameters if only_these else None)
                elif any(term.weight and term.count for term in terms.values()):
                    raise InputError("has no gradient: it is detached, or all that it uses is frozen", "loss")
        self._weight_of_reports = self._size
        if not sums.terms:
            raise InputError("returned an empty dict; return (0, 0) for a term with nothing to count", "loss")
        if precision.scale != 1:
            _scale_gradients(parameters, 1 / precision.scale)
        return sums

    def _counts(self, so_far: Tally, compute: Compute, remaining: Sequence[Batch]) -> Counts:
        whole = so_far
        if remaining:
            whole, undo = Tally(), self._learner.new_undo()
            whole.add(so_far)
            for part in remaining:
                whole.add_terms(self._rehearse(compute, part))
            undo.restore()  # the real pass draws the same random numbers, on which a count may depend
        return {name: divisor(sums["count"]) for name, sums in whole.terms.items()}

    def _rehearse(self, compute: Compute, part: Batch) -> Mapping[str, Term]:
        """A forward pass that is not logged. Gradients stay on, since a loss may take some itself."""
        self._weight_of_reports, before = 0, self._weight_of_reports
        with torch.enable_grad(), self._learner.precision.autocast():
            terms = compute(part)
        self._weight_of_reports = before
        return terms

    def _check_and_clip(self, loss: Tensor, parameters: list[Tensor], compute: Compute) -> None:
        gradients = [dense_values(p.grad) for p in parameters if p.grad is not None]
        norm = torch.nn.utils.get_total_norm(gradients)
        if not math.isfinite(loss + norm):
            if not math.isfinite(loss):
                run = partial(self._rehearse, compute)
                raise NonFiniteError("loss", partial(locate_in_forward, self.model, self._parts, run))
            raise NonFiniteError("gradient", partial(locate_in_gradients, self._learner.objective))
        if limit := self._learner.options.clip_grad_norm:
            _scale_gradients(parameters, (limit / (norm + 1e-6)).clamp(max=1))


def _scale_gradients(parameters: list[Tensor], factor: Tensor | float) -> None:
    for parameter in parameters:
        if parameter.grad is not None:
            parameter.grad.mul_(factor)
