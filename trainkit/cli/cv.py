"""`trainkit cv`."""

import json
import shlex
import signal
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from trainkit.cli.common.shell import Config, Debug, Json, Overrides, command, writing_into
from trainkit.cli.common.tables import print_table
from trainkit.errors import Interrupted
from trainkit.files.folds import MOST_FOLDS
from trainkit.formatting import number_text
from trainkit.streams import tolerant_output


def cv(
    config: Config,
    overrides: Overrides = None,
    folds: Annotated[
        int | None, typer.Option(metavar="N", min=2, max=MOST_FOLDS, help="The parts to cut the rows into; default: 5.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the cross-validation in trainer.out.")] = False,
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Cross-validate a config, and keep the folds as an ensemble.

    \b
    Examples:
      trainkit cv reviews.yaml --folds 5
      trainkit cv reviews.yaml --resume
    """

    def resuming(out: Path) -> str:
        return f"To go on:\n  {shlex.join(['trainkit', 'cv', str(config), *writing_into(out, overrides), '--resume'])}"

    with tolerant_output(), command(debug, keep_stdout_clean=as_json):
        from trainkit.workflows.cv import cross_validate

        try:
            result = cross_validate(config, overrides or [], folds, resume, partial(print, flush=True))
        except Interrupted as stop:
            print(f"Saved after {signal.Signals(stop.signal).name}. {resuming(stop.out)}", file=sys.stderr)
            raise
        if result["finished"]:
            _render(result)
        else:
            print(resuming(Path(result["out"])))
    if as_json:
        print(json.dumps(result))


def _render(result: dict[str, Any]) -> None:
    names = list(result["mean"])

    def row(title: object, samples: object, scores: dict[str, Any]) -> list[str]:
        return [str(title), str(samples), *(number_text(scores[name]) if name in scores else "-" for name in names)]

    rows = [row(number, fold["samples"], fold["metrics"]) for number, fold in enumerate(result["folds"], 1)]
    rows += [row(title, "", result[title]) for title in ("mean", "std", "trivial") if result.get(title)]
    print()
    print_table([["FOLD", "SAMPLES", *names], *rows])
    print()
    if (lead := result["lead"]) and lead["within_noise"]:
        size, margin = number_text(lead["size"]), number_text(lead["margin"])
        print("These folds do not show that the model beats the trivial predictor.")
        print(f"Its lead in {lead['key']} is {size}, and their noise alone may give up to {margin}.")
    as_one = ", which predict and serve take as an ensemble" if result["trivial"] else ""
    print(f"The folds are in {result['out']}{as_one}")
    if result["out_of_fold"]:
        print(f"Their predictions for the rows that they held out are in {result['out_of_fold']}")
