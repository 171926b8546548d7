"""The names by which a config picks its components."""

import pkgutil
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from types import FunctionType, MethodType
from typing import Any, TypeVar

from trainkit.errors import InputError, suggest
from trainkit.notes import note

Factory = Callable[..., Any]
F = TypeVar("F", bound=Factory)

NAME = re.compile(r"[A-Za-z_][\w-]*")

# Each kind, with the module whose import registers its built-in names.
KINDS = {
    "data": "trainkit.tasks",
    "model": "trainkit.models",
    "loss": "trainkit.losses",
    "optimizer": "trainkit.optim.optimizers",
    "scheduler": "trainkit.optim.schedulers",
    "metric": "trainkit.metrics",
    "extension": "trainkit.training.extensions",
    "trigger": "trainkit.training.triggers",
    "updater": "trainkit.engine.update.updaters",
    "writer": "trainkit.training.extensions.logging.writers",
}

_registered: dict[str, dict[str, Factory]] = {kind: {} for kind in KINDS}


@dataclass(frozen=True)
class Component:
    """Marks, inside `Annotated`, an option that takes a component of this kind, also as a bare name.

    A lazy option receives a function that builds the component, so that an unused one costs nothing.
    """

    kind: str
    lazy: bool = False


class NameOrFolder:
    """Marks, inside `Annotated`, a text that is a path if it looks like one or if such a folder is there."""


class InitialValues:
    """Marks, inside `Annotated`, a fact that only sets first weights, so that a checkpoint need not hold it twice."""


def register(kind: str, name: str) -> Callable[[F], F]:
    """Give a class or function a name that configs can use as its `type`."""
    _check_kind(kind)
    if not NAME.fullmatch(name):
        raise InputError(f"cannot register {name!r}: a name is letters, digits, _ and -")

    def decorate(factory: F) -> F:
        if not factory.__module__.startswith("trainkit."):
            _import_built_ins(kind)  # first, so that a clash is always reported against the newcomer
        taken = _registered[kind].get(name, factory)
        if _address(taken) != _address(factory):
            raise InputError(f"the {kind} name {name!r} is taken by {_address(taken)}; pick another")
        _registered[kind][name] = factory
        return factory

    return decorate


def components(kind: str) -> dict[str, Factory]:
    """All that is registered for a kind: built in, from installed plugins, and from imported code."""
    _check_kind(kind)
    _import_built_ins(kind)
    _load_plugins()
    return dict(sorted(_registered[kind].items()))


def lookup(kind: str, name: str) -> Factory:
    _check_kind(kind)
    _import_built_ins(kind, name)
    _load_plugins()
    if name not in _registered[kind]:
        raise InputError(f"unknown {kind} {name!r}; {suggest(name, components(kind))}")
    return _registered[kind][name]


def is_built_in(thing: Any) -> bool:
    """Whether a function, or an object's class, is trainkit's own."""
    owner = thing if isinstance(thing, FunctionType | MethodType) else type(thing)
    return str(owner.__module__).startswith("trainkit.")


def _import_built_ins(kind: str, name: str | None = None) -> None:
    """Each task has a folder of its name, so that a run pays only for the libraries of its own."""
    home = import_module(KINDS[kind])
    modules = [module.name for module in pkgutil.iter_modules(home.__path__)] if kind == "data" else []
    for module in [name] if name in modules else modules:
        import_module(f"{home.__name__}.{module}.task")


def _check_kind(kind: str) -> None:
    if kind not in KINDS:
        raise InputError(f"unknown kind of component {kind!r}; {suggest(kind, KINDS)}")


def _address(factory: Factory) -> str:
    """The same for a definition that is run again, as in a notebook."""
    return f"{factory.__module__}:{getattr(factory, '__qualname__', factory)}"


@cache
def _load_plugins() -> None:
    from importlib.metadata import entry_points

    for entry in entry_points(group="trainkit.plugins"):
        try:
            entry.load()
        except Exception as error:  # one broken package must not stop every run on the machine
            note(f"the plugin {entry.value} failed to load, so its names are missing: {error!r}")
