"""Sorts parameters into layers: by default, the modules that own them."""

from collections.abc import Mapping, Sequence

from torch import nn

from trainkit.engine.update.optimizers import matching

ROOT = "model"
"""The layer of the parameters that the model holds itself."""


def layers_of(
    parameters: Mapping[str, nn.Parameter], depth: int | None = None, globs: Sequence[str] = (), key: str = "layers"
) -> dict[str, dict[str, nn.Parameter]]:
    """Each glob makes one layer, the first to match winning. `depth` joins the rest by the start of their paths."""
    picked = {name: glob for glob in reversed(globs) for name in matching(glob, parameters, key)}
    layers: dict[str, dict[str, nn.Parameter]] = {}
    for name, parameter in parameters.items():
        layer = picked.get(name) or ".".join(name.split(".")[:-1][:depth]) or ROOT
        layers.setdefault(layer, {})[name] = parameter
    return layers
