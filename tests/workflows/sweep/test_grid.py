import json
import os
import shlex
import statistics
from pathlib import Path

import pytest
import torch
import yaml

from tests.support import ROOT, assert_same_run, assert_same_weights, contents, summary, toy_config
from tests.test_docs import blocks, commands
from trainkit.config.load import load_config
from trainkit.workflows.comparison.sweep_record import SweepRecord
from trainkit.workflows.sweep.job import Job
from trainkit.workflows.sweep.ranking import conclude
from trainkit.workflows.sweep.space import read_space
from trainkit.workflows.sweep.validate import validate_space

MISHAPS = ROOT / "tests/fixtures/mishaps.py"
WITNESS = [{"type": f"{MISHAPS}:witness"}]


def test_a_grid_is_ranked_on_dev_and_compare_reads_it(cli, config):
    data = toy_config()["data"]
    name = config(data=data | {"test": data["dev"] | {"seed": 2}})
    result = cli("sweep", name, "--grid", "optimizer.lr=1e-5,0.05", "--seeds", 2, "--json").json
    folders = {(trial, seed): Path(f"run/trial-{trial}-seed-{seed}") for trial in (1, 2) for seed in (0, 1)}
    assert {path for path in Path("run").iterdir() if path.is_dir()} == set(folders.values())
    scores = [summary(folders[2, seed])["best"]["metrics"]["accuracy"] for seed in (0, 1)]
    assert [trial["number"] for trial in result["trials"]] == [2, 1]
    assert result["best"]["dev"] == {"mean": statistics.mean(scores), "std": statistics.stdev(scores), "count": 2}

    assert cli("train", result["best"]["config"], "trainer.out=again").status == 0
    assert_same_run("again", folders[2, 0])
    assert cli("train", name, "optimizer.lr=1e-5", "seed=1", "trainer.out=alone").status == 0
    assert_same_run("alone", folders[1, 1])

    groups = cli("compare", "run", "--json").json["groups"]
    assert [(len(it["runs"]), it["settings"]) for it in groups] == [(2, {"optimizer.lr": lr}) for lr in (0.05, 1e-5)]
    assert groups[0]["dev"]["accuracy"] == result["best"]["dev"]

    before = contents("run")
    again = cli("sweep", name, "--grid", "optimizer.lr=1e-5,0.05", "--seeds", 2, "--resume")
    assert again.status == 0 and "RANK" in again.out and "TEST" not in again.out
    assert contents("run") == before


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--grid optimizer.lrr=1,2", ["--grid optimizer.lrr: unknown option; did you mean lr?"]),
        ("--grid model.width=4,wide", ["model.width", "wide"]),
        ("--grid optimizer.lr=0.1,-1", ["(with optimizer.lr=-1)"]),
        ("--range model.width=8.0,64.0", ["model.width", "(with model.width=25.8)"]),
        ("--grid optimizer.type=sgd,adam --grid optimizer.momentum=0.9", ["optimizer.momentum"]),
        ("--grid metrics=[accuracy],[macro_f1]", ["different scores", "trainer.monitor"]),
        ("~data.dev --seeds 2", ["data.dev", "needs dev data"]),
        ("sweep.grid.model.widht=[1] --seeds 2", ["did you mean width?"]),
    ],
)
def test_mistakes_surface_before_the_first_trial(cli, config, arguments, words):
    cli("sweep", config(), *arguments.split()).assert_refused(*words)
    assert not Path("run").exists()


def test_a_mistake_in_a_tasks_default_model_names_its_line(cli):
    Path("rows.csv").write_text("text,label\n" + "a good film,5\na bad film,1\n" * 20)
    Path("c.yaml").write_text(
        "data: {type: text_classification, train: rows.csv, dev: 0.2}\nsweep:\n  grid:\n    model.dropuot: [0.1]"
    )
    cli("sweep", "c.yaml").assert_refused("c.yaml:4 model.dropuot", "did you mean dropout?")
    assert not Path("sweeps").exists()


def test_failures_are_recorded_and_the_rest_go_on(cli, config, monkeypatch):
    command = ["sweep", config(model=f"{MISHAPS}:Fussy"), "--grid", "model.mood=unbuilt,raises,dies,fine", "--json"]

    def outcomes(*flags):
        trials = cli(*command, *flags).json["trials"]
        return {trial["settings"]["model.mood"]: (trial["status"], trial["runs"][0]["error"]) for trial in trials}

    first = outcomes()
    assert next(iter(first.items())) == ("fine", ("finished", None))
    assert first["unbuilt"][0] == "failed" and "LookupError: no such mood" in first["unbuilt"][1]
    assert first["raises"][0] == "failed" and "mishaps.py:" in first["raises"][1]
    assert first["dies"][0] == "killed" and "signal 9" in first["dies"][1]
    assert "Traceback" in Path("run/trial-2-seed-0.log").read_text()
    table = cli("compare", "run").out
    assert table.count(" failed") == 2 and " killed" in table and "no such mood" in table

    monkeypatch.setenv("MENDED", "1")
    assert outcomes("--resume") == first | {"dies": ("finished", None)}
    assert set(outcomes("--resume", "--retry").values()) == {("finished", None)}


def test_a_sweep_with_no_winner_fails(cli, config):
    name = config(model=f"{MISHAPS}:Fussy")
    cli("sweep", name, "--grid", "model.mood=unbuilt").assert_refused("no trial could be built", "mood", status=1)
    cli("sweep", name, "--grid", "model.mood=raises").assert_refused("no trial has a dev score", status=1)
    assert not Path("run/best.yaml").exists()


def test_a_signal_saves_and_the_printed_command_repeats_no_step(cli, config, monkeypatch):
    name = config(extensions=WITNESS, trainer={"epochs": 2})
    monkeypatch.setenv("MISHAP", f"trial-1-seed-1:7:SIGTERM:{os.getpid()}")
    stopped = cli("sweep", name, "--grid", "model.width=4", "--seeds", 3)
    assert stopped.status == 143 and summary("sweeps/run/1/trial-1-seed-1")["steps"] == 7
    assert not Path("sweeps/run/1/trial-1-seed-2").exists()
    monkeypatch.delenv("MISHAP")
    assert cli(*shlex.split(stopped.err.splitlines()[-1])[1:]).status == 0
    steps = [f"trial-1-seed-{seed} {step}" for seed in range(3) for step in range(1, 11)]
    assert Path("steps.txt").read_text().splitlines() == steps


def test_what_may_change_on_resume(cli, config):
    command = ["sweep", config(trainer={"epochs": 1}), "--grid", "model.width=4"]
    assert cli(*command).status == 0
    cli(*command, "trainer.out=sweeps/run/1").assert_refused("holds a sweep", "--resume")
    cli(*command, "--resume", "trainer.epochs=2").assert_refused("trainer.epochs: cannot change on resume, from 1 to 2")
    cli(*command, "--resume", "~scheduler").assert_refused("scheduler: cannot change")
    cli(*command, "--resume", "seed=1").assert_refused("its seeds include 0")
    cli(*command, "--resume", "--grid", "model.norm=true").assert_refused("sweeps model.width, not")
    cli("sweep", "run.yaml", "--resume", "--grid", "model.width=5").assert_refused("model.width=4", "not in this space")
    cli("sweep", "sweeps/run/1", "--resume").assert_refused("repeat its command")
    cli(*command, "trainer.out=sweeps/run/1/trial-1-seed-0").assert_refused("holds no sweep")

    before = contents("sweeps/run/1/trial-1-seed-0")
    grown = cli(
        "sweep", "run.yaml", "trainer.threads=1", "--grid", "model.width=2,4", "--seeds", 2, "--resume", "--json"
    )
    found = {it["number"]: (it["settings"]["model.width"], it["dev"]["count"]) for it in grown.json["trials"]}
    assert found == {1: (4, 2), 2: (2, 2)}
    assert contents("sweeps/run/1/trial-1-seed-0") == before

    Path("sweeps/run/1/sweep.json").write_text('{"format": 2}')
    cli(*command, "--resume").assert_refused("sweep.json", "later trainkit")


def test_jobs_run_side_by_side(cli, config):
    name = config(extensions=[{"type": f"{MISHAPS}:meet"}])
    assert cli("sweep", name, "--seeds", 2, "--jobs", 2, "--json").json["best"]["dev"]["count"] == 2
    assert cli("train", name, "seed=1", "trainer.out=alone").status == 0
    assert_same_weights("alone/last.pt", "run/trial-1-seed-1/last.pt")


def test_a_job_takes_its_share_of_the_threads(config, monkeypatch):
    monkeypatch.setattr("trainkit.engine.devices.hardware._CPU_QUOTA", Path("no quota"))
    torch.set_num_threads(5)
    assert Job(Path(config()), ["trainer.epochs=1"], [], slot=1, num_slots=2)() == ("finished", None)
    assert summary("run")["hardware"]["threads"] == 2
    assert yaml.safe_load(Path("run/config.yaml").read_text())["trainer"]["threads"] is None


@pytest.mark.parametrize(("mode", "order"), [("max", [3, 2, 1, 4]), ("min", [1, 3, 2, 4])])
def test_the_mean_ranks_then_the_spread_and_a_lost_seed_has_no_rank(mode, order):
    scores = [(0.1, 0.2), (0.1, 0.7), (0.3, 0.5), (0.9, None)]
    runs = [[{"seed": 0, "score": it, "status": "finished" if it else "failed"} for it in pair] for pair in scores]
    trials = [{"number": number, "settings": {}, "runs": entries} for number, entries in enumerate(runs, 1)]
    result = conclude(Path(), SweepRecord(keys=[], monitor={"key": "score", "mode": mode}, trials=trials))
    assert [(trial["number"], trial["rank"]) for trial in result["trials"]] == list(
        zip(order, [1, 2, 3, None], strict=True)
    )


def test_the_page(cli, config):
    config(trainer={"epochs": 1})
    assert [cli(*command).status for command in commands(blocks("docs/sweeps.md", "sh")[0])] == [0] * 5
    assert cli("report", "sweeps/lr", "--output", "lr.html").out.endswith("4 runs.\n")
    Path("space.yaml").write_text(blocks("docs/sweeps.md", "yaml")[0])
    space = read_space(load_config(Path("space.yaml")), [], [], [], {})
    assert space.num_trials == 12 and validate_space(Path("space.yaml"), [], space) is None
    swept = cli(*commands(blocks("docs/sweeps.md", "sh")[0])[1], "--json").json
    assert cli("train", "space.yaml").status == 0

    compared, record = cli("compare", "runs", "--json").json, json.loads(Path("sweeps/lr/sweep.json").read_text())
    objects = [swept, swept["best"], *swept["best"]["runs"], record, compared, *compared["runs"], *compared["groups"]]
    page = (ROOT / "docs/sweeps.md").read_text()
    assert [key for found in objects for key in found if f"`{key}`" not in page] == []
