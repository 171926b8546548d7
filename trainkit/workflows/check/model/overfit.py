"""Whether the model can learn a few samples by heart. One that cannot will not learn the data either."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from trainkit.engine import updaters
from trainkit.engine.loading import Loaded
from trainkit.engine.optimizers import Optimizers
from trainkit.engine.randomness import isolated
from trainkit.errors import RunError
from trainkit.notes import silenced
from trainkit.trainer import Trainer
from trainkit.workflows.check.model.chance import scale_of
from trainkit.workflows.check.model.parameters import full_rate
from trainkit.workflows.check.model.trial import as_batch, update
from trainkit.workflows.check.report import Report

_WHAT = "overfitting one batch"
_MOST_STEPS, _RAMP_STEPS, _SECONDS = 200, 10, 3.0
_ADAM_RATES = (1e-2, 1e-3)
# Shares of the way down to the lowest loss. Where that is unknown, it is taken for 0 and less is asked.
_DONE, _ENOUGH, _ENOUGH_IF_UNKNOWN, _STUCK = 0.9, 0.5, 0.2, 0.02


@dataclass
class _Descent:
    losses: list[float]
    progress: float
    timed_out: bool = False

    @property
    def diverged(self) -> bool:
        return not self.losses[-1] <= self.losses[0] + 2 * abs(self.losses[0])


def check_overfitting(trainer: Trainer, samples: Sequence[Any], report: Report) -> None:
    """If the configured optimizer falls short, Adam tells a fault of the model from a rate that does not suit it."""
    if trainer.options.updater and len(trainer.optimizers) > 1:
        report.skip(_WHAT, "with an updater of your own and several optimizers, the loss need not fall")
        return
    batch, learner = as_batch(trainer, samples, trainer.options.micro_batch_size), trainer.learner
    scale = scale_of(trainer, batch.parts)
    bounds, enough = ((scale.floor, scale.chance), _ENOUGH) if scale else (None, _ENOUGH_IF_UNKNOWN)
    roots = [trainer.model, *learner.objective.modules.values()]
    start = [
        (tensor, tensor.detach().cpu().clone()) for root in roots for tensor in (*root.parameters(), *root.buffers())
    ]
    best = configured = _descend(trainer, batch, bounds)
    for rate in () if trainer.options.updater or (configured.timed_out and not configured.diverged) else _ADAM_RATES:
        if best.progress >= enough or (best.timed_out and best is not configured):
            break
        for tensor, saved in start:
            tensor.data = saved.to(tensor.device, copy=True)
        adam = torch.optim.Adam(learner.optimizers.parameters(None), rate)
        learner.optimizers, learner.updater = (
            Optimizers(adam, None, learner.objective.named_parameters()),
            updaters.standard,
        )
        best = max(best, _descend(trainer, batch, bounds), key=lambda descent: descent.progress)

    first, lowest, steps = best.losses[0], min(best.losses), len(best.losses)
    report.model["overfit"] = {
        "samples": batch.size,
        "steps": steps,
        "first_loss": first,
        "lowest_loss": lowest,
        "optimizer": "configured" if best is configured else "adam",
        "fits": best.progress >= enough,
    }
    course = f"on a batch of {batch.size}, the loss went from {configured.losses[0]:.4g} to {configured.losses[-1]:.4g}"
    if configured.diverged:
        report.warn("diverges", course, "Lower optimizer.lr; trainkit diagnose measures what each layer can take.")
    elif best.progress >= enough:
        if configured.progress < _STUCK:
            message = f"{course} in {len(configured.losses)} steps, and with Adam at a usual rate to {lowest:.4g}"
            report.warn("rate_unsuitable", message, "Change optimizer.lr; trainkit diagnose measures what suits.")
    elif best.timed_out or trainer.options.updater:
        report.model["overfit"]["fits"] = None
        report.skip(_WHAT, f"time ran out after {steps} steps" if best.timed_out else "your updater may not aim at it")
    else:
        report.warn(
            "cannot_overfit",
            f"the model cannot overfit a batch of {batch.size}: in {steps} steps the loss fell from {first:.4g}"
            f" no lower than {lowest:.4g}, even with Adam",
            "Check that the output depends on the inputs, that the loss fits it, and that the model is not too small.",
        )


def _descend(trainer: Trainer, batch: Loaded, bounds: tuple[float, float] | None) -> _Descent:
    """Every step draws the same dropout. Progress counts from chance if that is lower: a bias alone gets there."""
    groups = [(group, full_rate(group)) for one in trainer.learner.optimizers.all for group in one.param_groups]
    floor, chance = bounds or (0.0, math.inf)
    descent, deadline = _Descent([], 0), time.thread_time() + _SECONDS
    for number in range(1, _MOST_STEPS + 1):
        for group, rate in groups:
            if rate is not None:
                group["lr"] = rate * min(number / _RAMP_STEPS, 1)
        try:
            with isolated(trainer.seed, "overfit", device=trainer.device), silenced():
                tally = update(trainer, batch, number)
        except RunError:
            if not descent.losses:
                raise
            descent.losses.append(math.inf)
            break
        if tally.num_samples:
            descent.losses.append(tally.scores()["loss"])
            top = min(descent.losses[0], chance)
            descent.progress = (top - min(descent.losses)) / abs(top - floor) if top != floor else 1
        descent.timed_out = time.thread_time() > deadline
        if descent.progress >= _DONE or descent.timed_out:
            break
    return descent
