"""`trainkit compare`."""

import json
import statistics
from typing import Any

from trainkit.cli.common.shell import Debug, Json, Runs, command
from trainkit.cli.common.tables import print_table, score_cell, setting_cells, status_cell
from trainkit.errors import counted, listed
from trainkit.formatting import clock_text
from trainkit.notes import note

_MOST_COLUMNS = 5  # of settings; more than these go below the table

Row = dict[str, Any]


def compare(runs: Runs, as_json: Json = False, debug: Debug = False) -> None:
    """Print a table of runs: what differs, and how they scored.

    \b
    Example:
      trainkit compare runs/reviews sweeps/reviews
    """
    with command(debug, keep_stdout_clean=as_json):
        from trainkit.workflows.comparison.compare import compare as run

        result = run(runs)
        if not as_json:
            _render(result)
        for warning in result["warnings"]:
            note(warning)
    if as_json:
        print(json.dumps(result))


def _render(result: dict[str, Any]) -> None:
    groups, by_path = result["groups"], {run["out"]: run for run in result["runs"]}
    members = [[by_path[path] for path in group["runs"]] for group in groups]
    names = [group["name"] for group in groups]
    settings = {key: setting_cells([it["settings"][key] for it in groups], "-") for key in groups[0]["settings"]}
    are_few = len(settings) <= _MOST_COLUMNS
    group_of = {name: str(number) for number, it in enumerate(result["rankings"], 1) for name in it["names"]}
    columns = [
        ["RUN", *names],
        *([["GROUP", *(group_of.get(name, "-") for name in names)]] if result["rankings"][1:] else []),
        *([["RANK", *(str(group["rank"] or "-") for group in groups)]] if groups[1:] else []),
        *([key, *cells] for key, cells in settings.items() if are_few),
        ["SEED", *(listed(("-" if run["seed"] is None else run["seed"] for run in runs), 5) for runs in members)],
        *_score_columns(groups, members),
        ["STEPS", *(_mean(runs, "steps", lambda steps: str(round(steps))) for runs in members)],
        ["TIME", *(_mean(runs, "elapsed", clock_text) for runs in members)],
        ["STATUS", *(status_cell(run["status"] for run in runs) for runs in members)],
    ]
    print_table(list(zip(*columns, strict=True)))
    if not are_few:
        _print_departures(names, settings)
    if leads := [ranking["lead"]["text"] for ranking in result["rankings"] if ranking["lead"]]:
        print()
        print_table([[text] for text in leads])
    if errors := [(run["out"], run["error"]) for run in result["runs"] if run["error"]]:
        print()
        print_table(errors)


def _print_departures(names: list[str], settings: dict[str, list[str]]) -> None:
    usual = {key: statistics.mode(cells) for key, cells in settings.items()}
    rows = [("usually", f"{key}={cell}") for key, cell in usual.items()]
    for index, name in enumerate(names):
        rows += [(name, f"{key}={cells[index]}") for key, cells in settings.items() if cells[index] != usual[key]]
    print(f"\n{counted(len(settings), 'setting')} differ:")
    print_table([("" if n and name == rows[n - 1][0] else name, text) for n, (name, text) in enumerate(rows)])


def _score_columns(groups: list[Row], members: list[list[Row]]) -> list[list[str]]:
    from trainkit.workflows.comparison.candidates import shown_score

    keys: dict[str, None] = {}
    for group, runs in zip(groups, members, strict=True):
        scored = [name for scores in (group["dev"], *group["test"].values()) for name in scores]
        monitored = [run["monitor"]["key"] for run in runs if run["monitor"]]
        if key := shown_score(monitored, scored):
            keys[key] = None
    columns = [[f"DEV {key}", *(score_cell(group["dev"].get(key)) for group in groups)] for key in keys]
    for split in {split: None for group in groups for split in group["test"]}:
        title = "TEST" if split == "test" else f"TEST {split}"
        columns += [
            [f"{title} {key}", *(score_cell(it["test"].get(split, {}).get(key)) for it in groups)] for key in keys
        ]
    return columns


def _mean(runs: list[Row], key: str, text: Any) -> str:
    """Over the runs that the scores are over."""
    ended = [run for run in runs if run["status"] in ("finished", "interrupted")]
    values = [run[key] for run in ended or runs if run[key] is not None]
    return text(statistics.mean(values)) if values else "-"
