"""Feeds the monitored dev score to plateau schedulers."""

import math
from typing import TYPE_CHECKING

from trainkit.training.extension_list import DECIDE
from trainkit.training.extensions.validation import validation_of

if TYPE_CHECKING:
    from trainkit.training.trainer import Trainer


class Plateau:
    trigger, priority = "validated", DECIDE

    def initialize(self, trainer: "Trainer") -> None:
        """A scheduler left at torch's `min` would lower the rate whenever accuracy rises."""
        self.validation = validation_of(trainer, "a plateau scheduler", "scheduler")
        mode = self.validation.watch.mode
        for scheduler in trainer.train_step.optimizers.plateaus:
            if scheduler.mode != mode:
                scheduler.mode = mode
                scheduler.best = scheduler.mode_worse = math.inf if mode == "min" else -math.inf

    def __call__(self, trainer: "Trainer") -> None:
        for scheduler in trainer.train_step.optimizers.plateaus:
            scheduler.step(self.validation.value(trainer))
