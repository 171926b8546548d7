"""`trainkit eval`."""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from trainkit.cli.common.shell import (
    Checkpoint,
    CodeDir,
    Debug,
    Json,
    Overrides,
    TrustCode,
    command,
    files_and_overrides,
    together,
)
from trainkit.cli.common.tables import print_table
from trainkit.formatting import number_text
from trainkit.launch import launched_rank

_MOST_CLASSES = 50


def evaluate(
    checkpoint: Checkpoint,
    overrides: Overrides = None,
    split: Annotated[str | None, typer.Option(metavar="NAME", help="One of the run's splits; default: dev.")] = None,
    data: Annotated[list[Path] | None, typer.Option(metavar="FILE", help="Score these files instead.")] = None,
    by_class: Annotated[
        bool, typer.Option("--by-class", help="Add scores per class; the default in a terminal.")
    ] = False,
    interval: Annotated[bool, typer.Option("--interval", help="Add a 95% interval to each score.")] = False,
    importance: Annotated[bool, typer.Option("--importance", help="Add how much each column matters.")] = False,
    as_json: Json = False,
    trust_code: TrustCode = False,
    code_dir: CodeDir = None,
    debug: Debug = False,
) -> None:
    """Score a checkpoint.

    \b
    Examples:
      trainkit eval runs/reviews/1 --by-class
      trainkit eval runs/reviews/1 --data reviews.csv --json
    """
    by_class = by_class or (sys.stdout.isatty() and not as_json)
    if data:
        further, overrides = files_and_overrides(overrides)
        data = [*data, *map(Path, further)]
    with command(debug, keep_stdout_clean=as_json), together():
        from trainkit.workflows.processes import on_processes, split_processes

        count, rest = split_processes(overrides)
        asked = {"data": data, "by_class": by_class, "interval": interval, "importance": importance}
        result = on_processes(count, partial(_score, (checkpoint, rest, trust_code, code_dir), split, asked))
    if launched_rank():
        return
    if as_json:
        print(json.dumps(result))
        return
    _print_scores(result)
    if "thresholds" in result:
        _print_thresholds(result["thresholds"])
    if "classes" in result:
        commonest = sorted(result["classes"].items(), key=lambda item: -item[1]["support"])[:_MOST_CLASSES]
        names = ("precision", "recall", "f1")
        rows = [
            (name, *(number_text(scores[key]) for key in names), str(scores["support"])) for name, scores in commonest
        ]
        print()
        print_table([("CLASS", "PRECISION", "RECALL", "F1", "SUPPORT"), *rows])
        if left_out := len(result["classes"]) - len(rows):
            print(f"and {left_out:,} rarer ones, which --json --by-class gives")
    if confusions := result.get("confusions"):
        rows = [(row["true"] or "(none)", row["predicted"] or "(none)", str(row["count"])) for row in confusions]
        print()
        print_table([("TRUE", "PREDICTED AS", "TIMES"), *rows])


def _print_scores(result: dict[str, Any]) -> None:
    intervals = {
        name: " to ".join(map(number_text, ends)) for name, ends in result.get("intervals", {}).items() if ends
    }
    scores = [(name, number_text(score), intervals.get(name, "")) for name, score in result["metrics"].items()]
    print_table([("samples", str(result["samples"]), "95% interval" * bool(intervals)), *scores])
    if drops := result.get("importance"):
        title = f"{result['importance_metric']} IS WORSE BY"
        print()
        print_table([("SHUFFLED COLUMN", title), *((column, number_text(drop)) for column, drop in drops.items())])


def _print_thresholds(thresholds: dict[str, Any]) -> None:
    """By label, or by column and label."""
    rows = []
    for name, found in thresholds.items():
        by_label = (
            {f"{name}/{label}": one for label, one in found.items()} if isinstance(found, dict) else {name: found}
        )
        rows += [(label, number_text(value)) for label, value in by_label.items()]
    print()
    print_table([("PREDICTED", "ABOVE"), *rows[:_MOST_CLASSES]])


def _score(source: tuple[Any, ...], split: str | None, asked: dict[str, Any]) -> dict[str, Any]:
    from trainkit.engine.devices.group import join
    from trainkit.inference.load import load_in

    return load_in(join(), *source).evaluate(split, **asked)
