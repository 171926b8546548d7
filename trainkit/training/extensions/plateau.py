"""Passes the monitored dev score to plateau schedulers."""

import math

from trainkit.training.extension_list import DECIDE
from trainkit.training.extensions.validation import validation_of
from trainkit.training.view import TrainerView


class Plateau:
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
