"""How far a run has come."""

import time
from dataclasses import dataclass, field
from typing import Any

from trainkit.engine.batches.loading import Loaded


@dataclass
class Progress:
    """Checkpoints store the fields under these names."""

    step: int = 0
    epoch: int = 0  # of the latest step, from 1
    epoch_ended: bool = False
    num_samples: int = 0
    num_samples_in_step: int = 0
    stop_reason: str | None = None
    limit_reached: bool = False
    elapsed_before: float = 0.0
    _since: float | None = field(default=None, repr=False)

    def advance(self, done: Loaded) -> None:
        self.step += 1
        self.epoch += self.epoch_ended or not self.epoch
        self.epoch_ended = done.ends_epoch
        self.num_samples_in_step = done.size
        self.num_samples += self.num_samples_in_step

    @property
    def is_over(self) -> bool:
        return self.limit_reached or self.stop_reason is not None

    @property
    def elapsed(self) -> float:
        return self.elapsed_before + (0.0 if self._since is None else time.monotonic() - self._since)

    def start_clock(self) -> None:
        self.elapsed_before, self._since = self.elapsed, time.monotonic()

    def stop_clock(self) -> None:
        self.elapsed_before, self._since = self.elapsed, None

    def state_dict(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_since"}
        return state | {"elapsed_before": self.elapsed}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _since=self._since and time.monotonic())
