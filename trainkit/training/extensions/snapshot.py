"""Writes `last.pt`."""

import time

from trainkit.engine.options import TrainerOptions
from trainkit.engine.storage.checkpoint import write_checkpoint
from trainkit.engine.storage.sharded_save import ShardedSave
from trainkit.engine.storage.shards import remove_unused
from trainkit.files.layout import LAST, METRICS, PREVIOUS
from trainkit.files.writing import writing
from trainkit.system import sync
from trainkit.training.extension_list import SNAPSHOT
from trainkit.training.saving import full_checkpoint, saves_shards
from trainkit.training.view import TrainerView

LONGEST_GAP = 600.0
SHORTEST_GAP_IN_SAVES = 30  # so that saving costs about 3% of the run


class Snapshot:
    priority = SNAPSHOT

    def __init__(self, options: TrainerOptions) -> None:
        self.trigger = options.checkpoint_every or self._is_due
        self.saved_step: int | None = None
        self._pending: ShardedSave | None = None

    def initialize(self) -> None:
        self._saved_at, self._cost = time.monotonic(), 0.0

    def __call__(self, trainer: TrainerView) -> None:
        if trainer.out is None or trainer.step == self.saved_step:
            return
        start = time.monotonic()
        self.finish()
        if trainer.group.is_first:
            with writing(trainer.out / METRICS):
                sync(trainer.out / METRICS)  # a resume can drop rows that are ahead of it, but not make up lost ones
        if saves_shards(trainer):
            self._pending = ShardedSave(
                trainer.out / LAST, full_checkpoint(trainer), trainer.group, trainer.out / PREVIOUS
            )
        else:
            write_checkpoint(trainer.out / LAST, full_checkpoint(trainer), trainer.out / PREVIOUS, trainer.group)
            if trainer.group.is_first:
                remove_unused(trainer.out)  # of a run that saved shards before
        self.saved_step, self._saved_at = trainer.step, time.monotonic()
        self._cost = self._saved_at - start

    def finish(self, only_if_written: bool = False) -> None:
        """A sharded save that is under way. Every process must call it."""
        if (save := self._pending) and not (only_if_written and not save.is_written()):
            self._pending = None
            save.finish()

    def _is_due(self, trainer: TrainerView) -> bool:
        gap = time.monotonic() - self._saved_at
        return gap >= LONGEST_GAP or (trainer.epoch_ended and gap >= SHORTEST_GAP_IN_SAVES * self._cost)
