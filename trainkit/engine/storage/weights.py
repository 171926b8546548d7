"""Puts weights into a model: a checkpoint's own, or whatever fits from another run."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from trainkit.engine.devices.dtensors import shard_like
from trainkit.engine.options import WeightSource
from trainkit.engine.scoring.objective import Objective
from trainkit.engine.scoring.readout import readout_of
from trainkit.engine.scoring.scheduled_values import ScheduledValues
from trainkit.engine.storage.axes import Axis, HasAxes, Names, NamesByKey, declared_axes, rearranged, with_members_moved
from trainkit.engine.storage.checkpoint import read_file, with_shards
from trainkit.engine.storage.run_folder import read_run
from trainkit.errors import InputError, listed, suggest
from trainkit.notes import note

_WRAPPER_PREFIXES = ("module.", "_orig_mod.")


@dataclass(frozen=True)
class NamedSource(WeightSource):
    """With the names that the old run's task had, and those of today's."""

    before: NamesByKey = field(default_factory=dict)
    now: NamesByKey = field(default_factory=dict)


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
    if readout := readout_of(objective.model):
        readout.load_state_dict(checkpoint.get("readout", {}))


def read_source(source: WeightSource) -> tuple[Path, Any]:
    try:
        return read_run(source.path) if source.path.is_dir() else (source.path, with_shards(read_file(source.path)))
    except InputError as error:
        raise InputError(str(error), "trainer.init_from") from None


def init_from(model: nn.Module, source: WeightSource) -> None:
    """Take every tensor whose name and shape fit once its declared axes are in today's order, and list the rest."""
    modules = dict(model.named_modules())
    if source.into not in modules:
        fix = suggest(source.into, filter(None, modules))
        raise InputError(f"the model has no {source.into!r}; {fix}", "trainer.init_from")
    target, (path, stored) = modules[source.into], read_source(source)
    own = target.state_dict()
    offered = state_dict_in(stored, own)
    if adapt := getattr(target, "fit_initial_weights", None):
        offered = adapt(offered)
    unmatched: list[str] = []
    if isinstance(source, NamedSource):
        offered, unmatched = _by_name(target, offered, source)
    shapes = {name: tuple(tensor.shape) for name, tensor in offered.items()}
    fitting = {
        name: offered[name] for name in own if isinstance(own[name], Tensor) and shapes.get(name) == own[name].shape
    }
    fitting = {name: tensor for name, tensor in fitting.items() if name not in unmatched}
    if not fitting:
        raise InputError(
            f"nothing in {path} fits the model: it has {listed(offered, 3) or 'no tensors'}, and the model"
            f" {listed(own, 3)}; to fill one part of the model, write {{path: ..., into: NAME}}",
            "trainer.init_from",
        )
    target.load_state_dict(fitting, strict=False)
    note(f"loaded {len(fitting)} of {len(own)} tensors from {path}: {listed(fitting)}")
    left = [name for name in own if name in offered and name not in fitting and name not in unmatched]
    reshaped = [f"{name} {shapes[name]} for {tuple(own[name].shape)}" for name in left]
    for what, names in (
        ("missing from it, so left as initialized", [name for name in own if name not in offered]),
        ("of another shape, so left as initialized", reshaped),
        ("with no rows for today's names, or of another width, so left as initialized", unmatched),
        ("not in the model", [name for name in offered if name not in own]),
    ):
        if names:
            note(f"{what}: {listed(names)}")


def _by_name(model: nn.Module, offered: dict[str, Tensor], source: NamedSource) -> tuple[dict[str, Tensor], list[str]]:
    """The tensors in the order of today's names, and the names of those that cannot be brought into it."""
    before, now, own, modules = source.before, source.now, model.state_dict(), dict(model.named_modules())
    declared = {name: [axis for axis in axes if axis.names in now] for name, axes in declared_axes(model).items()}
    if unknown := [name for name, axes in declared.items() if axes and name not in own and name not in modules]:
        raise InputError(
            f"named_axes() has {unknown[0]!r}, and the model does not; {suggest(unknown[0], own)}", "model"
        )
    _note_names(source, declared, is_declaring=isinstance(model, HasAxes))
    if not before:
        return offered, []
    for name, axes in declared.items():
        if axes and name in modules and axes[0].names in before:
            offered = with_members_moved(offered, name, before[axes[0].names], now[axes[0].names])
    named = [name for name, axes in declared.items() if axes and name in own and name in offered]
    moved = {name: rearranged(offered[name], own[name], declared[name], before, now) for name in named}
    found = {name: tensor for name, tensor in moved.items() if tensor is not None}
    return offered | found, [name for name in named if name not in found]


def _note_names(source: NamedSource, declared: Mapping[str, list[Axis]], is_declaring: bool) -> None:
    before, now = source.before, {key: names for key, names in source.now.items() if names.noun}
    if not before:
        if nouns := [names.noun for names in now.values() if names.names]:
            note(
                f"{source.path} does not say which {listed(nouns)} its weights are for, so rows are taken in their"
                " order, which is right only for the same training data; a run's folder or checkpoint says it"
            )
        return
    used, undeclared = {axis.names for axes in declared.values() for axis in axes}, []
    for key, names in now.items():
        old = before.get(key, Names([]))
        if key in used or is_declaring:
            _note_counts(old, names)
        elif old.names != names.names:
            undeclared.append(names.noun)
    if undeclared:
        note(
            f"the {listed(undeclared)} have changed since {source.path}, and the model does not say which rows are"
            " theirs, so a tensor of the same shape keeps its rows in their old order; give it named_axes()"
        )


def _note_counts(before: Names, now: Names) -> None:
    was, present = (dict.fromkeys(one.names if one.counted is None else one.counted) for one in (before, now))
    new, gone = [name for name in present if name not in was], [name for name in was if name not in present]
    changes = [f"{len(some):,} {how} ({listed(some, 4)})" for how, some in (("new", new), ("gone", gone)) if some]
    if was or present:
        note(f"{now.noun}: {len(present) - len(new):,} kept, {', '.join(changes) or '0 new'}")


def state_dict_in(stored: Any, own: Mapping[str, Any]) -> dict[str, Tensor]:
    for key in ("model", "state_dict", "model_state_dict"):
        if isinstance(stored, Mapping) and isinstance(stored.get(key), Mapping):
            stored = stored[key]
    tensors = {str(k): v for k, v in stored.items() if isinstance(v, Tensor)} if isinstance(stored, Mapping) else {}
    for prefix in _WRAPPER_PREFIXES:
        if not tensors.keys() & own.keys() and all(name.startswith(prefix) for name in tensors):
            tensors = {name.removeprefix(prefix): tensor for name, tensor in tensors.items()}
    return tensors
