"""The public Trainer: the loop, with the default extensions installed."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from trainkit.engine.batches.batch import from_collated
from trainkit.engine.batches.data_loaders import dataset_of, unpacked_for_training
from trainkit.engine.batches.loader import make_loader
from trainkit.engine.batches.loading import Loaded
from trainkit.engine.devices.group import join
from trainkit.engine.devices.internals import unwrapped
from trainkit.engine.devices.randomness import seed_all, seed_process
from trainkit.engine.options import WeightSource, split_options
from trainkit.engine.scoring.scheduled_values import ScheduledValues
from trainkit.engine.scoring.totals import Totals
from trainkit.engine.storage.checkpoint import write_checkpoint
from trainkit.engine.storage.run_folder import RunFolder, find_checkpoint
from trainkit.engine.storage.weights import init_from, load_weights
from trainkit.engine.update.output_hooks import OutputHooks
from trainkit.engine.update.train_step import TrainStep
from trainkit.errors import InputError
from trainkit.notes import note
from trainkit.training.evaluator import TestProgress, make_eval_loop
from trainkit.training.extension_list import ExtensionList, Placement, asking
from trainkit.training.extensions.best import Best
from trainkit.training.extensions.logging.log import Log
from trainkit.training.extensions.validation import Plateau, Validation
from trainkit.training.progress import Progress
from trainkit.training.saving import full_checkpoint, provenance_of_objects, restore
from trainkit.training.session import Session
from trainkit.training.triggers import Limits, Trigger
from trainkit.training.unfreezing import Unfreezing
from trainkit.training.view import TrainerView


class Trainer(TrainerView):
    """Trains a model on a dataset. `docs/python.md` lists the attributes that are public.

    `optimizer`, `scheduler`, `loss` and `metrics` each take one object or a list; all but `scheduler` also a
    dict by name. The options are the `trainer.` keys of a config, and the `data.` keys that are about batching.
    """

    extension_list: ExtensionList
    log: Log
    validation: Validation | None
    best: Best | None

    def __init__(
        self,
        model: nn.Module,
        optimizer: Any,
        train: Any = None,
        *,
        dev: Any = None,
        test: Any = None,
        loss: Any = None,
        metrics: Any = None,
        scheduler: Any = None,
        seed: int | None = None,
        **options: Any,
    ) -> None:
        batching, given = split_options(options)
        self.options = replace(given, compile=given.compile or unwrapped(model) is not model)
        self.train_set, self.batching = unpacked_for_training(train, batching)
        self.dev_set, self.test_set = dev, test
        if self.batching.collate is not batching.collate and dev is not None and dev is dataset_of(dev):
            note("dev is no DataLoader, so it is batched without the collate_fn of train's")
        self.seed, self.out = seed or 0, given.out
        if given.validate and dev is None:
            raise InputError("is true, but there is no dev data; give some, or remove it", "trainer.validate")
        group = join()
        if given.strategy == "fsdp" and max(group.size, given.processes or 1) == 1:
            note("trainer.strategy is fsdp, but one process shards nothing; that takes trainer.processes=2 or more")
        if given.sharded_checkpoints and given.strategy != "fsdp":
            note("trainer.sharded_checkpoints has no effect without trainer.strategy: fsdp")
        self.group = group = replace(group, is_sharded=given.strategy == "fsdp" and group.size > 1)

        self.eval_loop = make_eval_loop(model, loss, metrics, batching, given, self.seed, group)
        objective, scoring = self.eval_loop.objective, self.eval_loop.scoring
        self.model, self.device = objective.model, self.eval_loop.precision.device
        self.loader = None
        if train is not None:
            self.loader = make_loader(self.train_set, self.batching, self.seed, given.micro_batch_size, group=group)
            self.eval_loop.materialize(train)
        if source := given.init_from:
            init_from(self.model, source if isinstance(source, WeightSource) else WeightSource(source))
        self.train_step = TrainStep(objective, scoring, optimizer, scheduler, self.options, self.device, group)
        if self.train_step.sync:
            self.eval_loop.release = self.train_step.sync.release
        has_own_order = self.batching.sampler is not None or self.batching.batch_sampler is not None
        if self.train_step.carried and self.batching.shuffle and not has_own_order and self.steps_per_epoch:
            note("the model carries state across batches, which are shuffled; set data.shuffle to false")
        self.scheduled_values = ScheduledValues(objective)

        self.optimizers, self.updater = self.train_step.optimizers.all, self.train_step.updater
        losses = {part.name: part.component for part in objective.parts}
        self.loss = losses if objective.is_list else next(iter(losses.values()), None)
        self.metrics = {part.name: part.component for part in scoring.given}
        self.stop_trigger = Limits(given)
        self.observation = {}
        self.progress, self.totals = Progress(), Totals()
        self.random_state = None
        self.provenance = provenance_of_objects(self)

        self.extension_list, self.log = ExtensionList(), Log(self.options)
        self.validation = Validation(given) if dev is not None and given.validate is not False else None
        self.best = Best() if self.validation and given.save_best_dev else None
        plateau = Plateau() if self.train_step.optimizers.plateaus else None
        unfreezing = Unfreezing() if any(stage.until for stage in self.train_step.freezing.stages) else None
        for extension in filter(None, (unfreezing, self.validation, self.best, plateau, self.log)):
            self.extension_list.add(extension, Placement())
        self._session = Session(self, self.extension_list, self.log)
        self._by_hand, self._tests = Totals(), TestProgress(self.eval_loop)
        if seed is not None:
            seed_all(seed)
        if self.rank:
            seed_process(self.seed, self.rank, 0)

    def run(self, *, resume: bool | str | os.PathLike[str] = False, overwrite: bool = False) -> dict[str, Any]:
        """Train until the stop trigger fires, and return `{"out", "steps", "best", "test"}`.

        `resume` continues the run in `out`, or, given another run's folder, a copy of that run.
        """
        if self.loader is None:
            raise InputError("run() needs a training set: Trainer(model, optimizer, train_set)")
        with self._session.running(resume, overwrite) as session:
            while not (self.progress.is_over or session.must_pause()):
                self._step(self.loader.read(), from_loader=True)
            return session.conclude()

    def _step(self, loaded: Loaded, from_loader: bool) -> None:
        """From one resume point to the next."""
        train_step, progress = self.train_step, self.progress
        with_metrics = self.options.train_metrics or not from_loader
        self.totals = train_step.update(loaded, progress.step + 1, with_metrics, in_loop=from_loader)
        train_step.is_whole = False
        if from_loader and self.loader:
            self.loader.advance(loaded)
        progress.advance(loaded)
        self.observation = self.totals.means("train/") | train_step.optimizers.rates()
        train_step.optimizers.step_schedulers()

        self.extension_list.act(self)
        progress.limit_reached = from_loader and self._must_stop(self)
        progress.stop_reason = self.group.first_of(progress.stop_reason)
        self.extension_list.record(self, is_last_step=from_loader and progress.is_over)
        train_step.is_whole = True

    def extend(
        self,
        extension: Any,
        trigger: str | Trigger | None = None,
        *,
        name: str | None = None,
        priority: int | None = None,
    ) -> None:
        """Call `extension(trainer)` after each step at which the trigger fires. A higher priority runs first."""
        self.extension_list.add(extension, Placement(trigger, name, priority))
        if self._session.is_open:
            self.extension_list.initialize(self)

    def get_extension(self, name: str) -> Any:
        return self.extension_list.get(name)

    def stop(self, reason: str = "an extension stopped the run") -> None:
        """End the run after this step."""
        self.progress.stop_reason = reason

    def train_minibatch(self, batch: Any, outputs: str | Sequence[str] = ()) -> dict[str, Any]:
        """One step on a collated batch, then the extensions that are due.

        Returns the values that `outputs` names: `output`, keys of the model's output, or paths of submodules.
        """
        if self.group.size > 1:
            raise InputError("train_minibatch works in one process; with several, give the Trainer a dataset to run()")
        self._session.open()
        parts = from_collated(batch, self.batching.target, self.options.micro_batch_size)
        hooks = OutputHooks(self.model, [outputs] if isinstance(outputs, str) else outputs)
        with self.train_step.collecting(hooks), self.options.applied():
            self._step(Loaded(parts, range(sum(part.size for part in parts))), from_loader=False)
        self._by_hand.add(self.totals)
        return hooks.values()

    def test_minibatch(self, batch: Any) -> dict[str, float]:
        """The scores of one collated batch. Nothing is trained."""
        return self._tests.add(batch)

    def summarize_training_progress(self) -> dict[str, float]:
        """Report and return the scores of all that `train_minibatch` got since the last summary."""
        window, self._by_hand = self._by_hand, Totals()
        return self._summarized("summary", window.scores(self.eval_loop.scoring) if window.num_samples else {})

    def summarize_test_progress(self) -> dict[str, float]:
        """Report and return the scores of all that `test_minibatch` got since the last summary."""
        return self._summarized("test", self._tests.summarize())

    def _summarized(self, prefix: str, scores: dict[str, float]) -> dict[str, float]:
        if scores:
            self._session.open()
            self.log.write(self, {f"{prefix}/{name}": score for name, score in scores.items()})
        return scores

    def save_checkpoint(self, path: str | os.PathLike[str]) -> None:
        """Write all that resuming needs."""
        if not self._session.has_run:
            self._session.open()
        write_checkpoint(Path(path), full_checkpoint(self), group=self.group)

    def restore_from_checkpoint(self, path: str | os.PathLike[str]) -> None:
        """Go back to a saved state. From a best checkpoint, that is the weights alone."""
        source = Path(path)
        file, checkpoint = self.group.from_first(
            lambda: (source.is_dir() and RunFolder(source).read_last()) or find_checkpoint(source)
        )
        if "resume" not in checkpoint:
            load_weights(self.train_step.objective, self.scheduled_values, checkpoint)
            return
        restore(self, checkpoint)
        self._session.restored_from(file)

    def restore_best(self) -> None:
        """Put the weights with the best dev score into the model."""
        if not (self.best and self.best.result):
            raise InputError("there are no best weights: that takes dev data, a validation and save_best_dev")
        load_weights(self.train_step.objective, self.scheduled_values, self.best.checkpoint())

    def close(self) -> None:
        """After `train_minibatch`: run the finalizers, and save and unlock the run folder."""
        if self._session.is_open:
            with self._session.running() as session:
                session.conclude(by_hand=True)

    @property
    def stop_trigger(self) -> Trigger:
        return self._stop_trigger

    @stop_trigger.setter
    def stop_trigger(self, trigger: Trigger) -> None:
        self._stop_trigger, self._must_stop = trigger, asking(trigger)

    @property
    def previous_minibatch_loss_average(self) -> float | None:
        return self.totals.scores()["loss"] if self.totals.terms else None

    @property
    def previous_minibatch_evaluation_average(self) -> float | None:
        """The first metric on the latest training batch. Inside `run()` that takes `train_metrics`."""
        return next(iter(self.eval_loop.scoring.compute(self.totals.metrics).values())) if self.totals.metrics else None
