"""Runs a model without training it, and leaves no trace in its modes, the random state or a stream."""

import copy
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Subset

from trainkit.engine.batches.batch import Batch, Caller, map_tensors, unweighted
from trainkit.engine.batches.data_loaders import unpacked
from trainkit.engine.batches.datasets import is_indexable, state_kept
from trainkit.engine.batches.loader import Loader, make_loader
from trainkit.engine.batches.permutation import Permutation
from trainkit.engine.batches.torch_samplers import SamplerState
from trainkit.engine.devices.group import ALONE, Group
from trainkit.engine.devices.hardware import Precision, memory_advice, place
from trainkit.engine.devices.hollow import is_hollow
from trainkit.engine.devices.randomness import isolated
from trainkit.engine.options import Batching, TrainerOptions
from trainkit.engine.scoring.carried import CarriedState
from trainkit.engine.scoring.metrics import Scoring
from trainkit.engine.scoring.objective import Objective
from trainkit.engine.scoring.readout import readout_of
from trainkit.engine.scoring.reporter import Reporter
from trainkit.engine.scoring.totals import Totals
from trainkit.errors import InputError, listed

Observer = Callable[[Any, Any], None]  # of each batch's output and target
# From the model, samples and the processes to this process's share of the written texts, and their references.
Answerer = Callable[[Any, Sequence[Any], Group], tuple[Sequence[str], Sequence[Sequence[str]]]]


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
        waits_for_fsdp = is_hollow(objective.model, group)  # which moves it a block at a time
        if objective.scores_whole_batches:  # then each process scores them all
            group, micro_batch_size = ALONE, None
        self.carried = CarriedState(objective.carried_slots)
        self.group, self.options = group, options
        self.release: Callable[[], None] = lambda: None  # lets go of weights that FSDP has gathered
        self.answer: Answerer | None = None  # given for a task that writes
        self.objective, self.scoring, self.precision, self.seed = objective, scoring, precision, seed
        in_training = min(micro_batch_size or batching.batch_size, batching.batch_size)
        self.size = batching.eval_batch_size or in_training
        batch_size = self.size * group.size
        is_sized = batching.eval_batch_size or micro_batch_size
        tokens = None if is_sized or not batching.batch_tokens else batching.batch_tokens * group.size
        in_order: dict[str, Any] = {"shuffle": False, "drop_last": False, "sampler": None, "batch_sampler": None}
        self.batching = replace(batching, batch_size=batch_size, batch_tokens=tokens, **in_order)
        self._is_shuffled = batching.shuffle
        self._kept: tuple[Any, Loader, Any] | None = None  # dev, a loader that was costly to start, and its samples
        self._roots = [objective.model, *objective.modules.values()]
        for root in self._roots[1:] if waits_for_fsdp else self._roots:
            place(root, precision.device)
        self._call, self._reporter = Caller(objective.model), Reporter(objective)

    def score(self, data: Any, observe: Observer | None = None, is_dev: bool = False) -> dict[str, Any]:
        """`data` is a dataset or a DataLoader. Of dev data, no more than `max_dev_batches` are scored."""
        totals = self.totals(data, observe=observe, is_dev=is_dev)
        return {"samples": totals.num_samples, "metrics": totals.scores(self.scoring)}

    def validate(self, data: Any) -> dict[str, float]:
        """The scores of dev data, as from `score`, but its workers last until `close`."""
        self.fit_readout(data)
        if not (self._kept and self._kept[0] is data):
            self.close()
            dataset, batching = self._batching_for(data, is_dev=True)
            if not (batching.workers or batching.batch_tokens):
                return self.totals(data, is_dev=True).scores(self.scoring)
            self._kept = data, make_loader(dataset, batching, self.seed, training=False, group=self.group), dataset
        _, loader, dataset = self._kept
        loader.rewind()
        totals = self._totals(data, loader, self.batching.max_dev_batches, None)
        return self._with_texts(totals, dataset).scores(self.scoring)

    def fit_readout(self, dev: Any) -> None:
        """Fit thresholds and calibration, if any are asked for, to the weights as they are."""
        if not (readout := readout_of(self.objective.model)) or not readout.needs_dev:
            return
        readout.reset()
        batches: list[tuple[Any, Any]] = []
        self.totals(dev, observe=lambda *batch: batches.append(map_tensors(torch.Tensor.cpu, batch)), is_dev=True)
        readout.fit([batch for share in self.group.gather(batches) for batch in share])

    def close(self) -> None:
        if self._kept:
            self._kept[1].close()
            self._kept = None

    def totals(
        self,
        data: Any,
        one_batch: bool = False,
        observe: Observer | None = None,
        is_dev: bool = False,
        with_texts: bool = True,
    ) -> Totals:
        dataset, batching = self._batching_for(data, is_dev)
        most = 1 if one_batch else batching.max_dev_batches if is_dev else None
        if one_batch:  # not worth starting workers, unless the dataset counts on being set up in one
            needs_worker = isinstance(data, DataLoader) and data.worker_init_fn is not None
            batching = replace(batching, workers=min(batching.workers, int(needs_worker)))
        with closing(make_loader(dataset, batching, self.seed, training=False, group=self.group)) as loader:
            totals = self._totals(data, loader, most, observe)
        return self._with_texts(totals, dataset) if with_texts else totals

    def _batching_for(self, data: Any, is_dev: bool) -> tuple[Any, Batching]:
        dataset, batching = unpacked(data, self.batching)
        is_shuffled = batching.shuffle if isinstance(data, DataLoader) else self._is_shuffled
        most = batching.max_dev_batches if is_dev else None
        if most and not isinstance(data, DataLoader):  # the same samples for any number of processes
            batching = replace(batching, batch_size=self.size, batch_tokens=None)
        if not is_indexable(dataset):
            return dataset, replace(batching, batch_tokens=None)
        if most and is_shuffled and (count := most * batching.batch_size) < len(dataset):
            # The first ones might all be of one class, or windows of one passage.
            dataset = Subset(dataset, np.sort(Permutation(len(dataset), "dev").at(np.arange(count))).tolist())
        return dataset, replace(batching, shuffle=False)

    def _totals(self, data: Any, loader: Loader, most: int | None, observe: Observer | None) -> Totals:
        totals, (dataset, batching) = Totals(), unpacked(data, self.batching)
        with self.evaluating(), state_kept(dataset), state_kept(SamplerState(batching)):
            for _ in range(most) if most else itertools.count():
                loaded, share = loader.read(), Totals()
                for part in loaded.parts:
                    if part.size:
                        self.add(part, share, observe)
                    else:
                        self.forward(part)
                totals.add(share.over(self.group))
                if loaded.ends_epoch:
                    break
                loader.advance(loaded)
        return totals

    def _with_texts(self, totals: Totals, dataset: Any) -> Totals:
        """Adds the metrics of what the model writes for the samples that were scored."""
        if not self.scoring.of_texts:
            return totals
        needs = f"for {listed(self.scoring.of_texts)} the model must write texts"
        if not self.answer:
            raise InputError(f"{needs}, as in the text_to_text task; name other metrics", "metrics")
        if self.group.is_sharded:
            raise InputError(f"{needs}, which it cannot under fsdp; write [perplexity], or use ddp", "metrics")
        samples, share = [dataset[index] for index in range(totals.num_samples)], Totals()
        with self.evaluating(), self.precision.autocast():
            texts, references = self.answer(self.objective.model, samples, self.group)
        if texts:
            share.add_metrics(self.scoring.update_texts(texts, references))
        totals.add(share.over(self.group))
        return totals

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
            observe(output, unweighted(batch.target))

    def forward(self, batch: Batch) -> Any:
        with self.precision.autocast():
            batch = batch.to(self.precision.device)
            return self.carried.follow(self._call, batch) if self.carried.slots else self._call(batch)

    @contextmanager
    def evaluating(self, carried: CarriedState | None = None) -> Iterator[None]:
        """Every evaluation draws the same random numbers, so that equal weights get equal scores.

        A model that carries state starts without any, unless it goes on from `carried`.
        """
        outer, self.carried = self.carried, carried or self.new_carried()
        modes = {module: module.training for root in self._roots for module in root.modules()}
        for root in self._roots:
            root.eval()
        try:
            with (
                torch.no_grad(),
                self.options.applied(),
                isolated(self.seed, "eval", device=self.precision.device),
                memory_advice("data.eval_batch_size", self.size),
            ):
                yield
        finally:
            self.release()
            self.carried = outer
            for module, mode in modes.items():  # parents come first, and `train` may be overridden
                if module.training != mode:
                    module.train(mode)

    def new_carried(self) -> CarriedState:
        return CarriedState(self.objective.carried_slots)

    def materialize(self, dataset: Any) -> None:
        """Give lazy layers their shapes now, or their weights would depend on what happens to run first."""
        if any(map(torch.nn.parameter.is_lazy, self.objective.model.state_dict(keep_vars=True).values())):
            alone = copy.copy(self)
            alone.group = ALONE
            alone.totals(dataset, one_batch=True)
