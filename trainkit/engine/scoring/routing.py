"""Picks the part of an output and of a target that one loss or metric is about."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any

from pydantic import Field
from torch import Tensor

from trainkit.engine.batches.batch import Weighted, map_tensors, unweighted
from trainkit.engine.devices.transfers import masked, on_host
from trainkit.engine.protocols import attributes_of, field_names
from trainkit.errors import InputError, listed, suggest
from trainkit.registry import components, lookup
from trainkit.signature import REQUIRED, about, signature_of


@dataclass(frozen=True)
class Route:
    """The options that every metric takes in a config."""

    name: Annotated[str | None, about("what it is logged as")] = None
    output: Annotated[int | str | None, about("a key or place in the model's output")] = None
    target: Annotated[int | str | None, about("a key or place in the target")] = None
    mask: Annotated[str | None, about("a key in the target that is true for the samples to use")] = None


@dataclass(frozen=True)
class WeightedRoute(Route):
    """The options that every loss takes in a config."""

    weight: Annotated[float, Field(allow_inf_nan=False), about("its factor in the sum of terms")] = 1.0


@dataclass
class Routed:
    component: Any
    name: str
    route: Route = Route()
    weight: float = 1.0

    def select(self, output: Any, target: Any) -> tuple[Any, Any, int | None]:
        """The output, the target, and under a mask the number of samples left."""
        route, target = self.route, unweighted(target)
        picked = (self._pick(output, route.output, "output"), self._pick(target, route.target, "target"))
        if route.mask is None:
            return *picked, None
        mask = on_host(self._pick(target, route.mask, "target")).bool()
        output, target = map_tensors(partial(masked, mask), picked)
        return output, target, int(mask.sum())

    def sample_weights(self, target: Weighted) -> Tensor:
        """Of the samples that `select` leaves."""
        weights: Tensor = target.weight
        mask = self.route.mask
        return weights if mask is None else masked(on_host(self._pick(target.target, mask, "target")).bool(), weights)

    def _pick(self, whole: Any, key: int | str | None, what: str) -> Any:
        if key is None:
            return whole
        parts = parts_of(whole)
        if str(key) not in parts:
            fix = suggest(key, parts) if parts else f"it is a {type(whole).__name__}, which has no parts"
            raise InputError(f"{self.name}: the {what} has no {key!r}; {fix}")
        return parts[str(key)]


def parts_of(value: Any) -> dict[str, Any]:
    """The items of a dict, a tuple or a dataclass, by name and by place."""
    if isinstance(value, Mapping):
        return {str(key): item for key, item in value.items()}
    if isinstance(value, list | tuple):
        by_place = {str(place): item for place, item in enumerate(value)}
        return dict(zip(field_names(value), value, strict=False)) | by_place
    return {} if isinstance(value, Tensor) else attributes_of(value)


def as_routed(kind: str, given: Any) -> list[Routed]:
    """From one loss or metric, a list or a dict by name. Each is an object or a registered name."""
    if isinstance(given, Mapping):
        return [replace(as_routed(kind, item)[0], name=name) for name, item in given.items()]
    routed = []
    for item in given if isinstance(given, list | tuple) else [] if given is None else [given]:
        if isinstance(item, str):
            factory = lookup(kind, item)
            takes_output = any(option.default is REQUIRED for option in signature_of(factory).options.values())
            routed.append(Routed(factory if takes_output and not isinstance(factory, type) else factory(), item))
        else:
            routed.append(item if isinstance(item, Routed) else Routed(item, default_name(kind, item)))
    names = [item.name for item in routed]
    if twice := {name for name in names if names.count(name) > 1}:
        section = "loss" if kind == "loss" else "metrics"
        raise InputError(f"two are called {listed(twice)}; give each its own `name`", section)
    return routed


def default_name(kind: str, component: Any) -> str:
    """Its `name` attribute, its registered name, or else its own name in snake case."""
    if isinstance(name := getattr(component, "name", None), str):
        return name
    for name, factory in components(kind).items():
        if factory is component or factory is type(component):
            return name
    function = component.func if isinstance(component, partial) else component
    name = getattr(function, "__name__", type(function).__name__).strip("<>_")
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
