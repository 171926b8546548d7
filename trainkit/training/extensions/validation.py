"""Scores the dev split, and knows which of the scores is monitored."""

import math
from contextlib import suppress

from trainkit.engine.batches.datasets import class_labels
from trainkit.engine.options import TrainerOptions, Watch
from trainkit.engine.scoring.monitor import monitored_key, unknown_monitor, with_direction
from trainkit.engine.scoring.objective import LOSS
from trainkit.errors import InputError
from trainkit.notes import note
from trainkit.training.extension_list import DECIDE, EVALUATE
from trainkit.training.view import TrainerView, ValidationView


class Validation:
    priority, at_end = EVALUATE, True
    watch: Watch

    def __init__(self, options: TrainerOptions) -> None:
        self.trigger, self._monitor = options.validate_every, options.monitor
        self._has_noted = False

    def dry_run(self, trainer: TrainerView) -> None:
        """Run one dev batch, so that a misfit or an unknown monitor shows before the first step."""
        totals, scoring = trainer.eval_loop.totals(trainer.dev_set, one_batch=True), trainer.eval_loop.scoring
        known = [*totals.scores(), *scoring.names(totals.metrics)]
        key = monitored_key(self._monitor, scoring.names(totals.metrics))
        may_be_reported = key.startswith("train/") or trainer.extension_list.has_own
        may_come_later = isinstance(self._monitor, Watch) and may_be_reported
        if key not in known and not may_come_later:
            raise unknown_monitor(key, known)
        self.watch = with_direction(self._monitor, key, scoring, [LOSS, *totals.terms])

    def __call__(self, trainer: TrainerView) -> None:
        with trainer.extension_list.evaluating():
            scores = trainer.eval_loop.validate(trainer.dev_set)
        trainer.observation |= {f"dev/{name}": score for name, score in scores.items()}
        if not self._has_noted and not math.isfinite(scores.get(self.watch.key, 0)):
            self._has_noted = True
            why = _why_no_value(trainer, scores)
            note(f"the monitor, {self.watch.key}, has no value at step {trainer.step} and so picks no weights: {why}")

    def value(self, trainer: TrainerView) -> float:
        key, observation = self.watch.key, trainer.observation
        value = observation.get(f"dev/{key}", observation.get(key))
        if value is None:
            raise unknown_monitor(key, [name.removeprefix("dev/") for name in observation])
        return float(value)


class Plateau:
    """Passes the monitored dev score to plateau schedulers."""

    trigger, priority = "validated", DECIDE

    def initialize(self, trainer: TrainerView) -> None:
        """A scheduler left at torch's `min` would lower the rate whenever accuracy rises."""
        self.validation = validation_of(trainer, "a plateau scheduler", "scheduler")
        mode = self.validation.watch.mode
        for scheduler in trainer.train_step.optimizers.plateaus:
            if scheduler.mode != mode:
                scheduler.mode = mode
                scheduler.best = scheduler.mode_worse = math.inf if mode == "min" else -math.inf

    def __call__(self, trainer: TrainerView) -> None:
        for scheduler in trainer.train_step.optimizers.plateaus:
            scheduler.step(self.validation.value(trainer))


def _why_no_value(trainer: TrainerView, scores: dict[str, float]) -> str:
    if not math.isfinite(scores.get(LOSS, 0)):
        return "the dev loss is not finite"
    with suppress(InputError):  # the target may be one that `collate` makes
        labels = class_labels(trainer.dev_set, trainer.batching.target)
        if labels is not None and len(labels[labels >= 0].unique()) == 1:
            return "dev has only one class; give it samples of the others, as with a larger share"
    return "it is undefined on these dev samples; give dev more varied ones, or set trainer.monitor to another score"


def validation_of(trainer: TrainerView, needed_by: str, key: str = "extensions") -> ValidationView:
    if trainer.validation is None:
        raise InputError(f"{needed_by} follows dev scores, so it needs data.dev and validation", key)
    return trainer.validation
