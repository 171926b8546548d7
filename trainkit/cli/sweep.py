"""`trainkit sweep`."""

import json
import shlex
import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from trainkit.cli.common.shell import Config, Debug, Json, Overrides, command, writing_into
from trainkit.cli.common.tables import print_table, score_cell, setting_cells, status_cell
from trainkit.errors import Interrupted, RunError
from trainkit.notes import note
from trainkit.streams import tolerant_output


def sweep(
    config: Config,
    overrides: Overrides = None,
    grid: Annotated[list[str] | None, typer.Option(metavar="KEY=A,B", help="Try each of these values.")] = None,
    ranges: Annotated[
        list[str] | None,
        typer.Option("--range", metavar="KEY=LOW,HIGH[,log]", help="Search between two numbers, with Optuna."),
    ] = None,
    trials: Annotated[int | None, typer.Option(metavar="N", help="A search's budget; default: 20.")] = None,
    seeds: Annotated[int | None, typer.Option(metavar="N", help="Run each trial with this many seeds.")] = None,
    prune: Annotated[
        bool | None, typer.Option(help="Let a search stop weak trials early, as it does by default.")
    ] = None,
    jobs: Annotated[int, typer.Option(metavar="N", min=1, help="Runs at a time, which share the cores or GPUs.")] = 1,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the sweep in trainer.out.")] = False,
    retry: Annotated[bool, typer.Option("--retry", help="With --resume, also run those that failed again.")] = False,
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Train many variants of a config, and rank them on dev.

    \b
    Examples:
      trainkit sweep reviews.yaml --grid optimizer.lr=1e-3,1e-2 --seeds 3
      trainkit sweep reviews.yaml --range optimizer.lr=1e-4,1e-1,log --trials 8
    """

    def resuming(out: Path) -> str:
        words = writing_into(out, overrides)
        repeated = [*(("--grid", text) for text in grid or []), *(("--range", text) for text in ranges or [])]
        for flag, value in [*repeated, ("--trials", trials), ("--seeds", seeds), ("--jobs", jobs > 1 and jobs)]:
            words += [flag, str(value)] if value else []
        words += [] if prune is None else ["--prune" if prune else "--no-prune"]
        return f"To go on:\n  {shlex.join(['trainkit', 'sweep', str(config), *words, '--resume'])}"

    with tolerant_output(), command(debug, keep_stdout_clean=as_json):
        from trainkit.workflows.comparison.sweep_record import goes_on
        from trainkit.workflows.sweep.run import sweep as run

        try:
            result = run(
                config,
                overrides or [],
                grid=grid or [],
                ranges=ranges or [],
                flags={"trials": trials, "seeds": seeds, "prune": prune},
                jobs=jobs,
                resume=resume,
                retry=retry,
                say=lambda line: print(line if line.isprintable() else repr(line), flush=True),
            )
        except Interrupted as stop:
            print(f"Saved after {signal.Signals(stop.signal).name}. {resuming(stop.out)}", file=sys.stderr)
            raise
        _render(result)
        if any(goes_on(run["status"], run["error"]) for trial in result["trials"] for run in trial["runs"]):
            print(f"Some runs did not reach their end. {resuming(Path(result['out']))}")
    if as_json:
        print(json.dumps(result))
    if not result["rankings"]:
        with command():
            raise RunError(f"no trial has a dev score for each of its seeds; see the .log files in {result['out']}")


def _render(result: dict[str, Any]) -> None:
    trials, best = result["trials"], result["best"]
    columns = [
        ["RANK", *(str(trial["rank"] or "-") for trial in trials)],
        ["TRIAL", *(str(trial["number"]) for trial in trials)],
        *([key, *setting_cells([trial["settings"][key] for trial in trials], "null")] for key in trials[0]["settings"]),
        [f"DEV {(result['monitor'] or {}).get('key', '')}", *(score_cell(trial["dev"]) for trial in trials)],
        ["STATUS", *(status_cell(run["status"] for run in trial["runs"]) for trial in trials)],
    ]
    print()
    print_table(list(zip(*columns, strict=True)))
    print(flush=True)
    for warning in result["warnings"]:
        note(warning)
    for lead in filter(None, (ranking["lead"] for ranking in result["rankings"])):
        print(lead["text"][0].upper() + lead["text"][1:])
    if result["rankings"][1:]:
        print("No trial is the best, as they do not all compare.")
    if best and best["config"]:
        print(f"Trial {best['number']} is the best. To train it again:")
        print(f"  {shlex.join(['trainkit', 'train', best['config']])}")
