"""Ranks a sweep's trials on dev, and writes the winner's config. No test score is read."""

from pathlib import Path
from typing import Any

from trainkit.config.save import config_text
from trainkit.files.writing import write_text, writing
from trainkit.notes import note
from trainkit.workflows.comparison.candidates import Candidate
from trainkit.workflows.comparison.judgement import judge
from trainkit.workflows.comparison.runs import Run, sweep_runs
from trainkit.workflows.comparison.sweep_record import WINNER, SweepRecord, Trial


def conclude(out: Path, record: SweepRecord) -> dict[str, Any]:
    """What `trainkit sweep --json` prints."""
    runs = list(sweep_runs(out, record))
    candidates = {_candidate(out, record, trial, runs): trial for trial in record.trials}
    judgement = judge(list(candidates))
    trials = [_described(out, candidates[it]) | {"dev": it.score, "rank": rank} for it, rank in judgement.in_order]
    best = trials[0] if len(judgement.rankings) == 1 else None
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
        "rankings": [ranking.plain() for ranking in judgement.rankings],
        "warnings": judgement.warnings,
    }


def _candidate(out: Path, record: SweepRecord, trial: Trial, runs: list[Run]) -> Candidate:
    """With the scores of the record, as a trial's folders may be gone."""
    own = [run for run in runs if run.trial is trial]
    monitor = (record.monitor.key, record.monitor.mode) if record.monitor else None
    why = "without a dev score" if trial.status in ("finished", "interrupted") else f"with a {trial.status} run"
    return Candidate(f"trial {trial.number}", own, monitor, trial.scores, why, sweep=out)


def _described(out: Path, trial: Trial) -> dict[str, Any]:
    folders = [out / trial.folder(entry.seed) for entry in trial.runs]
    return {
        "number": trial.number,
        "status": trial.status,
        "settings": trial.settings,
        "runs": [
            {"out": str(folder) if folder.is_dir() else None} | entry.model_dump()
            for folder, entry in zip(folders, trial.runs, strict=True)
        ],
    }
