"""What extensions, triggers and writers may touch of a Trainer. They import this, and the Trainer imports them."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import torch

from trainkit.engine.batches.iterable_loader import IterableLoader
from trainkit.engine.batches.loader import IndexedLoader
from trainkit.engine.devices.group import Group
from trainkit.engine.devices.randomness import RandomState
from trainkit.engine.options import Batching, TrainerOptions, Watch
from trainkit.engine.scoring.eval_loop import EvalLoop
from trainkit.engine.scoring.scheduled_values import ScheduledValues
from trainkit.engine.scoring.totals import Totals
from trainkit.engine.update.train_step import TrainStep
from trainkit.heads import Head
from trainkit.training.progress import Progress


@dataclass
class Provenance:
    """What the run was made from. Only a config's has a `model` to build again."""

    config: dict[str, Any]
    data: dict[str, Any]  # `fingerprints`, and from a config also the task's `state` and `facts`
    defaulted: set[str]  # the keys of the config that were left at their defaults
    notes: list[str] = field(default_factory=list)  # printed before the run had a log
    head: Head | None = None  # of the task, if its rows have labels
    dev_groups: Sequence[Hashable] | None = None  # each dev sample's, where whole groups were held out


class ExtensionsView(Protocol):
    @property
    def has_own(self) -> bool: ...
    def trigger_of(self, extension: Any) -> Callable[["TrainerView"], bool] | None: ...
    def evaluating(self) -> AbstractContextManager[None]: ...
    def state_dict(self) -> dict[str, Any]: ...
    def load_state_dict(self, state: dict[str, Any]) -> None: ...


class ValidationView(Protocol):
    watch: Watch

    def dry_run(self, trainer: "TrainerView") -> None: ...
    def value(self, trainer: "TrainerView") -> float: ...


class HasResult(Protocol):
    result: dict[str, Any] | None


class TrainerView(Protocol):
    """The Trainer inherits the properties that follow from its attributes."""

    model: torch.nn.Module
    optimizers: list[torch.optim.Optimizer]
    updater: Callable[..., Any]
    train_set: Any
    dev_set: Any
    test_set: Any
    options: TrainerOptions
    batching: Batching
    provenance: Provenance
    seed: int
    out: Path | None
    device: torch.device
    group: Group
    loader: IndexedLoader | IterableLoader | None
    train_step: TrainStep
    eval_loop: EvalLoop
    scheduled_values: ScheduledValues
    progress: Progress
    totals: Totals
    observation: dict[str, Any]
    random_state: RandomState | None  # training's, while extensions draw their own
    extension_list: ExtensionsView
    validation: ValidationView | None
    best: HasResult | None
    log: HasResult

    @property
    def stop_trigger(self) -> Callable[["TrainerView"], bool]: ...
    def stop(self, reason: str = ...) -> None: ...
    def restore_best(self) -> None: ...

    @property
    def rank(self) -> int:
        """Which of the run's processes this is, from 0. The first prints and writes."""
        return self.group.rank

    @property
    def step(self) -> int:
        """The number of steps done."""
        return self.progress.step

    @property
    def epoch(self) -> int:
        """The epoch of the latest step, from 1."""
        return self.progress.epoch

    @property
    def epoch_ended(self) -> bool:
        """Whether the latest step was the last of its epoch."""
        return self.progress.epoch_ended

    @property
    def steps_per_epoch(self) -> int | None:
        return self.loader.steps_per_epoch if self.loader else None

    @property
    def total_steps(self) -> int | None:
        return self.options.total_steps(self.steps_per_epoch)

    @property
    def elapsed_time(self) -> float:
        """Seconds of training, over all resumes."""
        return self.progress.elapsed

    @property
    def total_number_of_samples_seen(self) -> int:
        return self.progress.num_samples

    @property
    def previous_minibatch_sample_count(self) -> int:
        return self.progress.num_samples_in_step
