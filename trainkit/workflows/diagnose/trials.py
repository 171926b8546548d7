"""Short training runs at given rates, each from the same start."""

import copy
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

from torch.optim.lr_scheduler import LambdaLR
from torch.utils.data import Subset

from trainkit.engine.batches.datasets import is_indexable, state_kept
from trainkit.engine.batches.torch_samplers import SamplerState
from trainkit.engine.devices.randomness import isolated
from trainkit.engine.scoring.totals import Totals
from trainkit.errors import RunError
from trainkit.notes import silenced
from trainkit.training.trainer import Trainer
from trainkit.workflows.diagnose.survey import Layers, batches


@contextmanager
def no_trace(trainer: Trainer) -> Iterator[None]:
    """Afterwards the weights, the optimizers, the random state and the data are as they were."""
    train_step = trainer.train_step
    rollback, counters = train_step.new_rollback(), copy.copy(vars(train_step))
    kernels = copy.copy(vars(train_step.optimizers))  # the first update picks them, for the groups that it finds
    rollback.keep_state(train_step.precision)
    rollback.keep_state(train_step.updater)
    for optimizer in trainer.optimizers:
        rollback.keep_optimizer(optimizer)
    gradients = [parameter.grad for parameter in train_step.parameters]
    try:
        with state_kept(trainer.train_set), state_kept(SamplerState(trainer.batching)):
            yield
    finally:
        rollback.restore()
        vars(train_step).update(counters)
        vars(train_step.optimizers).update(kernels)
        for parameter, gradient in zip(train_step.parameters, gradients, strict=True):
            parameter.grad = gradient


class Trials:
    def __init__(self, trainer: Trainer, layers: Layers, should_stop: Callable[[], bool]) -> None:
        self.trainer, self.should_stop = trainer, should_stop
        self.layer_of = {id(parameter): name for name, layer in layers.items() for parameter in layer.values()}
        self.num_steps = 0
        self.num_scored = 1000  # samples

    def loss_after(self, rates: Mapping[str, float], length: int) -> float | None:
        """On other batches than it trained on. Infinite if it diverged, and None if it was stopped."""
        trainer = self.trainer
        with (
            no_trace(trainer),
            self._grouped_by_layer(rates, length) as set_rates,
            isolated(trainer.seed, "trial", device=trainer.device),
            silenced(),
            closing(batches(trainer, trainer.seed)) as loader,
        ):
            try:
                for step, loaded in enumerate(itertools.islice(loader, length)):
                    if self.should_stop():
                        return None
                    set_rates(step)
                    self.num_steps += 1
                    trainer.train_step.update(loaded, step + 1, with_metrics=False)
            except RunError:
                return math.inf
            loss = self._held_out_loss(loader)
        return loss if math.isfinite(loss) else math.inf

    def _held_out_loss(self, loader: Iterator[Any]) -> float:
        """On dev samples spread over the split, or else on the training batches that would come next."""
        trainer, dev, totals = self.trainer, self.trainer.dev_set, Totals()
        if dev is not None:
            some = Subset(dev, range(0, len(dev), -(-len(dev) // self.num_scored))) if is_indexable(dev) else dev
            return trainer.eval_loop.totals(some, is_dev=some is dev, with_texts=False).scores()["loss"]
        with trainer.eval_loop.evaluating():
            while totals.num_samples < self.num_scored:
                for part in next(loader).parts:
                    trainer.eval_loop.add(part, totals)
        return totals.scores()["loss"]

    @contextmanager
    def _grouped_by_layer(self, rates: Mapping[str, float], length: int) -> Iterator[Callable[[int], None]]:
        """Yields a function that sets the rates for a step of the trial, with the run's schedule squeezed to fit."""
        trainer = self.trainer
        curves = {
            id(scheduler.optimizer): squeezed(scheduler.lr_lambdas[0], run_length(trainer), length)
            for scheduler in trainer.train_step.optimizers.schedulers
            if isinstance(scheduler, LambdaLR)
        }
        before = [optimizer.param_groups for optimizer in trainer.optimizers]
        for optimizer in trainer.optimizers:
            optimizer.param_groups = [part for group in optimizer.param_groups for part in self._split(group, rates)]

        def set_rates(step: int) -> None:
            for optimizer in trainer.optimizers:
                factor = curves[id(optimizer)][step] if id(optimizer) in curves else 1
                for group in optimizer.param_groups:
                    group["lr"] = group["initial_lr"] * factor

        try:
            yield set_rates
        finally:
            for optimizer, groups in zip(trainer.optimizers, before, strict=True):
                optimizer.param_groups = groups

    def _split(self, group: dict[str, Any], rates: Mapping[str, float]) -> list[dict[str, Any]]:
        by_rate = defaultdict(list)
        for parameter in group["params"]:
            if id(parameter) in self.layer_of:
                by_rate[rates[self.layer_of[id(parameter)]]].append(parameter)
        return [group | {"params": parameters, "initial_lr": rate} for rate, parameters in by_rate.items()]


def squeezed(curve: Callable[[int], float], total: int, length: int) -> list[float]:
    """A schedule's factors for a trial. The warm-up decides how high a rate is stable, so it is squeezed last."""
    warmup = next((step for step in range(total) if curve(step + 1) <= curve(step)), total)
    rise = min(warmup, length // 3)
    rising = [step * warmup // rise for step in range(rise)]
    rest = [warmup + step * (total - warmup) // (length - rise) for step in range(length - rise)]
    return [curve(step) for step in rising + rest]


def run_length(trainer: Trainer) -> int:
    """A run whose length is unknown is taken as one of 1,000 steps."""
    return trainer.total_steps or 1000
