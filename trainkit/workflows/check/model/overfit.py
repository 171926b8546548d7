"""Whether the model can learn a few samples by heart. One that cannot will not learn the data either."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from trainkit.data.survey.findings import Findings
from trainkit.engine.batches.loading import Loaded
from trainkit.engine.devices.randomness import isolated
from trainkit.engine.update import updaters
from trainkit.engine.update.optimizers import Optimizers
from trainkit.errors import RunError
from trainkit.notes import silenced
from trainkit.registry import is_built_in
from trainkit.training.trainer import Trainer
from trainkit.workflows.check.model.chance import Scale, scale_of
from trainkit.workflows.check.model.parameters import full_rate
from trainkit.workflows.check.model.trial import as_batch, update

OVERFITTING = "overfitting one batch"

_MOST_STEPS, _RAMP_STEPS, _SECONDS = 200, 10, 3.0
_ADAM_RATES = (1e-2, 1e-3)
# Shares of the way down to the lowest loss. Where that is unknown, it is taken for 0 and less is asked.
_DONE, _ENOUGH, _ENOUGH_IF_UNKNOWN, _STUCK = 0.9, 0.5, 0.2, 0.02


class Start:
    """The weights and optimizers before the first step. In a file, so that they do not count as the run's memory."""

    def __init__(self, trainer: Trainer, path: Path) -> None:
        self.trainer, self.path = trainer, path
        tensors = {name: tensor.detach() for name, tensor in self._tensors().items()}
        torch.save([tensors, [optimizer.state_dict() for optimizer in trainer.optimizers]], path)

    def restore(self) -> None:
        saved, states = torch.load(self.path, weights_only=True)
        for name, tensor in self._tensors().items():
            tensor.data = saved.get(name, tensor.data)
        for optimizer, state in zip(self.trainer.optimizers, states, strict=True):
            optimizer.load_state_dict(state)

    def _tensors(self) -> dict[str, Tensor]:
        return {**self.trainer.train_step.objective.named_parameters(), **dict(self.trainer.model.named_buffers())}


@dataclass
class _Descent:
    losses: list[float]
    progress: float = 0.0
    timed_out: bool = False

    @property
    def diverged(self) -> bool:
        """It ended far above its start, or it shot up and did not recover."""
        first, size = self.losses[0], abs(self.losses[0])
        return self.losses[-1] > first + 2 * size or (max(self.losses) > first + 10 * size and self.progress < _ENOUGH)

    @property
    def stalled(self) -> bool:
        return self.progress < _STUCK or self.losses[0] - min(self.losses) < _STUCK * abs(self.losses[0])


def check_overfitting(trainer: Trainer, start: Start, samples: Sequence[Any], report: Findings) -> None:
    """If the configured optimizer falls short, Adam tells a fault of the model from a rate that does not suit it."""
    if trainer.options.updater and len(trainer.optimizers) > 1:
        report.skip(OVERFITTING, "with an updater of your own and several optimizers, the loss need not fall")
        return
    batch, train_step = as_batch(trainer, samples, trainer.options.micro_batch_size), trainer.train_step
    is_own = not is_built_in(train_step.updater)
    scale = None if is_own else scale_of(trainer, batch.parts)
    enough = _ENOUGH if scale else _ENOUGH_IF_UNKNOWN
    start.restore()
    best = last = configured = _descend(trainer, batch, scale)
    for rate in () if is_own else _ADAM_RATES:
        if best.progress >= enough or (last.timed_out and not last.diverged):
            break
        start.restore()
        adam = torch.optim.Adam(train_step.optimizers.parameters(None), rate)
        train_step.optimizers = Optimizers(adam, None, train_step.objective.named_parameters())
        train_step.updater = updaters.standard
        last = _descend(trainer, batch, scale)
        best = max(best, last, key=lambda descent: descent.progress)

    first, lowest, steps = best.losses[0], min(best.losses), len(best.losses)
    fits = True if best.progress >= enough else None if last.timed_out or is_own else False
    report.model["overfit"] = {
        "fits": fits,
        "samples": batch.size,
        "steps": steps,
        "first_loss": first,
        "lowest_loss": lowest,
        "optimizer": "configured" if best is configured else "adam",
    }
    course = f"on a batch of {batch.size}, the loss went from {configured.losses[0]:.4g}"
    if configured.diverged:
        fix = "Lower optimizer.lr; trainkit diagnose measures what each layer can take."
        report.warn("diverges", f"{course} up to {max(configured.losses):.4g}", fix)
    elif fits and best is not configured and configured.stalled:
        report.warn(
            "rate_unsuitable",
            f"{course} to {configured.losses[-1]:.4g} in {len(configured.losses)} steps,"
            f" where Adam at a usual rate takes it to {lowest:.4g} in {steps}",
            "Change optimizer.lr, most likely upwards; trainkit diagnose measures what suits.",
        )
    if fits is None:
        report.skip(OVERFITTING, "your updater may not aim at it" if is_own else f"time ran out after {steps} steps")
    elif not fits:
        report.warn(
            "cannot_overfit",
            f"the model cannot overfit a batch of {batch.size}: in {steps} steps the loss went from {first:.4g}"
            f" no lower than {lowest:.4g}, even with Adam",
            "Check that the output depends on the inputs, that the loss fits it, and that the model is not too small.",
        )


def _descend(trainer: Trainer, batch: Loaded, scale: Scale | None) -> _Descent:
    """Every step draws the same dropout. Progress counts from what a model reaches without looking at its inputs."""
    groups = [(group, full_rate(group)) for one in trainer.train_step.optimizers.all for group in one.param_groups]
    descent, deadline = _Descent([]), time.thread_time() + _SECONDS
    for number in range(1, _MOST_STEPS + 1):
        for group, rate in groups:
            if rate is not None:
                group["lr"] = rate * min(number / _RAMP_STEPS, 1)
        try:
            with isolated(trainer.seed, "overfit", device=trainer.device), silenced():
                totals = update(trainer, batch, number)
        except RunError:
            if not descent.losses:
                raise
            descent.losses.append(math.inf)
            break
        if totals.num_samples:
            descent.losses.append(totals.scores()["loss"])
            top, floor = (scale.blind, scale.floor) if scale else (descent.losses[0], 0)
            descent.progress = (top - min(descent.losses)) / abs(top - floor) if top != floor else 1
        descent.timed_out = time.thread_time() > deadline
        if descent.progress >= _DONE or descent.timed_out:
            break
    return descent
