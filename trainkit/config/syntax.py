"""YAML text to nodes and back, with YAML 1.2's reading of scalars."""

import re
from collections.abc import Callable
from typing import Any, ClassVar

import yaml

from trainkit.config.node import Budget, Node, Origin
from trainkit.errors import InputError

MAX_CHARACTERS = 250_000

_TAG = "tag:yaml.org,2002:"
_DIGITS = r"[0-9][0-9_]{0,300}"
_SCALARS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "null": (r"~|null|Null|NULL|", lambda text: None),
    "bool": (r"true|True|TRUE|false|False|FALSE", lambda text: text.lower() == "true"),
    "int": (r"[-+]?(0|[1-9][0-9_]{0,300})", lambda text: int(text.replace("_", ""))),
    "float": (
        rf"[-+]?(({_DIGITS}\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|{_DIGITS}[eE][-+]?[0-9]+|\.inf)|\.nan",
        lambda text: float(text.replace("_", "").replace(".inf", "inf").replace(".nan", "nan")),
    ),
    "merge": (r"<<", str),
}
_RESOLVERS = [(_TAG + name, re.compile(rf"(?:{pattern})\Z")) for name, (pattern, _) in _SCALARS.items()]


class _Loader(yaml.SafeLoader):
    """Reads `1e-3` as a number and `no`, `010`, `1:30` and dates as text, and stops at the limits."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {None: _RESOLVERS}  # type: ignore[misc]

    def __init__(self, text: str, origin_at: Callable[[int], Origin]) -> None:
        super().__init__(text)
        self.origin_at = origin_at
        self.budget = Budget()
        self.depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.budget.spend(self.origin_at(self.line + 1).where, self.depth)
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


class _Dumper(yaml.SafeDumper):
    """Quotes any text that this loader, or a YAML 1.1 loader, would read as something else."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        **yaml.SafeDumper.yaml_implicit_resolvers,
        None: _RESOLVERS,
    }

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_sequence(self, tag: str, sequence: Any, flow_style: bool | None = None) -> Any:
        is_inline = self.default_flow_style or not any(isinstance(item, dict) for item in sequence)
        return super().represent_sequence(tag, sequence, is_inline)


def parse(text: str, origin_at: Callable[[int], Origin]) -> Node:
    """`origin_at` gives the origin of a line, counted from 1."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(
            f"{origin_at(1).where}: longer than {MAX_CHARACTERS:,} characters, which is too long for a config"
        )
    try:
        root = _Loader(text, origin_at).get_single_node()
    except yaml.MarkedYAMLError as error:
        raise InputError(_explain(error, text, origin_at)) from None
    except yaml.reader.ReaderError as error:
        where = origin_at(text.count("\n", 0, error.position) + 1).where
        raise InputError(f"{where}: holds a control character; save the file as plain UTF-8") from None
    if root is None:
        return Node(None, origin_at(1))
    converter = _Converter(origin_at)
    node = converter.convert(root, root, 0)
    if converter.problems:
        raise InputError("\n".join(dict.fromkeys(converter.problems)))
    return node


def scalar(text: str, origin: Origin) -> Node:
    """Text from outside YAML, such as an environment variable, read as an unquoted scalar."""
    for pattern, convert in _SCALARS.values():
        if text and re.fullmatch(pattern, text):
            return Node(convert(text), origin, text=text)
    return Node(text, origin)


def dump(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)


def dump_inline(value: Any) -> str:
    """A value as one would type it in an override."""
    return yaml.dump([value], Dumper=_Dumper, default_flow_style=True, sort_keys=False, width=1 << 20)[1:-2]


class _Converter:
    def __init__(self, origin_at: Callable[[int], Origin]) -> None:
        self.origin_at = origin_at
        self.budget = Budget()
        self.problems: list[str] = []

    def convert(self, node: yaml.Node, place: yaml.Node, depth: int) -> Node:
        """Every use of an alias becomes a copy, so that an override changes one use alone."""
        origin = self.origin_at(place.start_mark.line + 1)
        self.budget.spend(origin.where, depth)
        tag = node.tag.removeprefix(_TAG)
        if tag == "map" and isinstance(node, yaml.MappingNode):
            return Node(self._mapping(node, depth), origin)
        if tag == "seq" and isinstance(node, yaml.SequenceNode):
            return Node([self.convert(item, item, depth + 1) for item in node.value], origin)
        if isinstance(node, yaml.ScalarNode):
            if tag == "str":
                return Node(node.value, origin)
            if tag in _SCALARS and re.fullmatch(_SCALARS[tag][0], node.value):
                return Node(_SCALARS[tag][1](node.value), origin, text=node.value)
        self.problems.append(f"{origin.where}: the YAML tag {tag} is not supported here; remove it")
        return Node(None, origin)

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Node]:
        merged: dict[str, Node] = {}
        own: dict[str, Node] = {}
        lines: dict[str, int] = {}
        for key, value in node.value:
            item = self.convert(value, key, depth + 1)
            if not isinstance(key, yaml.ScalarNode):
                self.problems.append(item.problem("", "a key must be a name, not a list or a mapping"))
            elif key.tag == _TAG + "merge":
                for source in item.value if isinstance(item.value, list) else [item]:
                    if not isinstance(source.value, dict):
                        self.problems.append(item.problem("<<", "takes a mapping or a list of them"))
                    merged = source.children() | merged
            elif key.value in own:
                message = f"written twice, on lines {lines[key.value]} and {key.start_mark.line + 1}; keep one"
                self.problems.append(item.problem(key.value, message))
            else:
                own[key.value], lines[key.value] = item, key.start_mark.line + 1
        return merged | own


def _explain(error: yaml.MarkedYAMLError, text: str, origin_at: Callable[[int], Origin]) -> str:
    number = error.problem_mark.line if error.problem_mark else 0
    line = [*text.splitlines(), "", ""][number]
    problem = str(error.problem)
    if "'\\t'" in problem or line.startswith("\t"):
        fix = "YAML allows no tab here; use spaces"
    elif odd := re.search("[:-]\u00a0|^ *\u00a0", text, re.MULTILINE):
        number, fix = text.count("\n", 0, odd.start()), "holds a no-break space, as pasted text may; type a plain one"
    elif "flow" in str(error.context) and "${" in line:
        fix = "inside {...} or [...], put quotes around a value that holds ${...}"
    elif "alias" in f"{error.context} {problem}" and "*" in line:
        fix = f"{problem}; put quotes around a value that starts with *"
    elif error.context_mark and ("flow" in str(error.context) or "quoted" in str(error.context)):
        number, fix = error.context_mark.line, f"a bracket or quote that opens here is not closed ({problem})"
    elif "another document" in problem:
        fix = "a second YAML document starts here; a config is one"
    else:
        fix = f"not valid YAML ({problem}); check the indentation, and that a space follows each colon"
    return f"{origin_at(number + 1).where}: {fix}"
