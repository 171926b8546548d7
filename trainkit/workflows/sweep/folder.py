"""A sweep's folder: taking it, and what may differ when the sweep in it resumes."""

import re
from pathlib import Path
from typing import Any

from trainkit.config.load import absolute
from trainkit.config.node import Node, from_plain
from trainkit.config.save import is_credential, without_credentials
from trainkit.errors import InputError, listed, shown
from trainkit.files.layout import SUMMARY
from trainkit.files.run_files import IN_USE, is_locked, shortened
from trainkit.files.writing import without_nan
from trainkit.workflows.comparison.sweep_record import (
    RECORD,
    WINNER,
    Entry,
    SweepRecord,
    Trial,
    goes_on,
    identity,
    read_record,
)
from trainkit.workflows.sweep.space import Settings, Space

_MAY_CHANGE = re.compile(
    r"sweep\b.*|seed|data\.(workers|eval_batch_size)"
    r"|trainer\.(out|max_time|checkpoint_every|print_every_step|writers|device|threads|processes|micro_batch_size)\b.*"
)


def given_folder(root: Node) -> Path | None:
    if not (node := root.get("trainer.out")):
        return None
    if isinstance(node.value, dict | list | bool) or not str(node.value):
        raise InputError(node.problem("trainer.out", "expected the path of a folder"))
    return shortened(absolute(node.text or node.value, node.origin.folder))


def first_record(out: Path | None, root: Node, space: Space, resume: bool, retry: bool) -> SweepRecord:
    """The record that the sweep starts from, with all that is known to be left as `pending`. Nothing is written."""
    record = SweepRecord(defaults=2, keys=list(space.axes), config=_fixed_settings(root))
    if out and (out / RECORD).exists():
        if not resume:
            raise InputError(f"{out} holds a sweep; pass --resume, or pick another folder", "trainer.out")
        before = read_record(out)
        _check_same(out, before, record, space)
        record.defaults, record.monitor, record.trials = before.defaults, before.monitor, before.trials
    elif out and (taken := [path.name for glob in (SUMMARY, WINNER, "trial-*-seed-*") for path in out.glob(glob)]):
        raise InputError(f"{out} holds no sweep, but has {listed(taken, 3)}; pick another folder", "trainer.out")
    for trial in record.trials:
        ended = [entry for entry in trial.runs if not goes_on(entry.status, entry.error)]
        kept = {entry.seed: entry for entry in ended if not (retry and entry.status == "failed")}
        new: Any = "pruned" if trial.status == "pruned" else "pending"
        seeds = dict.fromkeys([*(entry.seed for entry in trial.runs), *space.seeds])
        trial.runs = [kept.get(seed) or Entry(seed=seed, status=new) for seed in seeds]
    tried = {identity(trial.settings) for trial in record.trials}
    for settings in () if space.is_search else space.grid():
        if identity(settings) not in tried:
            add_trial(record, settings, space)
    return record


def add_trial(record: SweepRecord, settings: Settings, space: Space) -> Trial:
    runs = [Entry(seed=seed) for seed in space.seeds]
    record.trials.append(Trial(number=len(record.trials) + 1, settings=settings, runs=runs))
    return record.trials[-1]


def check_free(out: Path, record: SweepRecord) -> None:
    """Or the run would be recorded as failed, for a cause that is not its own."""
    for trial in record.trials:
        for path in (out / trial.folder(entry.seed) for entry in trial.runs if entry.status == "pending"):
            if path.is_symlink():
                raise InputError(f"{path} is a link, which a sweep never writes through; copy it in")
            if is_locked(path):
                raise InputError(f"{path} {IN_USE}")


def _fixed_settings(root: Node) -> dict[str, Any]:
    tree = from_plain(without_nan(without_credentials(root.plain())), root.origin)
    return {key: node.plain() for key, node in tree.walk() if not (node.children() or _MAY_CHANGE.fullmatch(key))}


def _check_same(out: Path, before: SweepRecord, now: SweepRecord, space: Space) -> None:
    """Trials that have ended are never run again, so they must still be what this command asks for."""
    if set(before.keys) != set(now.keys):
        was, new = (listed(record.keys) or "seeds alone" for record in (before, now))
        raise InputError(f"{out} sweeps {was}, not {new}; repeat the --grid and --range that started it")
    problems = []
    for key in {**before.config, **now.config}:
        if key not in before.config and is_credential(key.rpartition(".")[2], now.config[key]):
            continue  # a label that an older record left out
        old, new = (shown(it.config[key]) if key in it.config else "nothing" for it in (before, now))
        if (key in before.config, before.config.get(key)) != (key in now.config, now.config.get(key)):
            problems += [f"{key}: cannot change on resume, from {old} to {new}"] * ({old, new} != {"nothing", "{}"})
    if stray := next((trial for trial in before.trials if trial.settings not in space), None):
        values = [f"{key}={shown(stray.settings.get(key))}" for key in space.axes]
        problems.append(f"trial {stray.number} has {' '.join(values)}, which is not in this space")
    if lost := sorted({entry.seed for trial in before.trials for entry in trial.runs} - set(space.seeds)):
        problems.append(f"its seeds include {listed(lost)}, and this command's are {listed(space.seeds)}")
    if problems:
        fix = f"The sweep in {out} may gain values, seeds and trials. For any other change, pick another trainer.out."
        raise InputError("\n".join([*problems[:7], fix]))
