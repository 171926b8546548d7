"""`trainkit list` and `trainkit schema`."""

import json
from typing import Annotated

import typer

from trainkit.cli.common.shell import command
from trainkit.cli.common.tables import print_table
from trainkit.errors import InputError, suggest
from trainkit.registry import KINDS, lookup

_LISTED = [*KINDS, "trainer"]


def list_components(
    kind: Annotated[
        str | None,
        typer.Argument(metavar="[KIND]", help=f"One of {', '.join(KINDS)} or trainer.", autocompletion=lambda: _LISTED),
    ] = None,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="One component, to see its options.")] = None,
) -> None:
    """Show what is registered, with options and defaults.

    \b
    Examples:
      trainkit list model
      trainkit list model text_cnn
    """
    with command():
        if kind not in (None, *_LISTED):
            raise InputError(f"unknown kind {kind!r}; {suggest(kind, _LISTED)}")
        from trainkit.workflows.catalogue import option_rows, summaries

        if kind and (name or kind == "trainer"):
            if name and kind != "trainer":
                lookup(kind, name)
                print(f"{name}: {summaries(kind)[name]}\n")
            rows = option_rows(kind, None if kind == "trainer" else name)
            cells = [(option, default, "; ".join(filter(None, about))) for option, default, *about in rows]
            print_table([("OPTION", "DEFAULT", "TAKES"), *cells] if rows else [("It has no options.",)])
            return
        for each in [kind] if kind else filter(summaries, KINDS):
            print(each)
            print_table([("", *row) for row in summaries(each).items()])
        command_line = f"trainkit list {kind or 'KIND'} NAME"
        print(f"\n`{command_line}` shows the options of one, and `trainkit list trainer` the loop's.")


def schema() -> None:
    """Print a JSON Schema of configs, for editors.

    \b
    Example:
      trainkit schema > trainkit.schema.json
    """
    with command(keep_stdout_clean=True):
        from trainkit.workflows.catalogue import config_schema

        text = json.dumps(config_schema(), indent=1)
    print(text)
