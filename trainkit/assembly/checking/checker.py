"""Checks one component of a config against its signature. Problems are collected, not raised."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from torch import nn

from trainkit.assembly.checking.values import NotPlainError, plain, readings, with_absolute_paths
from trainkit.assembly.code import load_object
from trainkit.assembly.kinds import EXTRAS, RUN_FACTS, home_of, own_options, registry_of
from trainkit.assembly.samplers import SAMPLERS, TRAIN_SET_NAMES
from trainkit.assembly.spec import Setting, Spec, map_specs
from trainkit.assembly.trust import UntrustedCodeError
from trainkit.config.node import CODE, Node, Origin, from_plain, join
from trainkit.errors import InputError, listed, suggest
from trainkit.registry import KINDS, NAME, components, lookup
from trainkit.signature import REQUIRED, Option, signature_of


class Checker:
    def __init__(self, trust_code: bool = False) -> None:
        self.trust_code = trust_code
        self.problems: list[str] = []
        self.remarks: list[str] = []
        self.fact_names: Collection[str] | None = ()  # None: any option that is missing may be a fact

    def complain(self, node: Node, key: str, message: str) -> None:
        self.problems.append(node.problem(key, message))

    def component(self, kind: str, node: Node, key: str) -> Spec | None:
        given = dict(node.expanded().value) if isinstance(node.expanded().value, dict) else {}
        named = given.pop("type", None)
        if named is None or not isinstance(named.value, str):
            names = components(kind) if kind in KINDS else {}
            choices = listed([*names, "./file.py:Name"], 24)
            self.complain(named or node, key, f"needs a name, or a mapping with a `type`; choose from {choices}")
            return None
        try:
            factory, address = self._resolve(kind, named)
        except UntrustedCodeError:
            raise
        except InputError as error:
            self.complain(named, key if named is node else f"{key}.type", str(error))
            return None
        options, is_ready = own_options(kind, factory, given)
        if kind == "metric" and own_options("loss", factory, given)[1]:
            fix = "a class with update(output, target) and compute(totals), so that batches add up exactly"
            self.complain(named, key, f"a metric is {fix}, and not a function")
            return None
        spec = Spec(kind, key, address, factory, options, is_ready=is_ready)
        known = options | EXTRAS.get(kind, {})
        if not signature_of(factory).takes_any:
            inherited = [name for name, item in given.items() if item.origin.layer < named.origin.layer]
            if dropped := [name for name in inherited if name not in known]:
                self.remarks.append(f"{key}: dropped {listed(dropped, 50)}, which {named.value} does not have")
                given = {name: item for name, item in given.items() if name not in dropped}
        self.fill(spec, given, node)
        return spec

    def fill(self, spec: Spec, given: Mapping[str, Node], node: Node) -> None:
        extras = EXTRAS.get(spec.kind, {})
        guess = not spec.factory.__module__.startswith(("trainkit.", "torch."))
        unknown = [name for name in given if name not in spec.options and name not in extras]
        if signature_of(spec.factory).takes_any:
            spec.options, unknown = spec.options | {name: Option(name) for name in unknown}, []
        for name in unknown:
            fix = (spec.kind in ("trainer", "data") and home_of(name)) or suggest(name, spec.options | extras)
            self.complain(given[name], join(spec.key, name), f"unknown option; {fix}")
        for name, item in given.items():
            places = []
            if name in spec.options and not (name in extras and self._suits_extra(spec, name, item)):
                places.append((spec.settings, spec.options[name]))
            if name in extras and (not places or spec.kind == "data"):  # a task may also read how it is batched
                places.append((spec.extras, extras[name]))
            for settings, option in places:
                if setting := self.setting(option, item, join(spec.key, name), spec.kind, guess):
                    settings[name] = setting
        misspelt = " ".join(suggest(name, spec.options) for name in unknown)
        for settings, options in ((spec.settings, spec.options), (spec.extras, extras)):
            for name, option in options.items():
                if option.default is not REQUIRED and name not in settings:
                    with suppress(NotPlainError):
                        settings[name] = _default(option, guess)
                elif name not in given and not self._may_be_fact(spec, name) and f"mean {name}?" not in misspelt:
                    self.complain(node, join(spec.key, name), f"missing; {spec.type} needs {option.expects} here")

    def setting(self, option: Option, node: Node, key: str, kind: str = "", guess: bool = False) -> Setting | None:
        before = len(self.problems)
        nested, specs = self._nested(option, node, key, kind, guess), list[Spec]()
        map_specs(specs.append, nested)
        if len(self.problems) > before:
            return None
        if specs:
            return Setting(option, nested, nested, is_nested=True)
        try:
            if isinstance(node.value, str) and CODE.fullmatch(node.value) and _takes_code(option, node.value):
                found, address = self._resolve("function", node)
                return Setting(option, option.validate(found), address)
            node = with_absolute_paths(node, option, guess)
            with suppress(NotPlainError):  # a default holds even where it breaks its own annotation
                if repr(node.plain()) == repr(plain(option.default)):
                    return Setting(option, option.default, node.plain())
            value = option.validate(*readings(node, option))
        except UntrustedCodeError:
            raise
        except ValueError as error:
            self.complain(node, key, str(error))
            return None
        with suppress(NotPlainError):
            return Setting(option, value, plain(value))
        return Setting(option, value, node.plain())

    def _nested(self, option: Option, node: Node, key: str, outer: str, guess: bool) -> Any:
        """The value, with a Spec in the place of each component in it."""
        if kind := _kind_of(option, node, outer):
            return self.component(kind, node, key)
        if isinstance(node.value, dict):
            names = node.plain().keys()
            items = (self._nested(option, item, join(key, name), outer, guess) for name, item in node.value.items())
            return dict(zip(names, items, strict=True))
        if isinstance(node.value, list):
            return [self._nested(option, item, join(key, n), outer, guess) for n, item in node.children().items()]
        return with_absolute_paths(node, option, guess).value

    def _resolve(self, kind: str, named: Node) -> tuple[Any, str]:
        if NAME.fullmatch(named.value) and registry_of(kind) in KINDS:
            return lookup(registry_of(kind), named.value), named.value
        if CODE.fullmatch(named.value) and not (named.origin.trusted or self.trust_code):
            raise UntrustedCodeError(named.origin.where, [named.value])
        return load_object(named.value, named.origin)

    def _suits_extra(self, spec: Spec, name: str, node: Node) -> bool:
        """A component's own option wins its name, unless the value cannot be meant for it."""
        with suppress(ValueError):
            spec.options[name].validate(*readings(node, spec.options[name]))
            return False
        return spec.kind != "data" and not isinstance(node.value, list)

    def _may_be_fact(self, spec: Spec, name: str) -> bool:
        if spec.kind in ("data", "dataset"):
            return False
        if name in TRAIN_SET_NAMES and spec.key.removeprefix("data.").startswith(SAMPLERS):
            return True
        return self.fact_names is None or name in (*self.fact_names, *RUN_FACTS)


def _takes_code(option: Option, address: str) -> bool:
    """Without an annotation, `a:b` may well be a text, but `a.py:b` is not."""
    return option.mentions(type, Callable) or (option.annotation is Any and ".py:" in address)


def _kind_of(option: Option, node: Node, outer: str) -> str | None:
    """The kind of component that a value names. None for a plain value, which may well have a key `type`."""
    named = node.children().get("type", node) if isinstance(node.value, dict) else node
    marked, takes_module = option.component and option.component.kind, option.mentions(nn.Module)
    if isinstance(named.value, dict) and marked and not option.mentions(dict):
        return marked  # it lacks its `type`
    if not isinstance(named.value, str) or option.field("type") is not option:
        return None
    is_code, is_name, is_bare = CODE.fullmatch(named.value), NAME.fullmatch(named.value), named is node
    if is_bare and marked:
        return marked if is_code or (is_name and registry_of(marked) in KINDS) else None
    if is_bare and (not takes_module or option.mentions(type, str)):
        return None
    if marked or is_code:
        return marked or "part"
    if option.mentions(Mapping, dict) and not takes_module:
        return None
    homes = [kind for kind in (outer, "model", "loss", "metric", "data") if kind in KINDS]
    found = next((kind for kind in homes if named.value in components(kind)), "model" if takes_module else None)
    return found and f"{found} part"


def _default(option: Option, guess: bool) -> Setting:
    node = from_plain(plain(option.default), Origin("a default", Path.cwd()))
    return Setting(option, option.default, with_absolute_paths(node, option, guess).plain(), is_default=True)
