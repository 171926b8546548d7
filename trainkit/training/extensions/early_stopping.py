"""Ends a run whose dev score no longer improves."""

from typing import Annotated, Any

from pydantic import Field

from trainkit.errors import counted
from trainkit.registry import register
from trainkit.signature import Count, about
from trainkit.training.extension_list import DECIDE
from trainkit.training.extensions.validation import validation_of
from trainkit.training.triggers import improves
from trainkit.training.view import TrainerView


@register("extension", "early_stopping")
class EarlyStopping:
    """Stops the run once the monitored dev score has not improved for several validations."""

    trigger, priority = "validated", DECIDE

    def __init__(
        self,
        patience: Annotated[Count, about("validations in a row without a better score")] = 3,
        min_delta: Annotated[float, Field(ge=0), about("a smaller gain does not count")] = 0.0,
    ) -> None:
        self.patience, self.min_delta = patience, min_delta
        self.best: float | None = None
        self.num_worse = 0

    def initialize(self, trainer: TrainerView) -> None:
        self.validation = validation_of(trainer, "early_stopping")

    def __call__(self, trainer: TrainerView) -> None:
        value, watch = self.validation.value(trainer), self.validation.watch
        if improves(value, self.best, watch.mode, self.min_delta):
            self.best, self.num_worse = value, 0
            return
        self.num_worse += 1
        if self.num_worse >= self.patience:
            trainer.stop(f"early stopping, as {watch.key} did not improve in {counted(self.num_worse, 'validation')}")

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best, "num_worse": self.num_worse}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.best, self.num_worse = state["best"], state["num_worse"]
