"""How long the run will take and how much memory, estimated from its first steps."""

import statistics

import torch

from trainkit.data.survey.findings import Findings
from trainkit.data.survey.survey import Survey
from trainkit.durations import Duration
from trainkit.system import peak_memory
from trainkit.training.trainer import Trainer
from trainkit.workflows.check.model.trial import Trial

_WHAT = "the time of the whole run"


def estimate_cost(
    trainer: Trainer, trial: Trial, eval_seconds: dict[str, float], surveys: dict[str, Survey], report: Findings
) -> None:
    """`eval_seconds` is for one sample of each split. The first steps are slower than the rest, and are left out."""
    per_step = statistics.fmean(trial.seconds[len(trial.seconds) // 3 :])
    sizes, options = {name: survey.size for name, survey in surveys.items()}, trainer.options
    per_epoch = trainer.steps_per_epoch or -(-(sizes.get("train") or 0) // trainer.batching.batch_size) or None
    if most := trainer.batching.max_dev_batches:
        sizes["dev"] = min(filter(None, (sizes.get("dev"), most * trainer.eval_loop.size)))
    steps, seconds = options.total_steps(per_epoch), None
    if steps:
        scoring = {name: (sizes.get(name) or 0) * each for name, each in eval_seconds.items()}
        validation = scoring.pop("dev", 0) * _num_validations(trainer, steps, per_epoch, per_step)
        seconds = steps * per_step + validation + sum(scoring.values())
    elif options.max_time:
        report.skip(_WHAT, "it goes on until trainer.max_time")
    else:
        report.skip(_WHAT, "the stream has no length; give it __len__, or set trainer.max_steps")
    is_cuda = trainer.device.type == "cuda"
    report.cost |= {
        "device": str(trainer.device),
        "steps": steps,
        "timed_steps": len(trial.seconds),
        "seconds_per_step": per_step,
        "seconds": seconds,
        "memory_bytes": peak_memory(),
        "device_memory_bytes": torch.cuda.max_memory_allocated(trainer.device) if is_cuda else None,
    }


def _num_validations(trainer: Trainer, steps: int, per_epoch: int | None, per_step: float) -> float:
    """The last step's alone, where a trigger of another kind decides."""
    if not isinstance(when := trainer.options.validate_every, str) or when == "validated":
        return 1
    every = Duration.parse(when)
    in_steps = {"steps": 1, "epochs": per_epoch or steps, "samples": 1 / trainer.batching.batch_size}
    return max(steps / max(every.amount * in_steps.get(every.unit, 1 / per_step), 1), 1)
