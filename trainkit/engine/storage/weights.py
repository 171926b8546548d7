"""Puts weights into a model: a checkpoint's own, or whatever fits from another run."""

import copy
from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from trainkit.engine.devices.dtensors import shard_like
from trainkit.engine.options import WeightSource
from trainkit.engine.scoring.objective import Objective
from trainkit.engine.scoring.scheduled_values import ScheduledValues
from trainkit.engine.storage.checkpoint import read_file
from trainkit.engine.storage.run_folder import read_run
from trainkit.errors import InputError, listed, suggest
from trainkit.notes import note

_WRAPPER_PREFIXES = ("module.", "_orig_mod.")


def load_weights(objective: Objective, scheduled_values: ScheduledValues, checkpoint: Mapping[str, Any]) -> None:
    weights = copy.copy(checkpoint["model"])  # with its metadata
    for name, parameter in objective.model.named_parameters(remove_duplicate=False):
        if name in weights:
            weights[name] = shard_like(parameter, weights[name])
    try:
        objective.model.load_state_dict(weights)
        objective.load_state_dict(checkpoint["loss"])
    except RuntimeError as error:
        first = [*str(error).splitlines(), ""][1].strip()[:300]
        raise InputError(f"the checkpoint's weights do not fit this model: {first}", "model") from None
    scheduled_values.load_state_dict(checkpoint["attributes"])


def init_from(model: nn.Module, source: WeightSource) -> None:
    """Take every tensor whose name and shape fit, and list the rest."""
    modules = dict(model.named_modules())
    if source.into not in modules:
        fix = suggest(source.into, filter(None, modules))
        raise InputError(f"the model has no {source.into!r}; {fix}", "trainer.init_from")
    own = modules[source.into].state_dict()
    try:
        path, stored = read_run(source.path) if source.path.is_dir() else (source.path, read_file(source.path))
    except InputError as error:
        raise InputError(str(error), "trainer.init_from") from None
    offered = _state_dict_in(stored, own)
    if adapt := getattr(modules[source.into], "fit_initial_weights", None):
        offered = adapt(offered)
    shapes = {name: tuple(tensor.shape) for name, tensor in offered.items()}
    fitting = {
        name: offered[name] for name in own if isinstance(own[name], Tensor) and shapes.get(name) == own[name].shape
    }
    if not fitting:
        raise InputError(
            f"nothing in {path} fits the model: it has {listed(offered, 3) or 'no tensors'}, and the model"
            f" {listed(own, 3)}; to fill one part of the model, write {{path: ..., into: NAME}}",
            "trainer.init_from",
        )
    modules[source.into].load_state_dict(fitting, strict=False)
    note(f"loaded {len(fitting)} of {len(own)} tensors from {path}: {listed(fitting)}")
    reshaped = [f"{n} {shapes[n]} for {tuple(own[n].shape)}" for n in own if n in offered and n not in fitting]
    for what, names in (
        ("missing from it, so left as initialized", [name for name in own if name not in offered]),
        ("of another shape, so left as initialized", reshaped),
        ("not in the model", [name for name in offered if name not in own]),
    ):
        if names:
            note(f"{what}: {listed(names)}")


def _state_dict_in(stored: Any, own: Mapping[str, Any]) -> dict[str, Tensor]:
    for key in ("model", "state_dict", "model_state_dict"):
        if isinstance(stored, Mapping) and isinstance(stored.get(key), Mapping):
            stored = stored[key]
    tensors = {str(k): v for k, v in stored.items() if isinstance(v, Tensor)} if isinstance(stored, Mapping) else {}
    for prefix in _WRAPPER_PREFIXES:
        if not tensors.keys() & own.keys() and all(name.startswith(prefix) for name in tensors):
            tensors = {name.removeprefix(prefix): tensor for name, tensor in tensors.items()}
    return tensors
