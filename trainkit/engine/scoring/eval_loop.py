"""Runs a model without training it, and leaves no trace in its modes, the random state or a stream."""

import copy
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from trainkit.engine.batches.batch import Batch, Caller
from trainkit.engine.batches.datasets import state_kept
from trainkit.engine.batches.loader import make_loader
from trainkit.engine.devices.group import ALONE, Group
from trainkit.engine.devices.hardware import Precision, memory_advice
from trainkit.engine.devices.randomness import isolated
from trainkit.engine.devices.settings import torch_settings
from trainkit.engine.options import Batching, TrainerOptions
from trainkit.engine.scoring.carried import CarriedState
from trainkit.engine.scoring.metrics import Scoring
from trainkit.engine.scoring.objective import Objective
from trainkit.engine.scoring.reporter import Reporter
from trainkit.engine.scoring.totals import Totals

Observer = Callable[[Any, Any], None]  # of each batch's output and target


class EvalLoop:
    def __init__(
        self,
        objective: Objective,
        scoring: Scoring,
        batching: Batching,
        options: TrainerOptions,
        precision: Precision,
        seed: int,
        group: Group = ALONE,
    ) -> None:
        micro_batch_size = options.micro_batch_size
        if objective.scores_whole_batches:  # then each process scores them all
            group, micro_batch_size = ALONE, None
        self.carried = CarriedState(objective.carried_slots)
        self.group, self.options = group, options
        self.release: Callable[[], None] = lambda: None  # lets go of weights that FSDP has gathered
        self.objective, self.scoring, self.precision, self.seed = objective, scoring, precision, seed
        in_training = min(micro_batch_size or batching.batch_size, batching.batch_size)
        self.size = batching.eval_batch_size or in_training
        batch_size = self.size * group.size
        self.batching = replace(batching, batch_size=batch_size, shuffle=False, drop_last=False, sampler=None)
        self._roots = [objective.model, *objective.modules.values()]
        for root in self._roots:
            root.to(precision.device)
        self._call, self._reporter = Caller(objective.model), Reporter(objective)

    def score(self, dataset: Any, observe: Observer | None = None) -> dict[str, Any]:
        totals = self.totals(dataset, observe=observe)
        return {"samples": totals.num_samples, "metrics": totals.scores(self.scoring)}

    def totals(self, dataset: Any, one_batch: bool = False, observe: Observer | None = None) -> Totals:
        totals = Totals()
        batching = replace(self.batching, workers=0) if one_batch else self.batching
        with (
            self.evaluating(),
            state_kept(dataset),
            closing(make_loader(dataset, batching, self.seed, training=False, group=self.group)) as loader,
        ):
            while True:
                loaded, share = loader.read(), Totals()
                for part in loaded.parts:
                    if part.size:
                        self.add(part, share, observe)
                    else:
                        self.forward(part)
                totals.add(share.over(self.group))
                if loaded.ends_epoch or one_batch:
                    return totals
                loader.advance(loaded)

    def add(self, batch: Batch, totals: Totals, observe: Observer | None = None) -> None:
        """Call it inside `evaluating`."""
        batch = batch.to(self.precision.device)
        with self._reporter.into(partial(totals.add_report, num_samples=batch.size)):
            output = self.forward(batch)
            with self.precision.autocast():
                totals.add_terms(self.objective(output, batch))
            totals.add_metrics(self.scoring.update(output, batch.target))
        totals.num_samples += batch.size
        if observe:
            observe(output, batch.target)

    def forward(self, batch: Batch) -> Any:
        with self.precision.autocast():
            batch = batch.to(self.precision.device)
            return self.carried.follow(self._call, batch) if self.carried.slots else self._call(batch)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Every evaluation draws the same random numbers, so that equal weights get equal scores."""
        modes = {module: module.training for root in self._roots for module in root.modules()}
        for root in self._roots:
            root.eval()
        try:
            with (
                torch.no_grad(),
                torch_settings(self.options.threads, self.options.tf32),
                isolated(self.seed, "eval", device=self.precision.device),
                memory_advice("data.eval_batch_size", self.size),
            ):
                yield
        finally:
            self.release()
            self.carried.reset()
            for module, mode in modes.items():  # parents come first, and `train` may be overridden
                if module.training != mode:
                    module.train(mode)

    def materialize(self, dataset: Any) -> None:
        """Give lazy layers their shapes now, or their weights would depend on what happens to run first."""
        if any(map(torch.nn.parameter.is_lazy, self.objective.model.state_dict(keep_vars=True).values())):
            alone = copy.copy(self)
            alone.group = ALONE
            alone.totals(dataset, one_batch=True)
