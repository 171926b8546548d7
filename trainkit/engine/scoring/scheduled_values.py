"""Numbers of the model or a loss that change during a run, by paths such as `model.temperature`."""

from typing import Any

import torch
from torch import Tensor, nn

from trainkit.engine.protocols import attributes_of
from trainkit.engine.scoring.objective import Objective
from trainkit.errors import InputError, suggest


class ScheduledValues:
    """A `state_dict` leaves plain numbers out, yet scores depend on them, so every checkpoint holds these."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self.values: dict[str, float] = {}

    def set(self, path: str, value: float) -> None:
        owner, name = self._find(path)
        if isinstance(old := getattr(owner, name), Tensor):
            with torch.no_grad():
                old.fill_(value)
        else:
            setattr(owner, name, value)
        self.values[path] = value

    def state_dict(self) -> dict[str, float]:
        return dict(self.values)

    def load_state_dict(self, state: dict[str, float]) -> None:
        for path, value in state.items():
            self.set(path, float(value))

    def _find(self, path: str) -> tuple[Any, str]:
        root, *names = path.split(".")
        if root not in ("model", "loss") or not names:
            raise InputError(f"{path!r} must be model.NAME or loss.NAME, such as model.temperature")
        owner: Any = self.objective.model
        if root == "loss" and not self.objective.is_own:
            parts = {part.name: part for part in self.objective.parts}
            if len(names) > 1 and names[0] in parts:
                part, names = parts[names[0]], names[1:]
            elif len(parts) == 1:
                (part,) = parts.values()
            else:
                raise InputError(f"{path} must be loss.TERM.NAME; for TERM, {suggest(names[0], parts)}")
            if names == ["weight"] and "weight" not in _numbers(part.component):
                return part, "weight"
            owner = part.component
        for name in names[:-1]:
            if name not in _members(owner):
                raise InputError(f"{path}: {type(owner).__name__} has no {name}; {suggest(name, _members(owner))}")
            owner = _members(owner)[name]
        if names[-1] not in _numbers(owner):
            fix = suggest(names[-1], _numbers(owner))
            raise InputError(f"{path}: {type(owner).__name__} has no number called {names[-1]}; {fix}")
        return owner, names[-1]


def _members(owner: Any) -> dict[str, Any]:
    """Only what the object holds: a path from a checkpoint must not reach classes, modules or globals."""
    members = {k: v for k, v in vars(type(owner)).items() if isinstance(v, int | float)} | attributes_of(owner)
    if isinstance(owner, nn.Module):
        for named in (owner.named_modules, owner.named_buffers, owner.named_parameters):
            members |= {name: value for name, value in named(remove_duplicate=False) if name and "." not in name}
    return {
        name: value
        for name, value in members.items()
        if not name.startswith("_") and not isinstance(value, type | type(torch))
    }


def _numbers(owner: Any) -> list[str]:
    return [
        name
        for name, value in _members(owner).items()
        if (value.numel() == 1 if isinstance(value, Tensor) else isinstance(value, int | float))
        and not isinstance(value, bool)
    ]
