"""Ranks a sweep's trials on dev, and writes the winner's config. No test score is read."""

from pathlib import Path
from typing import Any

from trainkit.config.save import config_text
from trainkit.files.writing import write_text, writing
from trainkit.notes import note
from trainkit.workflows.compare import data_warnings, over_seeds, standing
from trainkit.workflows.runs import sweep_runs
from trainkit.workflows.sweep_record import WINNER, SweepRecord, Trial


def conclude(out: Path, record: SweepRecord) -> dict[str, Any]:
    """What `trainkit sweep --json` prints."""
    mode = record.monitor.mode if record.monitor else "max"
    trials = [_described(out, trial) for trial in record.trials]
    trials.sort(key=lambda trial: standing(trial["dev"], mode))
    for rank, trial in enumerate(trials, 1):
        trial["rank"] = rank if trial["dev"] else None
    best = trials[0] if trials[0]["dev"] else None
    runs = list(sweep_runs(out, record))
    configs = [run.config for run in runs if best and run.trial and run.trial.number == best["number"] and run.summary]
    if best and (config := next(filter(None, configs), None)):
        write_text(out / WINNER, f"# Trial {best['number']}, the best of {len(trials)} on dev.\n{config_text(config)}")
    else:
        with writing(out / WINNER):
            (out / WINNER).unlink(missing_ok=True)  # an earlier winner's
        if best:
            note(f"the folders of trial {best['number']} are gone, so there is no {WINNER}")
    return {
        "out": str(out),
        "monitor": record.monitor and record.monitor.model_dump(),
        "trials": trials,
        "best": best and best | {"config": str(out / WINNER) if any(configs) else None},
        "warnings": data_warnings(runs),
    }


def _described(out: Path, trial: Trial) -> dict[str, Any]:
    folders = [out / trial.folder(entry.seed) for entry in trial.runs]
    return {
        "number": trial.number,
        "status": trial.status,
        "settings": trial.settings,
        "dev": over_seeds(trial.scores) if trial.scores else None,
        "runs": [
            {"out": str(folder) if folder.is_dir() else None} | entry.model_dump()
            for folder, entry in zip(folders, trial.runs, strict=True)
        ],
    }
