"""Keeps more checkpoints than the last and the best."""

import math
from typing import Annotated, Any

from pydantic import Field

from trainkit.engine.storage.checkpoint import write_checkpoint
from trainkit.engine.storage.sharded_save import ShardedSave
from trainkit.engine.storage.shards import remove_unused
from trainkit.errors import InputError
from trainkit.files.layout import KEPT
from trainkit.files.writing import writing
from trainkit.registry import register
from trainkit.signature import about
from trainkit.training.extension_list import KEEP
from trainkit.training.extensions.best import scored_checkpoint
from trainkit.training.extensions.validation import validation_of
from trainkit.training.saving import full_checkpoint, saves_shards
from trainkit.training.triggers import validated
from trainkit.training.view import TrainerView


@register("extension", "keep_checkpoints")
class KeepCheckpoints:
    """Keeps the last or the best few checkpoints in the run's `checkpoints` folder."""

    priority, at_end = KEEP, True

    def __init__(
        self,
        last: Annotated[int, Field(ge=0), about("resumable ones, taken at each validation or epoch")] = 0,
        best: Annotated[int, Field(ge=0), about("weights with the best dev scores")] = 0,
    ) -> None:
        if not last and not best:
            raise InputError("keep_checkpoints needs a number for last or for best")
        self.most = {"last": last, "best": best}
        self.kept: dict[str, list[tuple[float, int]]] = {"last": [], "best": []}  # rank and step, lowest first

    def trigger(self, trainer: TrainerView) -> bool:
        return validated(trainer) if trainer.validation else trainer.epoch_ended

    def initialize(self, trainer: TrainerView) -> None:
        if trainer.out is None:
            raise InputError("keep_checkpoints needs a run folder; give the Trainer `out`")
        if self.most["best"]:
            validation_of(trainer, "keep_checkpoints with best")
        self.folder = trainer.out / KEPT

    def __call__(self, trainer: TrainerView) -> None:
        if self.most["best"] and trainer.validation and validated(trainer):
            sign = -1 if trainer.validation.watch.mode == "max" else 1
            with trainer.extension_list.evaluating():
                self._offer(trainer, "best", sign * trainer.validation.value(trainer))
        if self.most["last"]:
            self._offer(trainer, "last", -trainer.step)

    def _offer(self, trainer: TrainerView, kind: str, rank: float) -> None:
        if not math.isfinite(rank):
            return
        ranked, is_first = sorted({*self.kept[kind], (rank, trainer.step)}), trainer.group.is_first
        self.kept[kind], dropped = ranked[: self.most[kind]], ranked[self.most[kind] :]
        with writing(self.folder):
            if (rank, trainer.step) in self.kept[kind]:
                if is_first:
                    self.folder.mkdir(exist_ok=True)
                checkpoint = full_checkpoint(trainer) if kind == "last" else scored_checkpoint(trainer)
                path = self.folder / f"{kind}-{trainer.step}.pt"
                if kind == "last" and saves_shards(trainer):
                    ShardedSave(path, checkpoint, trainer.group).finish()
                else:
                    write_checkpoint(path, checkpoint, group=trainer.group)
            for _, step in dropped if is_first else ():
                (self.folder / f"{kind}-{int(step)}.pt").unlink(missing_ok=True)
                remove_unused(self.folder)

    def state_dict(self) -> dict[str, Any]:
        return dict(self.kept)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.kept = dict(state)
