"""What differs between the kinds of component: the options that all of a kind take, and how each is called."""

import inspect
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import PurePath
from typing import Annotated, Any

from trainkit.data.splits.folds import Fold
from trainkit.engine.options import Batching, Globs, TrainerOptions
from trainkit.engine.scoring.routing import Route, WeightedRoute
from trainkit.registry import Component, Factory
from trainkit.signature import REQUIRED, Option, about, signature_of
from trainkit.training.extension_list import Placement


@dataclass(frozen=True)
class Ownership:
    """The options that every optimizer takes in a config."""

    name: Annotated[str | None, about("what an updater calls it")] = None
    params: Annotated[Globs | None, about("globs of its parameters; default: those that no other has")] = None
    ndim: Annotated[int | list[int] | None, about("only parameters with this many dimensions")] = None
    groups: Annotated[tuple[dict[str, Any], ...], about("options for part of them, each with params or ndim")] = ()
    scheduler: Annotated[Any, Component("scheduler"), about("in place of the config's scheduler")] = None


@dataclass(frozen=True)
class DataOptions(Batching):
    """The options that every task takes in a config."""

    fold: Annotated[Fold | None, about("set by cv: the part of train that becomes the split held_out")] = None


_SHARED = {"data": DataOptions, "loss": WeightedRoute, "metric": Route, "optimizer": Ownership, "extension": Placement}
SELECTORS = ("params", "ndim")  # the options that pick an optimizer's parameters, or a group's
EXTRAS = {kind: signature_of(holder).options for kind, holder in _SHARED.items()}

RUN_FACTS = ("steps_per_epoch", "total_steps", "first_facts")  # offered beside those of the task
_NUM_LEADING = {"optimizer": 1, "scheduler": 1}  # arguments that come from trainkit: parameters, an optimizer
_ARITY = {"loss": 2, "loss part": 2, "updater": 1, "extension": 1, "trigger": 1, "function": 1, "part": 1}


def home_of(name: str) -> str | None:
    """The fix for a well-known key in the wrong section."""
    homes = {
        "trainer.": signature_of(TrainerOptions).options,
        "data.": EXTRAS["data"],
        "optimizer.": ["lr"],
        "": ["seed"],
    }
    home = next((section for section, names in homes.items() if name in names), None)
    return None if home is None else f"did you mean {home}{name}{'' if home else ', at the top level'}?"


def registry_of(kind: str) -> str:
    """A `part` is an argument of another component, and so takes none of its kind's extra options."""
    return "data" if kind == "dataset" else kind.removesuffix(" part")


def own_options(kind: str, factory: Factory, given: Collection[str] = ()) -> tuple[dict[str, Option], bool]:
    """The options that a config may set, and whether `factory` is the component itself.

    It is, if it is a function that begins with the arguments of a call, as in `def loss(output, target, ...)`.
    """
    options, arity = list(signature_of(factory).options.values()), _ARITY.get(kind, 0)
    begins_like_call = len(options) >= arity > 0 and not any(
        option.default is not REQUIRED
        or (option.name in given and option.name not in EXTRAS.get(kind, ()))
        or option.annotation in (int, float, bool, str)
        or option.mentions(PurePath)
        or (kind == "part" and option.name.startswith(("num_", "vocab_size")))
        for option in options[:arity]
    )
    is_ready = begins_like_call and not inspect.isclass(factory)
    return {option.name: option for option in options[arity if is_ready else _NUM_LEADING.get(kind, 0) :]}, is_ready
