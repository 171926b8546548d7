"""Ends each stage of `trainer.freeze` that has an `until`."""

from typing import Any

from trainkit.durations import Duration, to_steps
from trainkit.errors import InputError, counted, listed
from trainkit.notes import note
from trainkit.training.extension_list import CHANGE
from trainkit.training.view import TrainerView


class Unfreezing:
    priority = CHANGE

    def __init__(self) -> None:
        self.ended: list[int] = []  # places in trainer.freeze

    def initialize(self, trainer: TrainerView) -> None:
        stages = enumerate(trainer.train_step.freezing.stages)
        self._ends = {index: _end(stage.until, trainer) for index, stage in stages if stage.until}
        if not trainer.step:
            self(trainer)

    def __call__(self, trainer: TrainerView) -> None:
        done = {"steps": trainer.step, "epochs": max(trainer.epoch - (not trainer.epoch_ended), 0)}
        for index, end in self._ends.items():
            if index not in self.ended and done[end.unit] >= end.amount:
                self.ended.append(index)
                if names := trainer.train_step.freezing.unfreeze(self.ended):
                    note(f"unfroze {counted(len(names), 'tensor')} after step {trainer.step}: {listed(names, 4)}")

    def state_dict(self) -> dict[str, Any]:
        return {"ended": list(self.ended)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.ended = list(state["ended"])


def _end(until: str, trainer: TrainerView) -> Duration:
    """Whole epochs are counted as they pass, so they need no known length."""
    duration = Duration.parse(until)
    if duration.unit == "epochs" and duration.amount.is_integer():
        return duration
    try:
        return Duration(to_steps(until, trainer.steps_per_epoch, trainer.total_steps), "steps")
    except InputError as error:
        raise InputError(error.message, "trainer.freeze") from None
