"""Reads a signature as a schema, and checks values against it with pydantic."""

import collections.abc
import dataclasses
import inspect
import os
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from functools import cache, cached_property
from pathlib import PurePath
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from trainkit.errors import InputError, shown, suggest
from trainkit.registry import Component, Factory

REQUIRED = inspect.Parameter.empty

Count = Annotated[int, Field(gt=0)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]

_WORDS = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text",
    type(None): "null",
    Any: "a value",
}


def about(description: str) -> Any:
    return Field(description=description)


@dataclasses.dataclass(frozen=True)
class FromFacts:
    """Marks an option whose value only the data can complete. `resolve` gets it, and a function that gives facts."""

    resolve: Callable[[Any, Callable[[str], Any]], Any]


@dataclasses.dataclass(frozen=True)
class Option:
    name: str
    annotation: Any = Any
    default: Any = REQUIRED

    @cached_property
    def adapter(self) -> TypeAdapter[Any]:
        for config in (ConfigDict(arbitrary_types_allowed=True), None):  # dataclasses take no config
            try:
                return TypeAdapter(self.annotation, config=config)
            except Exception:  # such as a Protocol, which cannot be checked at run time
                continue
        return TypeAdapter(Any)

    @property
    def description(self) -> str:
        notes = [part.description for part in _parts(self.annotation) if isinstance(part, FieldInfo)]
        return next((text for text in notes if text), "")

    @property
    def component(self) -> Component | None:
        return next((part for part in _parts(self.annotation) if isinstance(part, Component)), None)

    @property
    def from_facts(self) -> FromFacts | None:
        return next((part for part in _parts(self.annotation) if isinstance(part, FromFacts)), None)

    @property
    def expects(self) -> str:
        words = _alternatives(self.annotation)
        if self.component:
            kind = self.component.kind
            article = "an" if kind[0] in "aeiou" else "a"
            words = [f"{article} {kind}", *(word for word in words if word in ("null", "a number"))]
        return " or ".join(dict.fromkeys(words)) or "a list or a component"

    def field(self, name: str) -> "Option":
        """The option for one key of a mapping: a field, where the annotation has a dataclass with that one."""
        holders = [
            part for part in _parts(self.annotation) if isinstance(part, type) and dataclasses.is_dataclass(part)
        ]
        return next((signature_of(h).options[name] for h in holders if name in signature_of(h).options), self)

    def mentions(self, *kinds: object) -> bool:
        """Whether the annotation has one of these types anywhere in it."""
        types_in_it = [part for part in _parts(self.annotation) if isinstance(part, type)]
        return any(kind in part.__mro__ for part in types_in_it for kind in kinds)

    def validate(self, *readings: Any) -> Any:
        """The first reading of a value that fits, converted. Raises ValueError with the fix."""
        details = []
        for reading in readings:
            try:
                value = self.adapter.validate_python(reading)
            except ValidationError as error:
                details += error.errors()
                if any(detail["type"].startswith(("greater_than", "less_than")) for detail in details):
                    break  # a share of 1.5 is out of range, and not the name of a file
                continue
            _check_fields(reading, value)
            if not _turned_bool(reading, value):
                return value
        got = shown(readings[-1])
        for key, value in readings[-1].items() if isinstance(readings[-1], dict) else ():
            if value is None and isinstance(key, str) and ":" in key:  # YAML reads {a:1} as one key without a value
                raise ValueError(f"needs a space after the colon, as in {{{key.replace(':', ': ', 1)}}}")
        for detail in details:
            if detail["type"] == "value_error":
                raise ValueError(str(detail["ctx"]["error"]))
            if detail["type"].startswith(("greater_than", "less_than", "too_short", "finite")):
                wanted = detail["msg"].partition("should ")[2].removesuffix(" after validation, not 0")
                raise ValueError(f"must {wanted}, got {shown(detail['input']).strip(chr(39))}")
        for name in readings[0] if isinstance(readings[0], dict) else ():
            if (field := self.field(name)) is not self:
                try:
                    field.validate(*(reading[name] for reading in readings if name in reading))
                except ValueError as error:
                    raise ValueError(f"{name}: {error}") from None
        if get_origin(bare := _bare(self.annotation)) is Literal:
            raise ValueError(f"cannot be {got}; {suggest(readings[-1], map(str, get_args(bare)))}")
        raise ValueError(f"expected {self.expects}, got {got}")


@dataclasses.dataclass(frozen=True)
class Signature:
    options: dict[str, Option]
    takes_any: bool  # it has **kwargs


@cache
def signature_of(factory: Factory) -> Signature:
    function = factory.__init__ if isinstance(factory, type) else factory  # type: ignore[misc]
    if getattr(function, "__qualname__", "") in ("Module.__init__", "object.__init__"):
        return Signature({}, takes_any=False)
    try:
        parameters = inspect.signature(factory).parameters.values()
    except ValueError:  # written in C
        return Signature({}, takes_any=True)
    module = inspect.getmodule(function)
    options = {
        p.name: Option(p.name, _annotation(p, vars(module) if module else {}), p.default)
        for p in parameters
        if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    }
    return Signature(options, takes_any=any(p.kind is p.VAR_KEYWORD for p in parameters))


def summary_of(factory: Factory) -> str:
    """The first line of a docstring."""
    return inspect.cleandoc(factory.__doc__ or "").partition("\n")[0]


def checked(options: Mapping[str, Option], given: Mapping[str, Any]) -> dict[str, Any]:
    """Keyword arguments that came from Python, converted. Every one that does not fit is reported."""
    values, problems = {}, []
    for name, value in given.items():
        if name not in options:
            problems.append(f"{name}: unknown option; {suggest(name, options)}")
            continue
        try:
            values[name] = options[name].validate(value)
        except ValueError as error:
            problems.append(f"{name}: {error}")
    if problems:
        raise InputError("\n".join(problems))
    return values


def _annotation(parameter: inspect.Parameter, namespace: dict[str, Any]) -> Any:
    if parameter.annotation is parameter.empty:
        # Left as text, `flip: no` would be true.
        return bool if isinstance(parameter.default, bool) else Any
    # One hint at a time: one that names a typing-only import must not void the others.
    holder = types.SimpleNamespace(__annotations__={"hint": parameter.annotation})
    try:
        return typing.get_type_hints(holder, namespace, include_extras=True)["hint"]
    except Exception:
        return Any


def _parts(annotation: Any) -> Iterator[Any]:
    """The annotation and all that is nested in it, outermost metadata first."""
    yield get_origin(annotation) or annotation
    arguments = get_args(annotation)
    for argument in reversed(arguments) if get_origin(annotation) is Annotated else arguments:
        yield from _parts(argument)


def _bare(annotation: Any) -> Any:
    return get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation


def _alternatives(annotation: Any) -> list[str]:
    """What a config may hold for this annotation, in words."""
    if get_origin(annotation) is Annotated:
        titles = [part.title for part in get_args(annotation) if isinstance(part, FieldInfo) and part.title]
        return titles[:1] or _alternatives(_bare(annotation))
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return [word for argument in arguments for word in _alternatives(argument)]
    if origin is Literal:
        return [str(argument) for argument in arguments]
    if origin in _WORDS:
        return [_WORDS[origin]]
    if not isinstance(origin, type):
        return []
    if issubclass(origin, PurePath | os.PathLike):
        return ["a path"]
    if dataclasses.is_dataclass(origin):
        return ["{" + ", ".join(field.name for field in dataclasses.fields(origin)) + "}"]
    if origin.__name__ == "Tensor":  # torch offers it beside each number, where a config has no use for it
        return []
    if issubclass(origin, Mapping):
        return ["a mapping"]
    if issubclass(origin, collections.abc.Collection):
        items = [" or ".join(_alternatives(argument)) for argument in arguments if argument is not ...]
        open_ended = origin is not tuple or ... in arguments
        return ["[" + ", ".join(items + ["..."] * open_ended) + "]"] if any(items) else ["a list"]
    return []


def _check_fields(given: Any, value: Any) -> None:
    """pydantic drops the keys that a dataclass lacks, and with them a misspelt option."""
    if isinstance(given, list | tuple) and isinstance(value, list | tuple):
        for pair in zip(given, value, strict=False):
            _check_fields(*pair)
    elif isinstance(given, dict) and (dataclasses.is_dataclass(value) or isinstance(value, BaseModel)):
        holder: Any = type(value)
        known = signature_of(holder)
        for name, item in given.items():
            if name not in known.options and not known.takes_any and not hasattr(value, str(name)):
                raise ValueError(f"{name} is an unknown option; {suggest(name, known.options)}")
            _check_fields(item, getattr(value, str(name), None))


def _turned_bool(given: Any, value: Any) -> bool:
    """pydantic's lax mode takes true for the number 1, and its strict mode no list for a tuple."""
    if isinstance(given, list | tuple) and isinstance(value, list | tuple):
        return any(map(_turned_bool, given, value))
    if isinstance(given, dict) and isinstance(value, dict):
        return any(map(_turned_bool, given.values(), value.values()))
    return isinstance(given, bool) and not isinstance(value, bool)
