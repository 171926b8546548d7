import json
import math
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.fixtures.toy import Blobs
from tests.support import ROOT, assert_same_run, summary, toy_config, toy_trainer
from trainkit.config.load import load_config
from trainkit.files.run_files import is_locked
from trainkit.workflows.comparison.sweep_record import SweepRecord
from trainkit.workflows.sweep.folder import add_trial
from trainkit.workflows.sweep.search import Pruner, suggest_trial
from trainkit.workflows.sweep.space import read_space


def wait_for(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_killed_search_leaves_no_orphan_and_resumes_to_its_budget(cli, config):
    witness = {"type": f"{ROOT}/tests/fixtures/mishaps.py:witness"}
    trainer = {"epochs": 3, "monitor": "loss", "checkpoint_every": "1 epoch"}
    command = [
        "sweep",
        config(trainer=trainer, extensions=[witness]),
        "--range",
        "optimizer.lr=1e-5,0.1,log",
        "--trials",
        "7",
    ]
    Path("profile.py").write_text("raise SystemExit('a file beside the config hid a module of Python')")
    environment = os.environ | {"MISHAP": "trial-3-seed-0:7", "PYTHONPATH": str(ROOT)}
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "trainkit", *command, "trainer.out=cut"], env=environment
    ) as sweep:
        try:
            wait_for(lambda: Path("waiting").exists() or sweep.poll() is not None, 240)
            assert [run["status"] for run in cli("compare", "cut", "--json").json["runs"]][1:] == [
                "finished",
                "running",
            ]
            cli(*command, "trainer.out=cut", "--resume").assert_refused("in use")
        finally:
            sweep.kill()
    wait_for(lambda: not is_locked(Path("cut/trial-3-seed-0")), 20)  # left alive, it would hold on for a minute

    Path("steps.txt").unlink()
    resumed = cli(*command, "trainer.out=cut", "--resume", "--json").json
    assert Path("steps.txt").read_text().startswith("trial-3-seed-0 6\n")
    assert sorted(trial["number"] for trial in resumed["trials"]) == [1, 2, 3, 4, 5, 6, 7]
    assert {trial["status"] for trial in resumed["trials"]} == {"finished", "pruned"}
    for trial in resumed["trials"]:
        assert (summary(trial["runs"][0]["out"])["steps"] < 15) == (trial["status"] == "pruned") == (not trial["rank"])

    assert cli(*command, "trainer.out=whole").status == 0
    assert Path("cut/sweep.json").read_text() == Path("whole/sweep.json").read_text()
    assert_same_run("cut/trial-3-seed-0", "whole/trial-3-seed-0")


def test_a_pruned_trial_runs_no_other_seed(cli, config):
    grid = ["sweep", config(trainer=toy_config()["trainer"] | {"monitor": "loss"}), "--seeds", 2, "--json"]
    assert cli(*grid, "--grid", "optimizer.lr=0.03,0.04,0.05").status == 0
    last = cli(*grid, "--grid", "optimizer.lr=0.03,0.04,0.05,1e-6", "--trials", 4, "--jobs", 2, "--resume").json[
        "trials"
    ][-1]
    assert [(run["status"], run["out"]) for run in last["runs"]] == [("pruned", "run/trial-4-seed-0"), ("pruned", None)]
    assert cli("compare", "run/trial-4-seed-0", "--json").json["runs"][0]["status"] == "pruned"


@pytest.mark.parametrize(
    ("rivals", "steps"),
    [
        ([[0.0] * 3] * 3, 5),
        ([[9.0, 0.0, 0.0]] * 3, 10),
        ([[0.0] * 3] * 2, 15),  # too few
        ([[0.0] * 3, [9.0] * 3, [9.0] * 3], 15),  # worse than the best, but not than the median
        ([[9.0], [9.0, None], [9.0, 0.0]], 15),  # too few came as far
        ([[9.0, 9.0, 0.0]] * 3, 15),  # it has ended anyway
    ],
)
def test_pruning(rivals, steps):
    trainer = toy_trainer(dev=Blobs(seed=1), epochs=3)
    trainer.extend(Pruner(rivals))
    assert trainer.run()["steps"] == steps
    assert bool(trainer.progress.stop_reason) == (steps < 15)


def searched(config, score, count, mode="min", grid=(), ranges=()):
    space = read_space(load_config(Path(config())), [], grid, ranges, {"trials": count})
    record = SweepRecord(keys=list(space.axes), monitor={"key": "score", "mode": mode})
    for _ in range(count):
        trial = add_trial(record, suggest_trial(space, record, {}), space)
        trial.runs[0].status, trial.runs[0].score = "finished", score(trial.settings)
    return [trial.settings for trial in record.trials]


@pytest.mark.parametrize("mode", ["min", "max"])
def test_the_sampler_follows_the_scores(config, mode):
    tried = searched(config, lambda settings: math.log(settings["x"]), 25, mode, ranges=["x=1e-4,1e4,log"])
    late = statistics.median(settings["x"] for settings in tried[10:])
    assert late < 0.01 if mode == "min" else late > 100


def test_a_search_tries_nothing_twice(config):
    tried = searched(config, lambda settings: settings["n"], 12, grid=["shape=[1,2],{a: 1},null"], ranges=["n=1,4"])
    assert len(set(map(json.dumps, tried))) == 12


def test_a_search_names_its_extra(cli, config, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    cli("sweep", config(), "--range", "optimizer.lr=0.1,0.2").assert_refused("`sweep` extra")
