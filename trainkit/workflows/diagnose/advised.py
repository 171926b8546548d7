"""The config that `diagnose --output` writes."""

import glob
import os
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from trainkit.config.save import config_text
from trainkit.training.trainer import Trainer
from trainkit.workflows.diagnose.survey import Layers


def advised_config(
    trainer: Trainer, layers: Layers, rates: Mapping[str, float], config: Path, overrides: Sequence[str], output: Path
) -> str:
    """It names the original as its base, and repeats the sections that overrides changed."""
    saved = trainer.provenance.config
    touched = {override.lstrip("~").replace("+=", "=").partition("=")[0] for override in overrides}
    defaulted = trainer.provenance.defaulted - touched  # a removed key must go back to its default here too

    def given(key: str, section: Any) -> Any:
        if not isinstance(section, dict):
            return section
        return {name: value for name, value in section.items() if f"{key}.{name}" not in defaulted}

    optimizers = saved["optimizer"] if isinstance(saved["optimizer"], list) else [saved["optimizer"]]
    keys = (
        [f"optimizer.{index}" for index in range(len(optimizers))]
        if isinstance(saved["optimizer"], list)
        else ["optimizer"]
    )
    advised = [
        given(key, options) | _with_groups(options, optimizer, layers, rates)
        for key, options, optimizer in zip(keys, optimizers, trainer.optimizers, strict=True)
    ]
    base = os.path.relpath(config.resolve(), output.parent.resolve())
    changed = {name: given(name, saved[name]) for name in saved if name in {key.partition(".")[0] for key in touched}}
    optimizer = advised if isinstance(saved["optimizer"], list) else advised[0]
    return config_text({"base": base, **changed, "optimizer": optimizer})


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
    is_single = len({group["lr"] for group in groups}) <= 1
    return {
        "lr": rate,
        "groups": [{k: v for k, v in group.items() if k != "lr"} for group in given] if is_single else groups,
    }
