"""`trainkit diagnose`: what learning rate each layer wants."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field
from torch import nn

from trainkit.assembly.assemble import build_trainer, located
from trainkit.assembly.checking.experiment import check_config
from trainkit.durations import Duration, Time
from trainkit.engine.devices.randomness import isolated
from trainkit.engine.devices.settings import torch_settings
from trainkit.engine.update import updaters
from trainkit.engine.update.layers import layers_of
from trainkit.errors import InputError, RunError
from trainkit.files.writing import without_nan, writing
from trainkit.notes import note
from trainkit.signals import caught_signals
from trainkit.signature import Count, checked, signature_of
from trainkit.training.extensions.schedule import Schedule
from trainkit.training.trainer import Trainer
from trainkit.workflows.configs import Config, opened
from trainkit.workflows.diagnose.advice import OutOfTimeError, advise, advised_config, bounded_rates
from trainkit.workflows.diagnose.directions import Direction, as_direction
from trainkit.workflows.diagnose.findings import findings
from trainkit.workflows.diagnose.line_search import LineSearch, quadratic_search
from trainkit.workflows.diagnose.survey import Layers, Survey
from trainkit.workflows.diagnose.trials import Trials, no_trace

_ADVICE_BATCHES = 2


@dataclass(frozen=True)
class Settings:
    direction: str | Direction = "optimizer"
    line_search: LineSearch = quadratic_search
    strict: bool = False
    iterations: Count = 5
    iterations_per_sample: Count = 1
    timeout: Time | Annotated[float, Field(gt=0)] = "5 minutes"
    target_loss: float = -math.inf
    depth: Count | None = None
    layers: tuple[str, ...] = ()
    output: Path | None = None
    on_progress: Callable[[str], None] = str  # type: ignore[assignment]


def diagnose(config: Config, overrides: Sequence[str] = (), **options: Any) -> dict[str, Any]:
    """Returns what `diagnose --json` prints. `docs/diagnose.md` lists the options."""
    given = {name: value for name, value in options.items() if value is not None}
    if "output" in given:  # the advice measures for itself, and has more use for the time
        given.setdefault("iterations", 1)
    settings = Settings(**checked(signature_of(Settings).options, given))
    seconds = Duration.parse(settings.timeout).amount if isinstance(settings.timeout, str) else settings.timeout
    deadline, output = time.monotonic() + seconds, settings.output
    if output and (output.exists() or not output.parent.is_dir()):
        problem = "it exists; name another" if output.exists() else "no such folder"
        raise InputError(f"cannot write {output}: {problem}")
    overrides = [overrides] if isinstance(overrides, str) else overrides
    base = None if isinstance(config, Mapping) else Path(config)
    if output and not base:
        raise InputError("`output` writes a config that builds on yours, which must then be a file and not a dict")
    exact = [*overrides, "trainer.tf32=false"]  # the probes are sized for the rounding of float32
    with opened(config, exact) as root, located(root), isolated("diagnose"), torch_settings():
        trainer = build_trainer(check_config(root, trust_code=False), None)
        trainer.extension_list.prepare(trainer)
        layers = _layers(trainer, settings)
        with caught_signals() as signals, trainer.options.applied():
            # The advice is what was asked for, so the survey may take no more than a third of the time from it.
            survey_end = deadline - (deadline - time.monotonic()) * 2 / 3 if output else deadline
            with no_trace(trainer):
                result = _survey(trainer, layers, settings, lambda: _why_stop(signals, survey_end))
            result["advice"] = _advice(trainer, layers, settings, deadline, signals) if output else None
    if output and base and result["advice"]:
        with writing(output), output.open("x", encoding="utf-8") as file:
            file.write(advised_config(trainer, layers, result["advice"]["rates"], base, overrides, output))
    return dict(without_nan(result))


def _why_stop(signals: list[int], deadline: float) -> str | None:
    return "signal" if signals else "timeout" if time.monotonic() >= deadline else None


def _layers(trainer: Trainer, settings: Settings) -> Layers:
    train_step = trainer.train_step
    if train_step.carried:
        raise InputError("diagnose draws batches at random, so it cannot measure a model that carries state", "model")
    if train_step.gathers:
        problem = "diagnose cannot split a batch whose loss has gather_batch; leave this out"
        raise InputError(problem, "trainer.micro_batch_size")
    if train_step.updater not in (updaters.standard, updaters.closure):
        if not train_step.objective.parts or len(trainer.optimizers) > 1:
            problem = "diagnose needs one loss that every layer descends, and with this updater there may be several"
            raise InputError(problem, "trainer.updater")
        note("rates are measured on the configured loss, whatever else the updater does")
    for entry in trainer.extension_list.entries:
        if isinstance(entry.extension, Schedule):  # so that the loss is that of the first step
            entry.extension.initialize(trainer)
    trained = set(map(id, train_step.optimizers.parameters(None)))
    parameters = {name: p for name, p in train_step.objective.named_parameters().items() if id(p) in trained}
    return layers_of(parameters, settings.depth, settings.layers, "--layer")


def _survey(trainer: Trainer, layers: Layers, settings: Settings, why_stop: Callable[[], str | None]) -> dict[str, Any]:
    survey = Survey(trainer, layers, as_direction(settings.direction, trainer.train_step), lambda: bool(why_stop()))
    surface, losses, stopped = survey.draw(), list[float](), None
    first_loss = surface.loss()
    while not stopped:
        settings.on_progress(f"iteration {len(losses) + 1} of {settings.iterations}")
        survey.measure(surface, survey.estimate(surface), settings.line_search, settings.strict)
        losses.append(surface.loss())
        reached = {"target_loss": losses[-1] <= settings.target_loss, "iterations": len(losses) >= settings.iterations}
        stopped = why_stop() or next((reason for reason, is_met in reached.items() if is_met), None)
        if not stopped and len(losses) % settings.iterations_per_sample == 0:
            try:
                surface = survey.draw()
            except RunError:  # the steps that were kept have led there, and what was measured before still holds
                stopped = "not_finite"
    groups = {
        id(p): group for optimizer in trainer.optimizers for group in optimizer.param_groups for p in group["params"]
    }
    rows = []
    for name, parameters in layers.items():
        group = groups[id(next(iter(parameters.values())))]
        rate = group.get("initial_lr", group.get("lr"))
        size = sum(parameter.numel() for parameter in parameters.values())
        row = {"name": name, "num_parameters": size, "lr": rate and float(rate)}
        rows.append(row | survey.readings[name].summary())
    return {
        "layers": rows,
        "estimate": survey.overall.median("estimate"),
        "flags": dict(survey.overall.flags),
        "direction": settings.direction if isinstance(settings.direction, str) else "custom",
        "iterations": len(losses),
        "stopped": stopped,
        "first_loss": first_loss,
        "losses": losses,
        "findings": list(findings(rows, settings.direction == "optimizer", _embeddings_and_norms(trainer, layers))),
    }


def _embeddings_and_norms(trainer: Trainer, layers: Layers) -> list[str]:
    """A norm is known by having no matrix. An embedding of the user's own making is known by its name."""
    modules = trainer.model.modules()
    tables = {id(module.weight) for module in modules if isinstance(module, nn.Embedding | nn.EmbeddingBag)}
    return [
        layer
        for layer, parameters in layers.items()
        if all(p.dim() < 2 or id(p) in tables or "embed" in name.lower() for name, p in parameters.items())
    ]


def _advice(
    trainer: Trainer, layers: Layers, settings: Settings, deadline: float, signals: list[int]
) -> dict[str, Any] | None:
    """From the starting weights and along the optimizer's step, wherever the survey went."""

    def should_stop() -> bool:
        return bool(_why_stop(signals, deadline))

    survey = Survey(trainer, layers, as_direction("optimizer", trainer.train_step), should_stop)
    with no_trace(trainer):
        for _ in range(_ADVICE_BATCHES):
            survey.estimate(surface := survey.draw(), with_bend=False)
        began = time.monotonic()
        surface.gradient()
        most_steps = (deadline - began) / max(time.monotonic() - began, 1e-6) / 3  # a step costs more than a gradient
    trials = Trials(trainer, layers, should_stop)
    try:
        advice = advise(trials, bounded_rates(survey.readings), most_steps, settings.on_progress)
    except OutOfTimeError:
        note("no config was written, as the trials did not finish; raise --timeout")
        return None
    if advice["winner"] is None:
        note("no config was written, as training diverged at every rate that was tried")
    return advice if advice["winner"] else None
