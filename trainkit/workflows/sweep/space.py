"""What a sweep tries: the config's `sweep` section, with the command's flags above it."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from trainkit.config.node import Node, Origin, join
from trainkit.config.syntax import parse
from trainkit.errors import InputError, suggest
from trainkit.signature import about, signature_of
from trainkit.workflows.sweep.axes import Choices, Range

MAX_RUNS = 10_000
_DEFAULT_TRIALS = 20
_FIXED = {
    r"trainer\.out": "each run gets a folder inside it",
    r"trainer\.monitor\b.*": "all trials are ranked by one score",
    "trainer": "name its options one by one",
    r"sweep\b.*": "trials do not read it",
    "base": "it is read before any override",
}

Settings = dict[str, Any]
_Count = Annotated[int, Field(gt=0, le=MAX_RUNS)]


@dataclass(frozen=True)
class SweepOptions:
    """The keys of a config's `sweep` section."""

    grid: Annotated[dict[str, Any] | None, about("for each key, a list of values")] = None
    range: Annotated[dict[str, Any] | None, about("for each key, [LOW, HIGH] or [LOW, HIGH, log]")] = None
    trials: Annotated[_Count | None, about("search, with this many trials; 20 for a range")] = None
    seeds: Annotated[_Count, about("runs of each trial, with seeds that count up from `seed`")] = 1
    prune: Annotated[bool, about("let a search stop weak trials early")] = True


@dataclass
class Space:
    axes: dict[str, Choices | Range]
    seeds: list[int]
    is_search: bool
    num_trials: int
    prune: bool

    def __contains__(self, settings: Settings) -> bool:
        return settings.keys() == self.axes.keys() and all(settings[key] in axis for key, axis in self.axes.items())

    def overrides(self, settings: Settings) -> list[str]:
        """A whole section goes first, so that a key inside it changes the section that was picked."""
        return [self.axes[key].override(settings[key]) for key in sorted(self.axes, key=lambda key: key.count("."))]

    def text(self, settings: Settings) -> str:
        return " ".join(self.overrides(settings))

    def grid(self) -> Iterator[Settings]:
        for values in itertools.product(*(axis.samples for axis in self.axes.values())):
            yield dict(zip(self.axes, values, strict=True))

    def cover(self) -> list[Settings]:
        """The fewest trials in which each key has each of its samples."""
        return [
            {key: axis.samples[index % len(axis.samples)] for key, axis in self.axes.items()}
            for index in range(max((len(axis.samples) for axis in self.axes.values()), default=1))
        ]


def read_space(
    root: Node, overrides: Sequence[str], grid: Sequence[str], ranges: Sequence[str], flags: Mapping[str, Any]
) -> Space:
    """`flags` has the other options by name, and None for those that were not given."""
    section = root.children().get("sweep", Node(None, root.origin))
    if not isinstance(section.value, dict | None):
        raise InputError(section.problem("sweep", "expected a mapping, such as {grid: {optimizer.lr: [1e-3, 1e-2]}}"))
    given = {name: Node(value, _flag(name)) for name, value in flags.items() if value is not None}
    nodes, problems = section.children() | given, list[str]()
    options = _options(nodes, problems)
    from_file: list[tuple[str, str, Node]] = [
        (kind, *pair) for kind in ("grid", "range") if kind in nodes for pair in _leaves(nodes[kind], "")
    ]
    typed = [_parsed(kind, text) for kind, texts in (("grid", grid), ("range", ranges)) for text in texts]
    axes: dict[str, Choices | Range] = {}
    seeds = None
    for kind, key, node in _once_each(from_file, problems) + _once_each(typed, problems):
        try:
            _check_key(key, node, overrides)
            if key == "seed":
                seeds = _listed_seeds(kind, node, "seeds" in given)
            elif kind == "grid":
                axes[key] = Choices(key, node, is_interpolated=node.origin != _flag(kind))
            else:
                axes[key] = Range.parse(key, node)
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError("\n".join(problems))
    if not axes and not seeds and "seeds" not in nodes:
        raise InputError("there is nothing to sweep; give --grid KEY=A,B, --range KEY=LOW,HIGH or --seeds N")

    first = seed if type(seed := root.nearest("seed").value) is int else 0  # any other is refused with the config
    seeds = seeds or list(range(first, first + options.seeds))
    is_search = bool(options.trials) or any(isinstance(axis, Range) for axis in axes.values())
    size = math.prod(min(axis.size, 2**53) for axis in axes.values())
    num_trials = int(min(size, options.trials or _DEFAULT_TRIALS) if is_search else size)
    if num_trials * len(seeds) > MAX_RUNS:
        fix = "take fewer values or seeds, or search with --trials N"
        raise InputError(f"this sweep has {num_trials * len(seeds):,} runs, and the most is {MAX_RUNS:,}; {fix}")
    return Space(axes, seeds, is_search, num_trials, options.prune and is_search)


def _flag(name: str) -> Origin:
    return Origin(f"--{name}", Path.cwd())


def _options(nodes: Mapping[str, Node], problems: list[str]) -> SweepOptions:
    known, values = signature_of(SweepOptions).options, {}
    for name, node in nodes.items():
        key = "" if node.origin == _flag(name) else f"sweep.{name}"
        try:
            if name not in known:
                raise ValueError(f"unknown option; {suggest(name, known)}")
            values[name] = known[name].validate(node.plain())
        except ValueError as error:
            problems.append(node.problem(key, str(error)))
    return SweepOptions(**values)


def _leaves(node: Node, key: str) -> Iterator[tuple[str, Node]]:
    """Keys may be dotted or nested. An override of one nests it."""
    if isinstance(node.value, dict):
        for name, child in node.value.items():
            yield from _leaves(child, join(key, name))
    elif key:
        yield key, node


def _parsed(kind: str, text: str) -> tuple[str, str, Node]:
    key, equals, values = text.partition("=")
    if not (key and equals):
        example = "KEY=A,B, as in optimizer.lr=1e-4,1e-3" if kind == "grid" else "KEY=LOW,HIGH, as in model.width=8,64"
        raise InputError(f"--{kind} {text}: expected {example}")
    try:
        return kind, key, parse(f"[{values}]", lambda line: _flag(kind))
    except InputError:
        fix = "put one comma between values, and quotes around one that starts with * or holds a comma"
        raise InputError(f"--{kind} {text}: cannot read these values; {fix}") from None


def _once_each(found: list[tuple[str, str, Node]], problems: list[str]) -> list[tuple[str, str, Node]]:
    seen = set()
    for _, key, node in found:
        if key in seen:
            problems.append(node.problem(key, "is swept twice; give all its values in one place"))
        seen.add(key)
    return found


def _check_key(key: str, node: Node, overrides: Sequence[str]) -> None:
    if why := next((why for pattern, why in _FIXED.items() if re.fullmatch(pattern, key)), None):
        raise InputError(node.problem(key, f"cannot be swept; {why}"))
    if any(override.startswith(f"{key}=") for override in overrides):
        raise InputError(node.problem(key, f"is also set by an override; to hold it still, write --grid {key}=VALUE"))


def _listed_seeds(kind: str, node: Node, has_count: bool) -> list[int]:
    seeds = Choices("seed", node).samples if kind == "grid" else []
    if has_count or not seeds or not all(type(seed) is int and 0 <= seed < 2**63 for seed in seeds):
        raise InputError(node.problem("seed", "give either --seeds N, or a grid of whole numbers from 0 up"))
    return seeds
