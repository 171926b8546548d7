"""Moves the rows of a trained tensor to where their names are now. `docs/retraining.md` shows how to declare them."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol, runtime_checkable

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Names:
    """What a task has numbered, such as its words or its labels, in the order of the numbers."""

    names: Sequence[Hashable]
    noun: str = field(default="", compare=False)  # the plural by which the log counts them, if it does
    read_as: Callable[[Hashable], Hashable] | None = field(default=None, compare=False)  # for one that is not here
    members: Sequence["Names"] = ()  # where each name has names of its own, as a column has its values
    counted: Sequence[Hashable] | None = field(default=None, compare=False)  # by the log, where that is not `names`

    def places_of(self, names: Sequence[Hashable]) -> list[int]:
        """-1 for a name that is not here, and that none stands in for."""
        places, read_as = {name: place for place, name in enumerate(self.names)}, self.read_as or (lambda name: name)
        return [places[name] if name in places else places.get(read_as(name), -1) for name in names]


@dataclass(frozen=True)
class Axis:
    """Along `dim`, from row `start` on, a tensor has `each` rows for each of the task's `names`.

    A new name takes the rows of the one that the old run read it as. Failing that, `new` says what it gets: `zeros`
    suit an input, which then changes nothing, and the `mean` of the others a class, which then never wins.
    With `member`, the rows belong to the own names of the name at that place.
    """

    names: str
    dim: int = 0
    each: int = 1
    start: int = 0
    new: Literal["initial", "zeros", "mean"] = "initial"
    member: int | None = None


Axes = Mapping[str, Axis | Sequence[Axis]]
NamesByKey = Mapping[str, Names]


@runtime_checkable
class HasNames(Protocol):
    """A task, or its encoder."""

    def names(self) -> dict[str, Names]:
        """Once fitted: what it has numbered, under the keys by which models declare their axes."""


def names_of(owner: object) -> dict[str, Names]:
    return owner.names() if isinstance(owner, HasNames) and callable(owner.names) else {}


@runtime_checkable
class HasAxes(Protocol):
    """A model, or any of its modules."""

    def named_axes(self) -> Axes:
        """By the name of a tensor within this module, or of a ModuleList that has a member for each name."""


def class_axes(layer: str, names: str = "labels") -> dict[str, Axis]:
    """Of a linear layer that scores classes."""
    return {f"{layer}.{tensor}": Axis(names, new="mean") for tensor in ("weight", "bias")}


def declared_axes(model: nn.Module) -> dict[str, list[Axis]]:
    found: dict[str, list[Axis]] = {}
    for path, module in model.named_modules(remove_duplicate=False):
        for name, axes in module.named_axes().items() if isinstance(module, HasAxes) else ():
            known = found.setdefault(f"{path}.{name}".lstrip("."), [])
            known += [axis for axis in ([axes] if isinstance(axes, Axis) else axes) if axis not in known]
    return found


def with_members_moved(tensors: Mapping[str, Tensor], path: str, before: Names, now: Names) -> dict[str, Tensor]:
    """Renumbers the members of the ModuleList at `path`."""
    moved = {name: tensor for name, tensor in tensors.items() if not name.startswith(f"{path}.")}
    for place, old_place in enumerate(before.places_of(now.names)):
        prefix = f"{path}.{old_place}."
        moved |= {f"{path}.{place}.{n.removeprefix(prefix)}": t for n, t in tensors.items() if n.startswith(prefix)}
    return moved


def rearranged(
    old: Tensor, initial: Tensor, axes: Sequence[Axis], before: NamesByKey, now: NamesByKey
) -> Tensor | None:
    """The old tensor in the order of today's names. None where it has nothing for them."""
    if old.dim() != initial.dim():
        return None
    left_initial = []
    for axis in axes:
        old_names, names = _names_of(axis, before, now)
        if old_names.names == names.names:
            continue
        sources = _sources(axis, old_names, names, old.shape[axis.dim], initial.shape[axis.dim])
        if sources is None or (moved := _moved(old.movedim(axis.dim, 0), sources, axis, len(names.names))) is None:
            return None
        old = moved.movedim(0, axis.dim)
        if axis.new == "initial":
            left_initial.append((axis.dim, sources < 0))
    if old.shape != initial.shape:
        return None
    for dim, rows in left_initial:
        old.movedim(dim, 0)[rows] = initial.cpu().movedim(dim, 0)[rows].to(old.dtype)
    return old


def _names_of(axis: Axis, before: NamesByKey, now: NamesByKey) -> tuple[Names, Names]:
    old_names, names = before.get(axis.names, Names([])), now[axis.names]
    if axis.member is None:
        return old_names, names
    (place,) = old_names.places_of([names.names[axis.member]])
    return Names([]) if place < 0 else old_names.members[place], names.members[axis.member]


def _sources(axis: Axis, before: Names, now: Names, old_size: int, size: int) -> Tensor | None:
    """For each row, the old row that it was, or -1. The rows before and after those of the names stay."""
    old_end, end = (axis.start + len(one.names) * axis.each for one in (before, now))
    if size < end or size - end != old_size - old_end:
        return None
    places = torch.tensor(before.places_of(now.names), dtype=torch.long)[:, None]
    named = (axis.start + places * axis.each + torch.arange(axis.each)).masked_fill(places < 0, -1)
    return torch.cat([torch.arange(axis.start), named.flatten(), torch.arange(old_end, old_size)])


def _moved(old: Tensor, sources: Tensor, axis: Axis, num_names: int) -> Tensor | None:
    is_kept = sources >= 0
    if len(sources) and not is_kept.any():
        return None
    rows = old.new_zeros(len(sources), *old.shape[1:])
    rows[is_kept] = old[sources[is_kept]]
    if axis.new == "mean":
        span = slice(axis.start, axis.start + num_names * axis.each)
        by_name, is_kept = rows[span].unflatten(0, (num_names, axis.each)), is_kept[span][:: axis.each]
        if not is_kept.any():
            return None
        by_name[~is_kept] = by_name[is_kept].mean(0)
    return rows
