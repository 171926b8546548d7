"""Parameters that join an optimizer during a run: unfrozen ones, and groups that the user's code adds."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from torch.optim import LBFGS, Optimizer
from torch.optim.lr_scheduler import LambdaLR, OneCycleLR

from trainkit.engine.devices.internals import schedulers_in
from trainkit.engine.scoring.objective import Objective
from trainkit.engine.update.optimizers import Optimizers
from trainkit.errors import InputError, counted, listed
from trainkit.notes import note

Layout = dict[str, list[list[str | None]]]  # by optimizer, each group's names; None for what is not the model's

# The attributes of torch's schedulers that have an item for each group.
_PER_GROUP = ("base_lrs", "lr_lambdas", "min_lrs", "max_lrs", "base_momentums", "max_momentums")


class Place(NamedTuple):
    optimizer: str
    group: int | None  # None for a new one, with the optimizer's own options


class ParamGroups:
    def __init__(self, objective: Objective, optimizers: Optimizers) -> None:
        self.objective, self.optimizers = objective, optimizers
        self.places: dict[str, Place] = {}  # of frozen parameters that no optimizer holds, once they are unfrozen
        self._as_built = self.state_dict()
        self._noted = {name for name, p in objective.named_parameters().items() if p.requires_grad}

    def idle(self) -> list[str]:
        """The parameters that no optimizer holds."""
        held = {name for groups in self.state_dict().values() for group in groups for name in group}
        return [name for name in self.objective.named_parameters() if name not in held]

    def take_in(self) -> None:
        """Give each unfrozen parameter its optimizer, and each new group its schedule."""
        named = self.objective.named_parameters()
        by_place: dict[Place | None, list[str]] = {}
        for name in self.idle():
            if named[name].requires_grad and (name in self.places or name not in self._noted):
                by_place.setdefault(self.places.get(name), []).append(name)
        for place, names in by_place.items():
            what = f"{counted(len(names), 'unfrozen parameter')} ({listed(names, 4)})"
            if place is None or isinstance(self.optimizers.named[place.optimizer], LBFGS):
                self._noted.update(names)
                note(f"no optimizer owns {what}, left unchanged; give them to one from the start, or add_param_group")
            else:
                _add(self.optimizers.named[place.optimizer], place.group, [named[name] for name in names])
                note(f"the optimizer now also trains {what}")
        for scheduler in self._schedulers():
            _extend(scheduler)
        self.optimizers.choose_kernels_again()

    @contextmanager
    def as_built(self) -> Iterator[None]:
        """Without the added groups, so that code which added them at the start can do so again on a resume."""
        kept = {name: list(optimizer.param_groups) for name, optimizer in self.optimizers.named.items()}
        added = {name: groups for name, groups in kept.items() if len(groups) > len(self._as_built[name])}
        for name in added:
            del self.optimizers.named[name].param_groups[len(self._as_built[name]) :]
        yield
        for name, groups in added.items():
            self.optimizers.named[name].param_groups[:] = groups

    def state_dict(self) -> Layout:
        names = {id(parameter): name for name, parameter in self.objective.named_parameters().items()}
        return {
            name: [[names.get(id(p)) for p in group["params"]] for group in optimizer.param_groups]
            for name, optimizer in self.optimizers.named.items()
        }

    def load_state_dict(self, state: Layout) -> None:
        """Only the groups' members. Their options come with the optimizers' own state."""
        named, now = self.objective.named_parameters(), self.state_dict()
        for name, optimizer in self.optimizers.named.items():
            if (saved := state.get(name, now[name])) == now[name]:
                continue
            built = self._as_built[name]
            has_only_grown = [group[: len(first)] for group, first in zip(saved, built, strict=False)] == built
            if not has_only_grown or any(key not in named for group in saved for key in group):
                problem = "the checkpoint's groups hold other parameters, or some that are not the model's"
                raise InputError(f"cannot change on resume: {problem}", "optimizer")
            del optimizer.param_groups[len(saved) :]
            optimizer.param_groups += [dict(optimizer.defaults) for _ in saved[len(optimizer.param_groups) :]]
            for group, members in zip(optimizer.param_groups, saved, strict=True):
                group["params"] = [named[str(key)] for key in members]
        for scheduler in self._schedulers():
            _extend(scheduler)

    def _schedulers(self) -> Iterator[Any]:
        for outer in self.optimizers.schedulers:
            yield from (scheduler for scheduler in schedulers_in(outer) if hasattr(scheduler, "optimizer"))


def _add(optimizer: Optimizer, index: int | None, parameters: list[Any]) -> None:
    if index is None:
        optimizer.add_param_group({"params": parameters})
    else:
        optimizer.param_groups[index]["params"] += parameters


def _extend(scheduler: Any) -> None:
    """A new group takes the first group's curve, with its own `lr` as the full rate."""
    first, *others = groups = scheduler.optimizer.param_groups
    for group in others:
        if "initial_lr" in first and "initial_lr" not in group:
            _put_on_curve(scheduler, first, group)
    for name in _PER_GROUP:
        if isinstance(items := getattr(scheduler, name, None), list):
            is_rate = name in ("base_lrs", "max_lrs")
            new = [group["initial_lr"] if is_rate else items[0] for group in groups[len(items) :]]
            if name == "max_lrs":
                new = [rate * items[0] / first["initial_lr"] for rate in new]
            setattr(scheduler, name, [*items, *new][: len(groups)])


def _put_on_curve(scheduler: Any, first: dict[str, Any], group: dict[str, Any]) -> None:
    group["initial_lr"] = group["lr"]
    if isinstance(scheduler, LambdaLR):
        group["lr"] = group["lr"] * scheduler.lr_lambdas[0](scheduler.last_epoch)
    elif isinstance(scheduler, OneCycleLR):
        ratio = group["lr"] / first["max_lr"]
        group |= {key: first[key] * ratio for key in ("lr", "initial_lr", "max_lr", "min_lr")}
        group |= {key: first[key] for key in ("base_momentum", "max_momentum") if key in first}
