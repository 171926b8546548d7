"""A sweep from its command to its ranking. This process never imports torch: each run has one of its own."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from trainkit.config.load import load_config
from trainkit.errors import InputError, counted, missing_extra
from trainkit.files.layout import numbered_runs
from trainkit.files.run_files import claim_numbered, locked
from trainkit.notes import note
from trainkit.workflows.comparison.sweep_record import write_record
from trainkit.workflows.sweep.children import Child
from trainkit.workflows.sweep.folder import check_free, first_record, given_folder
from trainkit.workflows.sweep.ranking import conclude
from trainkit.workflows.sweep.schedule import Schedule
from trainkit.workflows.sweep.space import Space, read_space


def sweep(
    config: Path,
    overrides: Sequence[str],
    *,
    grid: Sequence[str],
    ranges: Sequence[str],
    flags: Mapping[str, Any],
    jobs: int,
    resume: bool,
    retry: bool,
    say: Callable[[str], None],
) -> dict[str, Any]:
    if config.is_dir():
        fix = "name a config. To go on with a sweep, repeat its command with --resume"
        raise InputError(f"{config} is a folder; {fix}")
    if retry and not resume:
        raise InputError("--retry runs the failed trials of an earlier sweep again, so it needs --resume")
    root = load_config(config, overrides)
    space = read_space(root, overrides, grid, ranges, flags)
    if space.is_search and not find_spec("optuna"):
        raise missing_extra("a search", "sweep", "optuna")
    numbered = Path("sweeps", config.stem)
    out = given_folder(root) or (next(reversed(numbered_runs(numbered)), None) if resume else None)
    first_record(out, root, space, resume, retry)  # its refusals need not wait for torch, and leave no folder behind
    _validate(config, overrides, space)
    out = out or claim_numbered(numbered)
    with locked(out):
        record = first_record(out, root, space, resume, retry)
        check_free(out, record)
        write_record(out, record)
        kind = "Searching with" if space.is_search else "A grid of"
        say(f"{kind} {counted(space.num_trials, 'trial')}, each with {counted(len(space.seeds), 'seed')}, in {out}")
        for key, axis in space.axes.items():
            say(f"  {key}: {axis}")
        if ended := sum(trial.status != "pending" for trial in record.trials):
            note(f"resuming; {counted(ended, 'trial')} had ended")
        Schedule(config, overrides, space, out, record, jobs, say).run()
        return conclude(out, record)


def _validate(config: Path, overrides: Sequence[str], space: Space) -> None:
    try:
        error = Child(partial(_first_error, config, overrides, space)).answer()
    except ChildProcessError as death:  # a trial that does this will be recorded like any other
        note(f"the check of the space was cut short: {death}")
        return
    if error:
        raise error


def _first_error(config: Path, overrides: Sequence[str], space: Space) -> Exception | None:
    from trainkit.workflows.sweep.validate import validate_space

    return validate_space(config, overrides, space)
