"""A config and its components once they are checked, and how they are built and saved."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from trainkit.config.node import Node, map_leaves
from trainkit.config.save import flattened, is_credential, without_credentials
from trainkit.engine.storage.resume_checks import portable
from trainkit.errors import InputError, listed, shown, user_frames
from trainkit.notes import note
from trainkit.registry import Factory, InitialValues
from trainkit.signature import REQUIRED, Option

SECTIONS = ("imports", "seed", "data", "model", "loss", "optimizer", "scheduler", "metrics", "trainer", "extensions")


class Facts:
    """What the data says, for any constructor with a parameter of that name.

    `used` goes into checkpoints. A fact that turns out to be a function is for this process alone.
    """

    def __init__(self, offered: Mapping[str, Any]) -> None:
        self.offered: dict[str, Any] = {}
        self.used: dict[str, Any] = {}
        self.add(**offered)

    def add(self, **facts: Any) -> None:
        self.offered |= facts
        self.used |= {name: value for name, value in facts.items() if not callable(value)}

    def get(self, name: str) -> Any:
        if name in self.offered and name not in self.used:
            if callable(fact := self.offered[name]()):
                return fact
            self.used[name] = fact
        return self.used.get(name)


@dataclass
class Setting:
    """One option as the config gives it. Where components are nested, it is checked once they are built."""

    option: Option
    value: Any
    saved: Any
    is_nested: bool = False
    is_default: bool = False


@dataclass
class Spec:
    kind: str
    key: str
    type: str  # a registered name, or an address that works from any folder
    factory: Factory
    options: dict[str, Option]
    settings: dict[str, Setting] = field(default_factory=dict)
    extras: dict[str, Setting] = field(default_factory=dict)  # options that every component of its kind takes
    is_ready: bool = False  # a function that is the component itself, and not its maker

    @property
    def is_built_in(self) -> bool:
        return self.factory.__module__.startswith("trainkit.")

    def build(self, facts: Facts, *leading: Any) -> Any:
        values = built(self.settings, facts, self.key)
        for name in values:
            if from_facts := self.options[name].from_facts:
                try:
                    values[name] = from_facts.resolve(values[name], facts.get)
                except InputError as error:
                    raise error.with_key(f"{self.key}.{name}") from None
        for name in [name for name in self.options if name not in values]:
            if (fact := facts.get(name)) is not None:
                values[name] = fact
                self._note_replaced_default(name, fact)
            elif self.options[name].default is REQUIRED:
                raise InputError(f"missing: {self.type} needs it, and the data does not say", f"{self.key}.{name}")
        for name, option in self.options.items():
            if option.mentions(InitialValues) and values.get(name) is not None:
                facts.used[name] = values[name].new_empty(0, 0)  # a checkpoint has them in the model's weights
        if self.is_ready:
            return partial(self.factory, **values) if values else self.factory
        try:
            return self.factory(*leading, **values)
        except InputError as error:
            raise InputError(error.message, error.key or self.key) from error.__cause__
        except Exception as error:
            if not user_frames(error):  # a library refused the options
                raise InputError(str(error).partition("\n")[0], self.key) from error
            error.add_note(f"while building {self.key}")
            raise

    def _note_replaced_default(self, name: str, fact: Any) -> None:
        """The user's parameter may mean something else, and only happen to have a fact's name."""
        default = self.options[name].default
        if not self.is_built_in and default is not REQUIRED and default is not None and repr(default) != repr(fact):
            note(
                f"{self.key} gets {name}={shown(fact)} from the data, in place of its own default,"
                f" {name}={shown(default)}; to keep that, set {self.key}.{name}"
            )

    def forget_new_options(self, stored: Any) -> None:
        """Leaves out the defaults that nested components have gained since `stored` was saved.

        A dataset is known by its config, so it would otherwise count as other data.
        """

        def forget(value: Any, old: Any) -> None:
            if isinstance(value, Spec) and isinstance(old, dict):
                for name, setting in list(value.settings.items()):
                    if setting.is_default and name not in old and not is_credential(name, setting.saved):
                        del value.settings[name]
                value.forget_new_options(old)
            elif isinstance(value, dict) and isinstance(old, dict):
                for name, item in value.items():
                    forget(item, old.get(name))
            elif isinstance(value, list) and isinstance(old, list):
                for pair in zip(value, old, strict=False):
                    forget(*pair)

        forget({name: setting.saved for name, setting in self.settings.items()}, stored)

    def saved(self, fact_names: Collection[str] = ()) -> dict[str, Any]:
        """With every default, but for those in whose place a fact is used."""
        settings = self.extras | self.settings | {n: s for n, s in self.extras.items() if not s.is_default}
        order = [*(name for name in self.options if name in settings), *settings]
        kept = [name for name in order if not (settings[name].is_default and name in fact_names)]
        values = {name: map_specs(lambda spec: spec.saved(fact_names), settings[name].saved) for name in kept}
        return ({"type": self.type} if self.type else {}) | values

    def defaulted(self) -> set[str]:
        """The keys of the options that were left at their defaults, in nested components too."""
        settings = self.extras | self.settings
        keys = {f"{self.key}.{name}" for name, setting in settings.items() if setting.is_default}
        map_specs(lambda spec: keys.update(spec.defaulted()), [setting.saved for setting in settings.values()])
        return keys


def built(settings: Mapping[str, Setting], facts: Facts, key: str) -> dict[str, Any]:
    """The values that were given, with nested components built."""
    values = {name: setting.value for name, setting in settings.items() if not setting.is_default}
    for name, setting in settings.items():
        if setting.is_nested:
            is_lazy = setting.option.component and setting.option.component.lazy
            value = map_specs(_Lazy if is_lazy else lambda spec: spec.build(facts), setting.value)
            try:
                values[name] = setting.option.validate(value)
            except ValueError as error:
                raise InputError(str(error), f"{key}.{name}") from None
    return values


def map_specs(function: Callable[[Spec], Any], value: Any) -> Any:
    return map_leaves(lambda item: function(item) if isinstance(item, Spec) else item, value)


class _Lazy:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec

    def __call__(self) -> Any:
        return self.spec.build(Facts({}))

    def __repr__(self) -> str:
        """Its config, from which a task can make a fingerprint."""
        return repr(map_leaves(portable, self.spec.saved()))


@dataclass
class Experiment:
    root: Node
    trust_code: bool
    defaults_pending: bool = False  # the task has more defaults to give once it has read its data
    imports: list[str] = field(default_factory=list)
    seed: int = 0
    specs: dict[str, Any] = field(default_factory=dict)  # by section: a Spec, a list of them, or None

    def __getitem__(self, section: str) -> Spec:
        spec: Spec = self.specs[section]
        return spec

    def all(self, section: str) -> list[Spec]:
        found = self.specs.get(section)
        return [spec for spec in (found if isinstance(found, list) else [found]) if spec]

    def option(self, name: str) -> Any:
        """A plain option of `trainer`."""
        return self["trainer"].settings[name].value

    def saved(self, fact_names: Collection[str]) -> dict[str, Any]:
        sections = {name: self.specs[name] for name in SECTIONS if name in self.specs}
        config = {"imports": self.imports, "seed": self.seed} | map_specs(lambda spec: spec.saved(fact_names), sections)
        del config["trainer"]["out"]
        kept = dict(without_credentials(config))
        whole, left = flattened(config), flattened(kept)
        if cut := [key for key, value in whole.items() if value and isinstance(value, str) and left.get(key) != value]:
            note(f"not saved, as it looks like a credential: {listed(cut)}; give it again where a command needs it")
        return kept
