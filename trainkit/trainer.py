"""The public Trainer: the loop, with the default extensions installed."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from trainkit.engine.attributes import Attributes
from trainkit.engine.batch import from_collated
from trainkit.engine.checkpoint import write_checkpoint
from trainkit.engine.feed import make_feed
from trainkit.engine.group import join
from trainkit.engine.learner import Learner
from trainkit.engine.loading import Loaded
from trainkit.engine.options import WeightSource, split_options
from trainkit.engine.progress import Progress
from trainkit.engine.randomness import RandomState, seed_all, seed_process
from trainkit.engine.roster import Placement, Roster, asking
from trainkit.engine.run_folder import RunFolder, read_run
from trainkit.engine.saving import Provenance, full_checkpoint, restore
from trainkit.engine.tally import Tally
from trainkit.engine.taps import Taps
from trainkit.engine.triggers import Limits, Trigger
from trainkit.engine.weights import init_from, load_weights
from trainkit.errors import InputError
from trainkit.evaluator import TestProgress, make_judge
from trainkit.extensions.best import Best
from trainkit.extensions.log import Log
from trainkit.extensions.plateau import Plateau
from trainkit.extensions.validation import Validation
from trainkit.notes import note
from trainkit.session import Session


class Trainer:
    """Trains a model on a dataset. `docs/python.md` lists the attributes that are public.

    `optimizer`, `scheduler`, `loss` and `metrics` each take one object or a list; all but `scheduler` also a
    dict by name. The options are the `trainer.` keys of a config, and the `data.` keys that are about batching.
    """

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
        self.batching, given = split_options(options)
        self.options = replace(given, compile=given.compile or hasattr(model, "_orig_mod"))
        self.train_set, self.dev_set, self.test_set = train, dev, test
        self.seed, self.out = seed or 0, given.out
        if given.validate and dev is None:
            raise InputError("is true, but there is no dev data; give some, or remove it", "trainer.validate")
        if given.threads:
            torch.set_num_threads(given.threads)
        group = join()
        if given.strategy == "fsdp" and max(group.size, given.processes or 1) == 1:
            note("trainer.strategy is fsdp, but one process shards nothing; set trainer.processes")
        self.group = group = replace(group, is_sharded=given.strategy == "fsdp" and group.size > 1)

        self.judge = make_judge(model, loss, metrics, self.batching, given, self.seed, group)
        objective, scoring = self.judge.objective, self.judge.scoring
        self.model, self.device = objective.model, self.judge.precision.device
        self.feed = None
        if train is not None:
            self.feed = make_feed(train, self.batching, self.seed, given.micro_batch_size, group=group)
            self.judge.materialize(train)
        if source := given.init_from:
            init_from(self.model, source if isinstance(source, WeightSource) else WeightSource(source))
        self.learner = Learner(objective, scoring, optimizer, scheduler, self.options, self.device, group)
        if self.learner.exchange:
            self.judge.release = self.learner.exchange.release
        self.attributes = Attributes(objective)

        self.optimizers, self.updater = self.learner.optimizers.all, self.learner.updater
        losses = {part.name: part.component for part in objective.parts}
        self.loss = losses if objective.is_list else next(iter(losses.values()), None)
        self.metrics = {part.name: part.component for part in scoring.given}
        self.stop_trigger = Limits(given)
        self.observation: dict[str, Any] = {}
        self.progress, self.tally = Progress(), Tally()
        self.random_state: RandomState | None = None  # training's, while extensions draw their own
        self.provenance = Provenance.of_objects(self)

        self.roster, self.log = Roster(), Log(self.options)
        self.validation = Validation(given) if dev is not None and given.validate is not False else None
        self.best = Best() if self.validation and given.save_best_dev else None
        plateau = Plateau() if self.learner.optimizers.plateaus else None
        for extension in filter(None, (self.validation, self.best, plateau, self.log)):
            self.roster.add(extension, Placement())
        self._session = Session(self)
        self._by_hand, self._tests = Tally(), TestProgress(self.judge)
        if seed is not None:
            seed_all(seed)
        if self.rank:
            seed_process(self.seed, self.rank, 0)

    def run(self, *, resume: bool | str | os.PathLike[str] = False, overwrite: bool = False) -> dict[str, Any]:
        """Train until the stop trigger fires, and return `{"out", "steps", "best", "test"}`.

        `resume` continues the run in `out`, or, given another run's folder, a copy of that run.
        """
        if self.feed is None:
            raise InputError("run() needs a training set: Trainer(model, optimizer, train_set)")
        with self._session.running(resume, overwrite) as session:
            while not (self.progress.is_over or session.must_pause()):
                self._step(self.feed.read(), from_feed=True)
            return session.conclude()

    def _step(self, loaded: Loaded, from_feed: bool) -> None:
        """From one resume point to the next."""
        learner, progress = self.learner, self.progress
        self.tally = learner.update(loaded, progress.step + 1, self.options.train_metrics or not from_feed)
        learner.is_whole = False
        if from_feed and self.feed:
            self.feed.advance(loaded)
        progress.advance(loaded)
        self.observation = self.tally.means("train/") | learner.optimizers.rates()
        learner.optimizers.step_schedulers()

        self.roster.act(self)
        progress.limit_reached = from_feed and self._must_stop(self)
        progress.stop_reason = self.group.first_of(progress.stop_reason)
        self.roster.record(self, is_last_step=from_feed and progress.is_over)
        learner.is_whole = True

    def extend(
        self,
        extension: Any,
        trigger: str | Trigger | None = None,
        *,
        name: str | None = None,
        priority: int | None = None,
    ) -> None:
        """Call `extension(trainer)` after each step at which the trigger fires. A higher priority runs first."""
        self.roster.add(extension, Placement(trigger, name, priority))
        if self._session.is_open:
            self.roster.initialize(self)

    def get_extension(self, name: str) -> Any:
        return self.roster.get(name)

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
        taps = Taps(self.model, [outputs] if isinstance(outputs, str) else outputs)
        with self.learner.tapped(taps):
            self._step(Loaded(parts, range(sum(part.size for part in parts))), from_feed=False)
        self._by_hand.add(self.tally)
        return taps.values()

    def test_minibatch(self, batch: Any) -> dict[str, float]:
        """The scores of one collated batch. Nothing is trained."""
        return self._tests.add(batch)

    def summarize_training_progress(self) -> dict[str, float]:
        """Report and return the scores of all that `train_minibatch` got since the last summary."""
        window, self._by_hand = self._by_hand, Tally()
        return self._summarized("summary", window.scores(self.judge.scoring) if window.num_samples else {})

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
            lambda: (source.is_dir() and RunFolder(source).read_last()) or read_run(source)
        )
        if "resume" not in checkpoint:
            load_weights(self.learner.objective, self.attributes, checkpoint)
            return
        restore(self, checkpoint)
        self._session.restored_from(file)

    def restore_best(self) -> None:
        """Put the weights with the best dev score into the model."""
        if not (self.best and self.best.result):
            raise InputError("there are no best weights: that takes dev data, a validation and save_best_dev")
        load_weights(self.learner.objective, self.attributes, self.best.checkpoint())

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
    def rank(self) -> int:
        """Which of the run's processes this is, from 0. The first prints and writes."""
        return self.group.rank

    @property
    def step(self) -> int:
        """The number of steps done."""
        return self.progress.step

    @property
    def epoch(self) -> int:
        """The epoch of the latest step, from 1."""
        return self.progress.epoch

    @property
    def epoch_ended(self) -> bool:
        """Whether the latest step was the last of its epoch."""
        return self.progress.epoch_ended

    @property
    def steps_per_epoch(self) -> int | None:
        return self.feed.steps_per_epoch if self.feed else None

    @property
    def total_steps(self) -> int | None:
        return self.options.total_steps(self.steps_per_epoch)

    @property
    def elapsed_time(self) -> float:
        """Seconds of training, over all resumes."""
        return self.progress.elapsed

    @property
    def total_number_of_samples_seen(self) -> int:
        return self.progress.num_samples

    @property
    def previous_minibatch_sample_count(self) -> int:
        return self.progress.num_samples_in_step

    @property
    def previous_minibatch_loss_average(self) -> float | None:
        return self.tally.scores()["loss"] if self.tally.terms else None

    @property
    def previous_minibatch_evaluation_average(self) -> float | None:
        """The first metric on the latest training batch. Inside `run()` that takes `train_metrics`."""
        return next(iter(self.judge.scoring.compute(self.tally.metrics).values())) if self.tally.metrics else None
