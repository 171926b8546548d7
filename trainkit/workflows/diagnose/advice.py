"""Rates to train with: ratios between layers from Gauss-Newton rates, and a common factor from short trials."""

import glob
import math
import os
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from trainkit.config.save import config_text
from trainkit.training.trainer import Trainer
from trainkit.workflows.diagnose.survey import Layers, Readings
from trainkit.workflows.diagnose.trials import Trials, run_length

_STEP = math.sqrt(10)
_MOST_MOVE = 3.0  # of a layer's weights, for their size, as a multiple of the layers' lower quartile
_SHORT, _LONG = 0.08, 0.25  # the trials' lengths, as shares of the run
_FEWEST_STEPS = 15
_MOST_SHORT_TRIALS = 7


class OutOfTimeError(Exception):
    pass


@dataclass
class _Family:
    """Rates that are one factor times a fixed shape."""

    name: str
    shape: dict[str, float]
    losses: dict[int, float] = field(default_factory=dict)  # by the power of _STEP

    def rates(self, power: float) -> dict[str, float]:
        return {layer: rate * _STEP**power for layer, rate in self.shape.items()}

    def best_power(self) -> float:
        """Between the trials, where a parabola through the best three has its lowest point."""
        best = min(sorted(self.losses), key=self.losses.__getitem__)
        low, middle, high = (self.losses.get(best + side, math.inf) for side in (-1, 0, 1))
        bend = low + high - 2 * middle
        return best + ((low - high) / (2 * bend) if 0 < bend < math.inf else 0)


def bounded_rates(readings: Mapping[str, Readings]) -> dict[str, float | None]:
    """Each layer's Gauss-Newton rate, lowered where it would move the weights by much for their size.

    One batch bends little along an embedding, whose rate would then hold the common factor down for all the others.
    """
    pairs = {name: (layer.median("gauss_newton"), layer.median("whole_move")) for name, layer in readings.items()}
    moves = sorted(rate / whole for rate, whole in pairs.values() if rate and whole)
    most = _MOST_MOVE * moves[len(moves) // 4] if moves else 0
    return {name: min(rate, most * whole) if rate and whole else None for name, (rate, whole) in pairs.items()}


def advise(
    trials: Trials, measured: Mapping[str, float | None], most_steps: float, on_progress: Callable[[str], None]
) -> dict[str, Any]:
    """`measured` is from `bounded_rates`, and `most_steps` is how many there is time for."""
    total = run_length(trials.trainer)
    squeeze = min(1.0, most_steps / (total * (2 * _MOST_SHORT_TRIALS * _SHORT + 3 * _LONG)))
    short, long = (min(total, max(round(total * share * squeeze), _FEWEST_STEPS)) for share in (_SHORT, _LONG))
    log: list[dict[str, Any]] = []

    def attempt(family: _Family, power: float, length: int) -> float:
        on_progress(f"trial {len(log) + 1}")
        if (loss := trials.loss_after(family.rates(power), length)) is None:
            raise OutOfTimeError
        typical = statistics.geometric_mean(family.rates(power).values())
        log.append({"rates": family.name, "typical_rate": typical, "steps": length, "loss": loss})
        return loss

    trials.num_scored = min(max(short * trials.trainer.batching.batch_size // 3, 100), 1000)
    untrained, families, finalists = trials.loss_after(dict.fromkeys(measured, 0.0), 0), _families(measured, trials), []
    for family in families:
        _climb(family, partial(attempt, family, length=short), untrained or math.inf)
    leader = min(families, key=lambda family: min(family.losses.values()))
    for family in families:
        expected = family.best_power() + _correction(short, long)
        powers = (expected - 1 / 3, expected + 1 / 3) if family is leader else (expected,)
        finalists += [(attempt(family, power, long), power, family) for power in powers]
    loss, power, winner = min(finalists, key=lambda finalist: finalist[0])
    rates = {name: float(f"{rate:.2g}") for name, rate in winner.rates(power + _correction(long, total)).items()}
    return {
        "winner": winner.name if loss < math.inf else None,
        "rates": rates,
        "trials": log,
        "steps": trials.num_steps,
    }


def _correction(tried: int, used: int) -> float:
    """A run ten times as long wants about half the rate. In powers of _STEP."""
    return -0.6 * min(math.log10(used / tried), 2)


def _families(measured: Mapping[str, float | None], trials: Trials) -> list[_Family]:
    known = [rate for rate in measured.values() if rate]
    optimizer = trials.trainer.optimizers[0]
    if not known:
        return [_Family("single", dict.fromkeys(measured, optimizer.defaults["lr"]))]
    # A first step of Adam moves every weight by the whole rate and in concert. Later ones do far less.
    boost = 1.0 if {"betas", "alpha"} & optimizer.defaults.keys() else 0.1
    single = _Family("single", dict.fromkeys(measured, boost * min(known)))
    typical = statistics.geometric_mean(known)
    shape = {name: boost * (rate or typical) / len(known) ** 0.5 for name, rate in measured.items()}
    return [single, _Family("per_layer", shape)] if len(known) > 1 else [single]


def _climb(family: _Family, attempt: Callable[[int], float], untrained: float) -> None:
    """Until the best trial has a worse one on either side."""
    losses, power = family.losses, 0
    while len(losses) < _MOST_SHORT_TRIALS:
        losses[power] = attempt(power)
        best = min(sorted(losses), key=losses.__getitem__)
        open_sides = [side for side in (best + 1, best - 1) if side not in losses]
        if losses[best] >= untrained:  # every rate so far did harm
            power = min(losses) - 2
        elif open_sides:
            power = open_sides[0]
        else:
            return


def advised_config(
    trainer: Trainer, layers: Layers, rates: Mapping[str, float], config: Path, overrides: Sequence[str], output: Path
) -> str:
    """What `--output` writes. It names the original as its base, and repeats the sections that overrides changed."""
    saved = trainer.provenance.config
    touched = {override.lstrip("~").replace("+=", "=").partition("=")[0] for override in overrides}
    defaulted = trainer.provenance.defaulted - touched  # a removed key must go back to its default here too

    def given(key: str, section: Any) -> Any:
        if not isinstance(section, dict):
            return section
        return {name: value for name, value in section.items() if f"{key}.{name}" not in defaulted}

    is_list = isinstance(saved["optimizer"], list)
    optimizers = saved["optimizer"] if is_list else [saved["optimizer"]]
    keys = [f"optimizer.{index}" for index in range(len(optimizers))] if is_list else ["optimizer"]
    advised = [
        given(key, options) | _with_groups(options, optimizer, layers, rates)
        for key, options, optimizer in zip(keys, optimizers, trainer.optimizers, strict=True)
    ]
    base = os.path.relpath(config.resolve(), output.parent.resolve())
    changed = {name: given(name, saved[name]) for name in saved if name in {key.partition(".")[0] for key in touched}}
    return config_text({"base": base, **changed, "optimizer": advised if is_list else advised[0]})


def _with_groups(
    options: Mapping[str, Any], optimizer: Any, layers: Layers, rates: Mapping[str, float]
) -> dict[str, Any]:
    """A group for each layer, split further where the original's groups set other options for part of it."""
    given = options["groups"]
    settings = [{}] * (len(optimizer.param_groups) - len(given)) + given  # those in no group come first
    groups = []
    for layer, parameters in layers.items():
        for group, setting in zip(optimizer.param_groups, settings, strict=True):
            held = set(map(id, group["params"]))
            if names := [glob.escape(name) for name, parameter in parameters.items() if id(parameter) in held]:
                groups.append({"params": names} | setting | {"params": names, "lr": rates[layer]})
    rate = statistics.median_low(group["lr"] for group in groups) if groups else options.get("lr")
    if len({group["lr"] for group in groups}) <= 1:
        groups = [{key: value for key, value in group.items() if key != "lr"} for group in given]
    return {"lr": rate, "groups": groups}
