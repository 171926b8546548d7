"""From a config's optimizers to objects: who gets which parameters, in which groups, under which schedule."""

from collections.abc import Mapping
from typing import Any

from torch import nn

from trainkit.assembly.kinds import SELECTORS
from trainkit.assembly.spec import Facts, Spec
from trainkit.engine.update.optimizers import matching
from trainkit.engine.update.param_groups import Place
from trainkit.errors import InputError, listed
from trainkit.notes import note

Parameters = Mapping[str, nn.Parameter]  # a tied weight under each of its names
Share = dict[nn.Parameter, None]  # a set that keeps its order


def build_optimizers(
    specs: list[Spec], scheduler: Spec | None, parameters: Parameters, facts: Facts
) -> tuple[dict[str, Any], list[Any], dict[str, Place]]:
    """The optimizers, their schedulers, and where each parameter that the model froze goes if it is unfrozen."""
    optimizers: dict[str, Any] = {}
    places: dict[nn.Parameter, Place] = {}
    schedulers = []
    for index, (spec, share) in enumerate(zip(specs, _shares(specs, parameters), strict=True)):
        name = spec.extras["name"].value or str(index)
        if name in optimizers:
            raise InputError(f"two optimizers are called {name}; give each its own name", f"{spec.key}.name")
        # No optimizer holds what the model froze unless it is named, since some make state for all that they hold.
        waiting = {p for p in share if not (p.requires_grad or spec.extras["params"].value)}
        groups = _groups(spec, {key: p for key, p in parameters.items() if p in share}, waiting)
        places |= dict.fromkeys(waiting, Place(name, None))
        for number, group in enumerate(groups):
            places |= dict.fromkeys(waiting.intersection(group["params"]), Place(name, number))
            group["params"] = [p for p in group["params"] if p not in waiting]
        is_plain = len(groups) == 1 and len(groups[0]) == 1  # a user's optimizer may know nothing of groups
        optimizers[name] = spec.build(facts, groups[0]["params"] if is_plain else groups)
        if schedule := spec.extras["scheduler"].value or scheduler:
            if not isinstance(schedule, Spec):
                raise InputError("expected a scheduler, such as {type: cosine}", f"{spec.key}.scheduler")
            if schedule.type.startswith("torch.") and "Plateau" not in schedule.type:
                note(f"{schedule.key} advances once a step, so its lengths count steps; built-in ones take epochs too")
            schedulers.append(schedule.build(facts, optimizers[name]))
    return optimizers, schedulers, {key: places[p] for key, p in parameters.items() if p in places}


def _picked(globs: Any, ndim: int | list[int] | None, parameters: Parameters, key: str) -> Share:
    named = dict.fromkeys(parameters[name] for name in matching(globs or "*", parameters, f"{key}.params"))
    if ndim is None:
        return named
    if not (picked := [p for p in named if p.dim() in ([ndim] if isinstance(ndim, int) else ndim)]):
        raise InputError(f"matches no parameter; they have {listed(sorted({p.dim() for p in named}))}", f"{key}.ndim")
    return dict.fromkeys(picked)


def _shares(specs: list[Spec], parameters: Parameters) -> list[Share]:
    """Optimizers with `params` choose first, then those with `ndim` alone, and one may take the rest."""
    selectors = [[spec.extras[name].value for name in SELECTORS] for spec in specs]
    if sum(not globs and ndim is None for globs, ndim in selectors) > 1:
        raise InputError("only one optimizer can take the rest; give the others `params` or `ndim`", "optimizer")
    shares: dict[int, Share] = {}
    for index in sorted(range(len(specs)), key=lambda index: (not selectors[index][0], selectors[index][1] is None)):
        (globs, ndim), key = selectors[index], specs[index].key
        rest = {name: p for name, p in parameters.items() if not any(p in share for share in shares.values())}
        shares[index] = _picked(globs, ndim, parameters if globs else rest, key) if globs or rest else {}
        if not (globs or any(p.requires_grad for p in shares[index])):
            raise InputError("no trainable parameter is left for it", key)
    return [shares[index] for index in range(len(specs))]


def _groups(spec: Spec, share: Parameters, waiting: set[nn.Parameter]) -> list[dict[str, Any]]:
    """First those in no group, whose rate is the one that is printed. The first group to match wins."""
    groups, rest = [], list(dict.fromkeys(share.values()))
    for index, group in enumerate(spec.extras["groups"].value):
        key = f"{spec.key}.groups.{index}"
        picked = _picked(group.get("params"), group.get("ndim"), share, key)
        if picked.keys().isdisjoint(rest):
            key += ".params" if "params" in group else ".ndim"
            raise InputError("earlier groups have taken all that it matches; put it before them", key)
        options = {name: value for name, value in group.items() if name != "ndim"}
        groups.append(options | {"params": [parameter for parameter in rest if parameter in picked]})
        rest = [parameter for parameter in rest if parameter not in picked]
    return groups if waiting.issuperset(rest) else [{"params": rest}, *groups]
