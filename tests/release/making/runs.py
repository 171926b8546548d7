"""Makes a run folder that stopped in mid-epoch, and records what the release does with it."""

import contextlib
import json
import shutil
import signal
import sys
from pathlib import Path

import yaml

import trainkit
from tests.release import old_runs

NEUTRAL = Path("/tmp/example")  # checkpoints hold absolute paths, and this one says nothing of the machine
_WITHOUT_PROBABILITIES = ("sequence_labeling", "language_modeling")


def stop_in_second_epoch(trainer):
    if trainer.epoch == 2:
        signal.raise_signal(signal.SIGTERM)


def make(write_case, target):
    made, copy = NEUTRAL / target.name, NEUTRAL / "copy"
    made.mkdir(parents=True)
    try:
        with contextlib.chdir(made):
            Path("run.yaml").write_text(yaml.safe_dump(write_case(), sort_keys=False))
            with contextlib.suppress(trainkit.Interrupted):
                trainkit.train("run.yaml", ["trainer.out=run"], extensions=[stop_in_second_epoch])
        unneeded = shutil.ignore_patterns("base", "__pycache__", ".lock", "last.previous.pt", "earlier.csv")
        shutil.copytree(made, target, ignore=unneeded)
        shutil.rmtree(made)  # so that the answers are those for a folder that has moved
        sys.modules.pop("own_code", None)
        with contextlib.chdir(shutil.copytree(target, copy)):
            (target / "expected.json").write_text(json.dumps(_answers(), indent=1) + "\n")
    finally:
        sys.modules.pop("own_code", None)
        shutil.rmtree(made, ignore_errors=True)
        shutil.rmtree(copy, ignore_errors=True)


def _answers():
    task, answers = old_runs.data_section()["type"], {"scores": old_runs.scores("run")}
    if task != "dataset":
        has_classes = "classes" in answers["scores"]["dev"] and task not in _WITHOUT_PROBABILITIES
        answers["predictions"] = old_runs.predictions("run", probabilities=has_classes)
    stopped_at = json.loads(Path("run/summary.json").read_text())["steps"]
    answers["resumed"] = old_runs.resumed()
    steps = answers["resumed"]["result"]["steps"]
    if not steps / 2 < stopped_at < steps - 1:
        raise ValueError(f"the run stopped at step {stopped_at} of {steps}, which is not well inside its second epoch")
    return answers
