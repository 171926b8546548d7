"""One optimizer step, as an updater sees it."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from itertools import starmap
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.optim import Optimizer

from trainkit.engine.batches.batch import Batch, Caller
from trainkit.engine.batches.loading import Loaded
from trainkit.engine.devices.group import Group
from trainkit.engine.devices.hardware import Precision
from trainkit.engine.devices.internals import backward
from trainkit.engine.devices.randomness import CPU
from trainkit.engine.options import TrainerOptions
from trainkit.engine.scoring.carried import CarriedState
from trainkit.engine.scoring.members import as_samples_of_members
from trainkit.engine.scoring.metrics import Scoring
from trainkit.engine.scoring.objective import Objective, Term
from trainkit.engine.scoring.totals import Totals, divisor
from trainkit.engine.update.ddp import DdpSync
from trainkit.engine.update.gathering import Piece, continued, cut_off, differentiable, whole_batch
from trainkit.engine.update.gradients import clip_gradients, gradient_norm, quick_norm, scale_gradients
from trainkit.engine.update.nonfinite import NonFiniteError, locate_in_forward, locate_in_gradients
from trainkit.engine.update.optimizers import Optimizers
from trainkit.engine.update.output_hooks import OutputHooks
from trainkit.engine.update.rollback import Rollback
from trainkit.errors import InputError, listed

Compute = Callable[[Batch], Mapping[str, Term]]
Counts = dict[str, dict[str, Any]]  # by term, as in Totals
_NO_GRADIENT = "has no gradient: it is detached, or all that it uses is frozen"
_SPLIT_BY_RANK = "the processes read different batches; a dataset must not split itself by rank"


class StepOwner(Protocol):
    """What a step uses of the TrainStep that makes it."""

    model: torch.nn.Module
    parameters: list[torch.nn.Parameter]
    objective: Objective
    scoring: Scoring
    optimizers: Optimizers
    options: TrainerOptions
    precision: Precision
    device: torch.device
    group: Group
    sync: DdpSync | None
    call: Caller
    hooks: OutputHooks | None
    carried: CarriedState | None
    gathers: bool

    def apply(self, optimizers: list[Optimizer], closure: Callable[[], Any] | None, rollback: Rollback) -> None: ...
    def new_rollback(self) -> Rollback: ...


class Step:
    """An updater calls `backward`, then `apply`, as often and in whatever order its method needs."""

    def __init__(self, owner: StepOwner, loaded: Loaded, number: int, with_metrics: bool, rollback: Rollback) -> None:
        self.model = owner.model
        self.optimizers = owner.optimizers.all
        self.number = number
        self.totals = Totals()  # the terms are of the whole batch; metrics and reports, of this process's share
        self.rollback = rollback
        self._owner, self._with_metrics = owner, with_metrics
        self._parts = loaded.parts if owner.device == CPU else [part.to(owner.device) for part in loaded.parts]
        self._size = loaded.size
        self._own_size = sum(part.size for part in loaded.parts) if owner.sync else self._size
        self._weight_of_reports = self._own_size
        self._metrics: list[Callable[[], Any]] = []

    def forward(self, batch: Batch) -> Any:
        """The model's output for the batch's inputs."""
        output = self._owner.call(batch)
        if self._owner.hooks:
            self._owner.hooks.collect(batch, output)
        return output

    def backward(self, optimizer: str | Optimizer | None = None, loss: Callable[[Batch], Any] | None = None) -> Tensor:
        """Replace the gradients of one optimizer's parameters, or of all, with those of a loss, and return it.

        `loss(batch)` may return any form of loss, and defaults to the configured one. It is called once for
        each micro-batch, in the run's precision. Its terms are logged, and its gradients checked and clipped.
        """
        value = self.differentiate(optimizer, loss)
        return value if isinstance(value, Tensor) else torch.scalar_tensor(value, dtype=torch.float64)

    def differentiate(
        self, optimizer: str | Optimizer | None = None, loss: Callable[[Batch], Any] | None = None
    ) -> Any:
        """`backward`, for a caller who needs no tensor."""
        if not torch.is_grad_enabled():  # as in an optimizer's closure
            with torch.enable_grad():
                return self.differentiate(optimizer, loss)
        owner = self._owner
        compute = self._configured_terms if loss is None else partial(self._own_terms, loss)
        parameters = owner.optimizers.parameters(optimizer)
        for parameter in owner.parameters if optimizer is None else parameters:
            parameter.grad = None
        if owner.carried:
            compute = partial(owner.carried.run, compute, self._parts, self._size)
        if owner.gathers and loss is None:
            own = sums = self._gather(parameters, only_these=optimizer is not None)
        else:
            has_one_term = loss is None and owner.objective.has_one_term
            own, sums = self._accumulate(compute, parameters, optimizer is not None, has_one_term)
        if not sums.terms:
            raise InputError("returned an empty dict; return (0, 0) for a term with nothing to count", "loss")
        limit = owner.options.clip_grad_norm
        value, norm = sums.loss(), gradient_norm(parameters) if limit else quick_norm(parameters)
        if not math.isfinite(value + norm):  # on a GPU, the one point at which a step waits
            if math.isfinite(value):
                raise NonFiniteError("gradient", partial(locate_in_gradients, owner.objective))
            raise NonFiniteError("loss", partial(self._locate, compute, is_here=not math.isfinite(own.loss())))
        while self._metrics:
            self.totals.add_metrics(self._metrics.pop(0)())
        if limit:
            clip_gradients(parameters, norm, limit)
        # A closure runs many times, and the first is logged.
        self.totals.terms = self.totals.terms | sums.terms | self.totals.terms
        self.totals.weights = sums.weights | self.totals.weights
        return value

    def apply(self, optimizer: str | Optimizer | None = None, closure: Callable[[], Any] | None = None) -> None:
        """Update the weights with one optimizer, or with all. `closure` goes to its `step`."""
        self._owner.apply(self._owner.optimizers.pick(optimizer), closure, self.rollback)

    def add_report(self, name: str, value: Tensor | float) -> None:
        if self._weight_of_reports:
            self.totals.add_report(name, value, self._weight_of_reports)

    def _configured_terms(self, batch: Batch) -> Mapping[str, Term]:
        if not self._owner.objective.parts:
            raise InputError("there is no loss, so the updater must pass one: step.backward(loss=...)", "loss")
        output, batch = as_samples_of_members(self.forward(batch), batch)
        if self._with_metrics and self._weight_of_reports and not self.totals.terms:
            self._metrics.append(self._owner.scoring.update_later(output, batch.target))
        return self._owner.objective(output, batch)

    def _own_terms(self, loss: Callable[[Batch], Any], batch: Batch) -> Mapping[str, Term]:
        return self._owner.objective.terms_of(loss(batch), batch.size)

    def _terms(self, compute: Compute, part: Batch, weight_of_reports: int) -> Mapping[str, Term]:
        self._weight_of_reports, precision = weight_of_reports, self._owner.precision
        if precision.dtype:
            with precision.autocast():
                terms = compute(part)
        else:
            terms = compute(part)
        return terms if part.size else {name: Term(term.total * 0, 0, term.weight) for name, term in terms.items()}

    def _accumulate(
        self, compute: Compute, parameters: list[Tensor], only_these: bool, has_one_term: bool
    ) -> tuple[Totals, Totals]:
        """Leaves the gradient of the sum of weight * total / count. Gives this process's sums, and the whole batch's.

        A count is not known until every micro-batch has run. A single term is divided by the number of samples
        meanwhile, and all gradients are corrected at the end. Several terms need their counts beforehand.
        """
        owner, sums, last = self._owner, Totals(), len(self._parts) - 1
        scale = owner.precision.scale * owner.group.size  # DDP and FSDP give the mean over processes
        counts: Counts | None = None
        correction: Any = 1
        inputs = parameters if only_these else None
        if owner.sync:
            owner.sync.begin(parameters)
        counts_at_end = has_one_term and owner.sync  # so that no process waits for another between the two passes
        for index, part in enumerate(self._parts or [None]):
            terms = {} if part is None else self._terms(compute, part, part.size)
            earlier = [name for name, weight in sums.weights.items() if weight] if index else []
            sums.add_terms(terms)
            if counts is None and not counts_at_end and (index >= last or sum(map(bool, sums.weights.values())) > 1):
                counts, correction = self._counts(sums, earlier, compute, self._parts[index + 1 :])
            shares = []
            for name, term in terms.items():
                if term.weight and term.total.requires_grad:
                    count = divisor(counts[name]["count"]) * correction if counts else self._size
                    shares.append((term.total, term.weight * scale / count))
            if not shares and any(term.weight and term.count for term in terms.values()):
                raise InputError(_NO_GRADIENT, "loss")
            if len(shares) == 1 and not owner.sync:
                backward(*shares[0], inputs)
                continue
            share = reduce(torch.add, starmap(torch.mul, shares)) if shares else None
            if owner.sync:
                owner.sync.backward(share, inputs, is_last=index >= last)
            elif share is not None:
                share.backward(inputs=inputs)
        self._weight_of_reports = self._own_size
        whole = self._summed(sums) if owner.sync else sums
        if counts_at_end:
            correction = self._size / divisor(next(iter(whole.terms.values()))["count"])
        scale_gradients(parameters, correction / owner.precision.scale)
        return sums, whole

    def _summed(self, own: Totals) -> Totals:
        own.num_samples = self._size
        whole = own.over(self._owner.group)
        if self._owner.group.size * self._size != whole.num_samples:
            raise InputError(_SPLIT_BY_RANK, "data")
        return whole

    def _gather(self, parameters: list[Tensor], only_these: bool) -> Totals:
        """As `_accumulate`, for a loss that needs the outputs of the whole batch at once (GradCache, Gao et al. 2021).

        Every process computes that loss, and its gradient at the process's own outputs. Each micro-batch then runs
        again, with the same random numbers, to pass its part of that gradient on.
        """
        owner, last = self._owner, len(self._parts) - 1
        if owner.sync:
            owner.sync.begin(parameters)
        start, pieces, output = owner.new_rollback() if last > 0 else None, [], None
        for part in self._parts:
            output = self._output(part, part.size)
            pieces.append(Piece(cut_off(output), part.target, part.size))
            output = None if start else output  # a single micro-batch keeps its graph, and runs once
        ends = [tensor for piece in pieces for tensor in differentiable(piece.output)]
        sums = self._differentiate_whole(pieces, [*parameters, *ends] if only_these else None)

        inputs, end = parameters if only_these else None, start and owner.new_rollback()
        if start:
            start.restore()
        for index, (part, piece) in enumerate(zip(self._parts, pieces, strict=True)):
            # DDP and FSDP give the mean over processes, which is right only for the loss's own parameters.
            share = continued(self._output(part, 0) if start else output, piece.output, owner.group.size)
            if owner.sync:
                owner.sync.backward(share, inputs, is_last=index == last)
            elif share is not None:
                share.backward(inputs=inputs)
        if owner.sync and not self._parts:
            owner.sync.backward(None, inputs, is_last=True)
        if end:
            end.restore()
        self._weight_of_reports = self._own_size
        scale_gradients(parameters, 1 / owner.precision.scale)
        return sums

    def _output(self, part: Batch, weight_of_reports: int) -> Any:
        self._weight_of_reports, carried = weight_of_reports, self._owner.carried
        with self._owner.precision.autocast():
            return carried.run(self.forward, self._parts, self._size, part) if carried else self.forward(part)

    def _differentiate_whole(self, pieces: list[Piece], inputs: list[Tensor] | None) -> Totals:
        owner, sums = self._owner, Totals()
        output, batch = as_samples_of_members(*whole_batch(pieces, owner.group, owner.device))
        self._weight_of_reports = self._own_size
        with owner.precision.autocast():
            if self._with_metrics and owner.group.is_first and not self.totals.terms:
                self._metrics.append(owner.scoring.update_later(output, batch.target))
            terms = owner.objective(output, batch)
        sums.add_terms(terms)
        weighted = [term for term in terms.values() if term.weight]
        if shares := [t.total * (t.weight / divisor(t.count)) for t in weighted if t.total.requires_grad]:
            (reduce(torch.add, shares) * owner.precision.scale).backward(inputs=inputs)
        elif self._own_size and any(term.count for term in weighted):
            raise InputError(_NO_GRADIENT, "loss")
        return sums

    def _counts(
        self, so_far: Totals, earlier: list[str], compute: Compute, rest: Sequence[Batch]
    ) -> tuple[Counts, Any]:
        """The terms with their whole counts, and the correction that an `earlier` one needs."""
        whole = so_far
        if rest:
            whole, rollback, weight = Totals(), self._owner.new_rollback(), self._weight_of_reports
            whole.add(so_far)
            for part in rest:
                whole.add_terms(self._terms(compute, part, 0))  # with gradients, since a loss may take some itself
            rollback.restore()  # the real pass draws the same random numbers, on which a count may depend
            self._weight_of_reports = weight
        counts = dict(whole.terms)
        if self._owner.sync:
            counts, earlier = self._over_processes(counts, earlier)
        return counts, self._size / divisor(counts[earlier[0]]["count"]) if earlier else 1

    def _over_processes(self, counts: Counts, earlier: list[str]) -> tuple[Counts, list[str]]:
        own = {name: float(sums["count"]) for name, sums in counts.items()}
        every, names, sizes = zip(*self._owner.group.gather((own, earlier, self._size)), strict=True)
        if len(set(sizes)) > 1:
            raise InputError(_SPLIT_BY_RANK, "data")
        if len(earlier := sorted(set().union(*names))) > 1:
            problem = f"micro-batches give different terms, {listed(earlier)}; return (0, 0) for an absent one"
            raise InputError(problem, "loss")
        return {name: {"count": sum(other.get(name, 0) for other in every)} for name in set().union(*every)}, earlier

    def _locate(self, compute: Compute, is_here: bool) -> str:
        place = locate_in_forward(self.model, self._parts, lambda part: self._terms(compute, part, 0))
        if self._owner.sync:
            self._owner.sync.release()
        return max(self._owner.group.gather((is_here, place)), key=lambda found: found[0])[1]
