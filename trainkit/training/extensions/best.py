"""Keeps the weights with the best dev score: in the run folder, or without one in memory."""

import copy
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from trainkit.engine.storage.checkpoint import DamagedError, read_checkpoint, write_checkpoint
from trainkit.notes import note
from trainkit.training.extension_list import DECIDE
from trainkit.training.extensions.validation import validation_of
from trainkit.training.saving import saves_shards, weights_checkpoint
from trainkit.training.triggers import improves
from trainkit.training.view import TrainerView


class Best:
    """The file is its own record. After a crash it may be newer than `last.pt`, and is then kept as it is."""

    trigger, priority, at_end = "validated", DECIDE, True

    def __init__(self) -> None:
        self.result: dict[str, Any] | None = None  # step and metrics
        self._value: float | None = None
        self._path: Path | None = None
        self._in_memory: dict[str, Any] = {}

    def initialize(self, trainer: TrainerView) -> None:
        self._path = trainer.out and trainer.out / trainer.options.best_name
        self._group, self._shares_disk = trainer.group, saves_shards(trainer)
        self._adopt(self._group.from_first(self._record))

    def __call__(self, trainer: TrainerView) -> None:
        validation = validation_of(trainer, "save_best_dev")
        if not improves(validation.value(trainer), self._value, validation.watch.mode):
            return
        with trainer.extension_list.evaluating():
            checkpoint = scored_checkpoint(trainer)
            if self._path:
                write_checkpoint(self._path, checkpoint, group=self._group)
            else:
                self._in_memory = copy.deepcopy(checkpoint)
        self._adopt(checkpoint)

    def checkpoint(self) -> dict[str, Any]:
        if self._path and self._shares_disk:  # then each process reads no more than its own rows into memory
            self._group.wait()
            return read_checkpoint(self._path, mapped=True)
        return self._group.from_first(partial(read_checkpoint, self._path)) if self._path else self._in_memory

    def state_dict(self) -> dict[str, Any]:
        return self._in_memory

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state and not self._path:
            self._in_memory = state
            self._adopt(state)

    def _record(self) -> dict[str, Any]:
        """The file's step and scores."""
        try:
            stored = read_checkpoint(self._path, mapped=True) if self._path and self._path.exists() else {}
        except DamagedError as error:
            note(f"{error}; the next validation replaces it")
            return {}
        return {key: stored[key] for key in ("step", "metrics", "monitored") if key in stored}

    def _adopt(self, checkpoint: Mapping[str, Any]) -> None:
        if "monitored" in checkpoint:
            self.result = {"step": checkpoint["step"], "metrics": checkpoint["metrics"]}
            self._value = checkpoint["monitored"]


def scored_checkpoint(trainer: TrainerView) -> dict[str, Any]:
    """The weights, with the dev scores of this step."""
    scores = {key.removeprefix("dev/"): float(v) for key, v in trainer.observation.items() if key.startswith("dev/")}
    monitored = validation_of(trainer, "save_best_dev").value(trainer)
    return weights_checkpoint(trainer) | {"metrics": scores, "monitored": monitored}
