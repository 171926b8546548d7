"""Writes reference.md from the signatures of the built-in components. `make reference` runs this."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from trainkit.assembly.kinds import EXTRAS
from trainkit.engine.options import TrainerOptions
from trainkit.registry import KINDS, components
from trainkit.signature import signature_of, summary_of
from trainkit.workflows.catalogue import FROM_DATA, Row, option_rows, rows_of
from trainkit.workflows.sweep.space import SweepOptions

TOP = """\
# Reference of options

<!-- `make reference` writes this page. To change it, change a signature or a docstring. -->

`trainkit list KIND NAME` prints the same, for installed plugins too. [Configs](config.md) says where each kind goes.
A task may replace the defaults of the components that it brings; a run's `config.yaml` shows what was used.
An empty default is `null`.
"""
_UNQUOTED = {"null": "", "required": "required"}
SECTIONS = {"trainer": TrainerOptions, "sweep": SweepOptions}


def page() -> str:
    parts = [TOP.rstrip(), " | ".join(f"[{name}](#{name})" for name in [*SECTIONS, *KINDS])]
    for name, holder in SECTIONS.items():
        parts += [f"## {name}", *_options(rows_of(signature_of(holder).options))]
    for kind in KINDS:
        parts += _kind(kind)
    return "\n\n".join(parts) + "\n"


def _kind(kind: str) -> Iterator[str]:
    yield f"## {kind}"
    shared = rows_of(EXTRAS.get(kind, {}))
    if shared:
        yield from ["Each one takes these beside its own:", *_options(shared)]
    of_torch, ours = [], []
    for name, factory in components(kind).items():
        rows = [row for row in option_rows(kind, name) if row not in shared]
        package = factory.__module__.partition(".")[0]
        if package == "torch":
            defaults = ", ".join(f"`{option}: {default}`" for option, default, *_ in rows)
            of_torch.append((f"`{name}`", f"`{factory.__name__}`", defaults))
        elif package == "trainkit":
            ours += [f"### {name}", summary_of(factory), *_options(rows)]
    if of_torch:
        yield from [
            "These are torch's own, and its manual explains them:",
            _table(("type", "class", "defaults"), of_torch),
        ]
    yield from ours


def _options(rows: list[Row]) -> Iterator[str]:
    cells = [
        (f"`{name}`", _UNQUOTED.get(default, f"`{default}`"), takes.removesuffix(" or null"), about)
        for name, default, takes, about in rows
        if default != FROM_DATA
    ]
    if cells:
        yield _table(("option", "default", "takes", "meaning"), cells)
    if facts := [f"`{name}`" for name, default, *_ in rows if default == FROM_DATA]:
        yield f"From the data, unless given: {', '.join(facts)}."


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    escapes = str.maketrans({"|": r"\|", "<": r"\<"})
    lines = ["| " + " | ".join(cell.translate(escapes) for cell in row) + " |" for row in [header, *rows]]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page())
