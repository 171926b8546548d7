"""Renders a chat template as transformers does. It is a program from a stranger, so it runs within limits."""

import datetime
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

MOST_CHARACTERS = 10_000_000  # of a template's output, and of each value on the way
MOST_TEMPLATE = 200_000
_MOST_STEPS, _MOST_WORK, _MOST_BITS = 1_000_000, 50 * MOST_CHARACTERS, 256
# Each makes a large value from a small number, and no chat template needs one.
_PADDING = {"center", "ljust", "rjust", "zfill", "expandtabs", "to_bytes", "wordwrap", "batch", "slice", "round"}
_FORMATTING = {"format", "format_map", "translate", "urlize", "sum", "pprint"}


class ChatTemplate:
    """Whatever goes wrong in it is a ValueError. `today` is fixed, so that a dialogue always gives the same text."""

    def __init__(self, source: str, variables: Mapping[str, Any], today: str) -> None:
        if len(source) > MOST_TEMPLATE:
            raise ValueError(f"it is longer than {MOST_TEMPLATE:,} characters")
        self._sandbox = sandbox = _Sandbox()
        given = {"raise_exception": _refuse, "strftime_now": datetime.datetime.fromisoformat(today).strftime}
        try:
            tree = _Metered().visit(sandbox.parse(source)).set_environment(sandbox)
            self._template = sandbox.from_string(tree, {**variables, **given})
        except (TemplateError, RecursionError, SyntaxError) as error:
            raise ValueError(str(error)) from None

    def render(self, **variables: Any) -> str:
        self._sandbox.steps = self._sandbox.work = 0
        parts, size = [], 0
        try:
            for part in self._template.generate(variables):
                parts.append(part)
                _require_room(size := size + len(part))
        except Exception as error:  # a template may misuse any value
            raise ValueError(str(error) or type(error).__name__) from None
        return "".join(parts)


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**", "%"})
    steps = work = 0

    def __init__(self) -> None:
        super().__init__(trim_blocks=True, lstrip_blocks=True, optimized=False, extensions=[_Generation, loopcontrols])
        del self.globals["lipsum"]
        filters = self.filters | {"tojson": _to_json, "metered": self._metered, "each_metered": self._each_metered}
        self.filters = {name: one for name, one in filters.items() if name not in _PADDING | _FORMATTING}
        self.filters |= {name: _multiplying(name, filters[name]) for name in ("replace", "join", "indent")}

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        return attr not in _PADDING | _FORMATTING and super().is_safe_attribute(obj, attr, value)

    def wrap_str_format(self, value: Any) -> None:
        """Without a wrapper, `format` is refused as an attribute."""

    def call(__self, __context: Any, __obj: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(text := getattr(__obj, "__self__", None), str) and __obj.__name__ in ("replace", "join"):
            args = tuple(list(one) if isinstance(one, Iterator) else one for one in args)
            _require_room(
                _most_from(__obj.__name__, *((text, *args) if __obj.__name__ == "replace" else (*args, text)))
            )
        return super().call(__context, __obj, *args, **kwargs)

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        if operator == "**" or (operator == "%" and isinstance(left, str)):
            raise TemplateError(f"it may not use {operator} in this way")
        if operator == "*" and (isinstance(left, Sized) or isinstance(right, Sized)):
            _require_room(_size(left) * right if isinstance(left, Sized) else _size(right) * left)
        return super().call_binop(context, operator, left, right)

    def _metered(self, value: Any) -> Any:
        size = _size(value)
        self.steps, self.work = self.steps + 1, self.work + size * (1 if isinstance(value, str) else 20)
        _require_room(size)
        if self.steps > _MOST_STEPS or self.work > _MOST_WORK or (type(value) is int and value >> _MOST_BITS > 0):
            raise TemplateError("it computes too much")
        return value

    def _each_metered(self, values: Iterable[Any]) -> Iterator[Any]:
        return map(self._metered, values)


class _Metered(NodeTransformer):
    """Sends each value that is computed, and each item of a loop, through a filter that counts."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        call = node.call if isinstance(node, nodes.CallBlock) else None  # which must stay a call
        node = super().generic_visit(node)
        if isinstance(node, nodes.CallBlock) and call:
            node.call = call
        if isinstance(node, nodes.For):
            node.iter = _filtered(node.iter, "each_metered")
        if isinstance(node, nodes.Output):
            node.nodes = [_filtered(part, "metered") for part in node.nodes]
        computes = nodes.BinExpr | nodes.Concat | nodes.Call | nodes.Filter | nodes.List | nodes.Dict
        is_value = isinstance(node, nodes.Tuple) and node.ctx == "load"
        return _filtered(node, "metered") if is_value or isinstance(node, computes) else node


class _Generation(Extension):
    """transformers' marks around the assistant's turns. trainkit finds the turns without them."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _filtered(node: nodes.Node, name: str) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)


def _size(value: Any) -> int:
    """Of its text, roughly. What a list holds twice counts twice."""
    if isinstance(value, dict | list | tuple):
        return sum(1 + _size(item) for item in (value.items() if isinstance(value, dict) else value))
    return len(value) if isinstance(value, str) else 1


def _most_from(name: str, subject: Any, *args: Any) -> int:
    """A bound on what replacing, joining or indenting adds."""
    added = max((one if name == "indent" and type(one) is int else _size(one) for one in args), default=0)
    if name == "join":
        return len(subject) * added
    return str(subject).count(str(args[0]) if name == "replace" else "\n") * added + added


def _multiplying(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    has_context = "jinja_pass_arg" in vars(function)

    def checked(*args: Any, **kwargs: Any) -> Any:
        args = tuple(list(one) if isinstance(one, Iterator) else one for one in args)
        _require_room(_most_from(name, *args[has_context:], *kwargs.values()))
        return function(*args, **kwargs)

    vars(checked).update(vars(function))
    return checked


def _require_room(size: int) -> None:
    if size > MOST_CHARACTERS:
        raise TemplateError(f"it makes a text of more than {MOST_CHARACTERS:,} characters")


def _to_json(value: Any, ensure_ascii: bool = False, indent: int | None = None, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent and min(indent, 8), **options)


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)
