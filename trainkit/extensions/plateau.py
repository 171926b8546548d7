"""Feeds the monitored dev score to plateau schedulers."""

import math
from typing import TYPE_CHECKING

from trainkit.engine.roster import DECIDE
from trainkit.extensions.validation import validation_of

if TYPE_CHECKING:
    from trainkit.trainer import Trainer


class Plateau:
    trigger, priority = "validated", DECIDE

    def initialize(self, trainer: "Trainer") -> None:
        """A scheduler left at torch's `min` would lower the rate whenever accuracy rises."""
        self.validation = validation_of(trainer, "a plateau scheduler", "scheduler")
        mode = self.validation.watch.mode
        for scheduler in trainer.learner.optimizers.plateaus:
            if scheduler.mode != mode:
                scheduler.mode = mode
                scheduler.best = scheduler.mode_worse = math.inf if mode == "min" else -math.inf

    def __call__(self, trainer: "Trainer") -> None:
        for scheduler in trainer.learner.optimizers.plateaus:
            scheduler.step(self.validation.value(trainer))
