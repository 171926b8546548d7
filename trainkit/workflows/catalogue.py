"""`trainkit list` and `trainkit schema`: what is registered, for people and for editors."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from trainkit.assembly.checking.values import NotPlainError, plain
from trainkit.assembly.kinds import EXTRAS, RUN_FACTS, own_options
from trainkit.config.syntax import dump_inline
from trainkit.data.task import Declared, FitsDefaults
from trainkit.engine.options import TrainerOptions
from trainkit.registry import KINDS, components, lookup
from trainkit.signature import REQUIRED, Option, signature_of, summary_of
from trainkit.workflows.sweep.space import SweepOptions

Row = tuple[str, str, str, str]
"""An option's name, default, type and description."""

FROM_DATA = "from the data"

_REFERENCE = {"type": "string", "pattern": r"\$\{"}
_CODE = {"type": "string", "pattern": ":"}
# Editors that follow YAML 1.1 read 1e-3 as text.
_NUMBER_AS_TEXT = {"type": "string", "pattern": r"^[-+]?[0-9.]+[eE][-+]?[0-9]+$"}


def summaries(kind: str) -> dict[str, str]:
    return {name: summary_of(factory) for name, factory in components(kind).items()}


def option_rows(kind: str, name: str | None = None) -> list[Row]:
    """The kind `trainer` needs no name."""
    options = signature_of(TrainerOptions).options if name is None else _options(kind, name)
    facts = _fact_names() if kind != "data" else set()
    if kind == "data" and name and isinstance(lookup(kind, name), FitsDefaults):
        facts = {"batch_size"}
    return rows_of(options, facts)


def rows_of(options: Mapping[str, Option], facts: Collection[str] = ()) -> list[Row]:
    return [(n, _default_text(option, n in facts), option.expects, option.description) for n, option in options.items()]


def config_schema() -> dict[str, Any]:
    definitions = {kind: _kind_schema(kind) for kind in KINDS}
    files = {"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]}
    properties = {
        "base": files | {"description": "configs that this one changes"},
        "imports": files | {"description": "files or modules whose decorators register names"},
        "seed": {"anyOf": [{"type": "integer", "minimum": 0}, _REFERENCE], "default": 0},
        **{kind: _use(kind) for kind in ("data", "model", "scheduler")},
        **{kind: _use(kind, several=True) for kind in ("loss", "optimizer")},
        **{f"{kind}s": _use(kind, several=True) for kind in ("metric", "extension")},
        "trainer": {"type": ["object", "null"], **_closed(signature_of(TrainerOptions).options)},
        "sweep": {"type": ["object", "null"], **_closed(signature_of(SweepOptions).options)},
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A trainkit config",
        "type": "object",
        "properties": properties,
        "additionalProperties": False,
        "definitions": definitions,
    }


def _options(kind: str, name: str) -> dict[str, Option]:
    own = own_options(kind, lookup(kind, name))[0]
    return own | {key: option for key, option in EXTRAS.get(kind, {}).items() if key not in own or kind == "data"}


def _fact_names() -> set[str]:
    from_tasks = {name for task in components("data").values() for name in Declared.by(task).fact_names or ()}
    return from_tasks | set(RUN_FACTS)


def _default_text(option: Option, is_fact: bool) -> str:
    if is_fact or option.default is REQUIRED:
        return FROM_DATA if is_fact else "required"
    with suppress(NotPlainError):
        return dump_inline(plain(option.default))
    return repr(option.default)


def _use(kind: str, several: bool = False) -> dict[str, Any]:
    one = {"$ref": f"#/definitions/{kind}"}
    return {"if": {"type": "array"}, "then": {"items": one}, "else": one} if several else one


def _kind_schema(kind: str) -> dict[str, Any]:
    """Nothing is required, since a `base` file or the task may supply it. Names from `imports` are unknown here."""
    named = [{"const": name, "description": text} for name, text in summaries(kind).items()]
    names = {"anyOf": [*named, _CODE, _REFERENCE]}
    cases = []
    for name, factory in components(kind).items():
        closed = _closed(_options(kind, name), EXTRAS.get(kind, {}))
        closed["properties"]["type"] = {}
        closed["additionalProperties"] = signature_of(factory).takes_any
        cases.append({"if": {"properties": {"type": {"const": name}}, "required": ["type"]}, "then": closed})
    mapping = {"properties": {"type": names}} | ({"allOf": cases} if cases else {})
    return {"if": {"type": "object"}, "then": mapping, "else": {"anyOf": [*names["anyOf"], {"type": "null"}]}}


def _closed(options: Mapping[str, Option], extras: Mapping[str, Option] | None = None) -> dict[str, Any]:
    properties = {name: _option_schema(option) for name, option in options.items()}
    for name, extra in (extras or {}).items():
        if extra is not options[name]:  # such as `weight`, which is the term's or the classes'
            properties[name]["anyOf"].append(_option_schema(extra))
    return {"properties": properties, "additionalProperties": False}


def _option_schema(option: Option) -> dict[str, Any]:
    if option.component:
        kind = option.component.kind
        forms = [{"$ref": f"#/definitions/{kind}"}, {"not": {"type": "object"}}] if kind in KINDS else [{}]
    else:
        own = option.adapter.json_schema(schema_generator=_Inlined)
        forms = [
            own,
            _REFERENCE,
            *[_NUMBER_AS_TEXT] * option.mentions(float),
            *[{"type": "number"}] * option.mentions(str),
        ]
    schema: dict[str, Any] = {"anyOf": forms, "description": option.description or option.expects}
    with suppress(NotPlainError):
        schema["default"] = plain(option.default)
    return schema


class _Inlined(GenerateJsonSchema):
    """A type that JSON cannot hold, such as a module, is written as a component."""

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
        return {"type": "object"}

    def generate(self, schema: Any, mode: Any = "validation") -> dict[str, Any]:
        whole = super().generate(schema, mode)
        return dict(_inline(whole, whole.pop("$defs", {})))


def _inline(value: Any, definitions: dict[str, Any]) -> Any:
    if isinstance(value, dict) and isinstance(value.get("$ref"), str):
        others = dict(definitions)  # a type that holds itself ends in "anything"
        return _inline(others.pop(value["$ref"].rpartition("/")[2], {}), others)
    if isinstance(value, dict):
        return {key: _inline(item, definitions) for key, item in value.items()}
    return [_inline(item, definitions) for item in value] if isinstance(value, list) else value
