"""trainkit, with a run folder and its default settings. It is imported only in the processes that run it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from benchmarks.speed.race import Clock
from benchmarks.speed.work import Work

CONFIGS = Path(__file__).resolve().parents[2] / "configs"
_FIRST, _LAST = 10**9, -(10**9)


def built(config: Path, overrides: Sequence[str]) -> tuple[Any, Any]:
    """The task and the Trainer that `trainkit train` would build."""
    from trainkit.assembly.assemble import build_trainer, fitted_task
    from trainkit.assembly.checking.experiment import check_config
    from trainkit.config.load import load_config

    experiment = check_config(load_config(config, [*overrides, "trainer.out=run"]), trust_code=True)
    task = fitted_task(experiment)
    return task, build_trainer(experiment, None, task)


def of_objects(work: Work, **options: Any) -> Any:
    """A Trainer of the model, the samples and the optimizer that the tutorials use."""
    import trainkit

    optimizer = work.optimizer(tuned=False)
    if work.validates:
        options |= {"dev": work.dev, "metrics": {"score": _Share(work.tally)}, "collate": work.collate}
        options |= {"validate_every": f"{work.steps} steps"}
    return trainkit.Trainer(
        work.model,
        optimizer,
        work.train,
        loss=None if hasattr(work.model, "loss") else work.loss,
        scheduler=work.scheduler(optimizer),
        batch_size=work.batch_size,
        shuffle=work.shuffle,
        clip_grad_norm=work.clip,
        precision="bf16" if work.bf16 else "fp32",
        device=work.device,
        out="run",
        **options,
    )


def with_objects(work: Work, clock: Clock) -> nn.Module:
    return _timed(of_objects(work, max_steps=work.steps * work.num_laps), work.steps, clock)


def with_config(config: Path, overrides: Sequence[str], steps: int, num_laps: int, clock: Clock) -> nn.Module:
    limits = ["trainer.epochs=null", f"trainer.max_steps={steps * num_laps}", f"trainer.device={clock.device}"]
    return _timed(built(config, [*overrides, *limits])[1], steps, clock)


def _timed(trainer: Any, steps: int, clock: Clock) -> nn.Module:
    key = f"dev/{next(iter(trainer.metrics), 'loss')}"
    trainer.extend(lambda _: clock.trained(), f"{steps} steps", name="trained", priority=_FIRST)
    trainer.extend(lambda _: clock.lap(trainer.observation.get(key)), f"{steps} steps", name="lap", priority=_LAST)
    clock.start()
    trainer.run()
    return trainer.model


class _Share:
    higher_is_better = True

    def __init__(self, tally: Callable[[Any, Tensor], tuple[float, float]]) -> None:
        self.tally = tally

    def update(self, output: Any, target: Tensor) -> dict[str, float]:
        return dict(zip(("numerator", "denominator"), self.tally(output, target), strict=True))

    def compute(self, totals: dict[str, float]) -> float:
        return float(totals["numerator"] / totals["denominator"])
