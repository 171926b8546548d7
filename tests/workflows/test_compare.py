import json
import os
import re
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import pytest

from tests.fixtures.toy import Blobs
from tests.support import ROOT, TOY, summary, toy_config, toy_trainer


@pytest.fixture
def train(cli, config):
    data = toy_config()["data"]
    name = config(data=data | {"test": data["dev"] | {"seed": 2}}, trainer={"epochs": 2})
    return lambda *overrides: cli("train", name, *overrides)


def table(result):
    assert result.status == 0, result.err
    header, *lines = (re.split("  +", line) for line in result.out.partition("\n\n")[0].splitlines())
    return [dict(zip(header, cells, strict=True)) for cells in lines]


def test_runs_that_are_ranked_apart_show_their_group(cli, train):
    for overrides in ([], ["optimizer.lr=1e-5"], ["trainer.monitor=loss"]):
        train(*overrides)
    assert [(row["GROUP"], row["RANK"]) for row in table(cli("compare", "runs"))] == [
        ("1", "1"),
        ("1", "2"),
        ("2", "1"),
    ]


def test_seeds_are_grouped_and_only_what_differs_is_shown(cli, train):
    for overrides in (["optimizer.lr=1e-5"], ["seed=1"], ["seed=2"], ["seed=2"]):
        train(*overrides)
    rows = {row["RUN"]: row for row in table(cli("compare", "runs", "runs/run/2"))}
    assert rows.keys() == {"runs/run/1", "runs/run/{2,3}", "runs/run/4"} and list(rows)[-1] == "runs/run/1"
    dev, test = ([summary(f"runs/run/{n}")[part]["metrics"]["accuracy"] for n in (2, 3)] for part in ("best", "test"))
    assert rows["runs/run/{2,3}"] | {"TIME": ""} == {
        "RUN": "runs/run/{2,3}",
        "RANK": rows["runs/run/{2,3}"]["RANK"],
        "optimizer.lr": "0.02",
        "SEED": "1, 2",
        "DEV accuracy": f"{statistics.mean(dev):.4f} +- {statistics.stdev(dev):.4f}",
        "TEST accuracy": f"{statistics.mean(test):.4f} +- {statistics.stdev(test):.4f}",
        "STEPS": "10",
        "TIME": "",
        "STATUS": "finished",
    }


def test_another_type_is_one_difference(cli, train):
    train("optimizer.type=sgd"), train()
    assert [run["settings"] for run in cli("compare", "runs", "--json").json["runs"]] == [
        {"optimizer.type": "sgd"},
        {"optimizer.type": "adam"},
    ]


def test_different_data_is_warned_of(cli, train):
    train(), train("data.train.size=32"), train("data.test.seed=3")
    assert cli("compare", "runs/run/1", "runs/run/2").err == ""
    assert "runs/run/1 and runs/run/3 were scored on different test data" in cli("compare", "runs").err
    assert len(cli("compare", "runs", "--json").json["warnings"]) == 1


def test_a_run_in_progress_shows_its_best_so_far(cli):
    seen = []
    trainer = toy_trainer(dev=Blobs(seed=1), epochs=3, out="live", print_every_step=1)
    trainer.extend(lambda trainer: seen.append(cli("compare", "live", "--json").json["runs"][0]), "13 steps")
    trainer.extend(lambda trainer: seen.append(trainer.best.result), "13 steps")
    trainer.extend(lambda trainer: shutil.copytree("live", "dead"), "13 steps")
    trainer.run()
    assert (seen[0]["status"], seen[0]["steps"], seen[0]["best"]) == ("running", 12, seen[1])
    with Path("dead/metrics.jsonl").open("a") as file:
        file.write('{"step": 13, "dev/lo')
    dead = cli("compare", "dead", "--json").json["runs"][0]
    assert (dead["status"], dead["steps"], dead["best"]) == ("killed", 12, seen[1])


def test_a_failed_seed_is_not_in_the_mean(cli, train, monkeypatch):
    Path("fail.py").write_text("def late(trainer):\n    assert trainer.seed == 0 or trainer.step < 7")
    assert [train("extensions+=./fail.py:late", f"seed={seed}").status for seed in (0, 1)] == [0, 1]
    [row] = table(cli("compare", "runs"))
    assert (row["STATUS"], row["STEPS"]) == ("1 finished, 1 failed", "10")
    assert row["DEV accuracy"] == f"{summary('runs/run/1')['best']['metrics']['accuracy']:.4f}"


def test_runs_of_every_kind_share_a_table(cli, train):
    train("~data.dev")
    train(
        "trainer.save_best_dev=false",
        "trainer.monitor=loss",
        f"data.test={{near: {TOY}:Blobs}}",
        "~data.test.type",
        "~data.test.size",
        "~data.test.seed",
    )
    result = cli("compare", "runs", ROOT / "tests/fixtures/format1/run")
    old, no_dev, no_best = sorted(table(result), key=lambda row: row["RUN"])
    assert no_dev["DEV accuracy"] == "-" and float(no_dev["TEST accuracy"]) > 0.3
    assert float(no_best["DEV loss"]) > 0 and float(no_best["TEST near loss"]) > 0
    assert old["DEV accuracy"] == "1.0000"
    below = result.out.partition("settings differ:")[2]
    assert below.count("data.type=dataset") == 1 and re.search(r"format1/run +data.type=tabular", below)


@pytest.mark.parametrize("junk", [None, True, "\x1b[2J", [[]], {"key": [], "metrics": 3}, 10**400, float("nan")])
def test_a_damaged_summary_is_read_as_far_as_it_goes(cli, junk):
    whole = summary(ROOT / "tests/fixtures/format1/run") | {"monitor": {"key": "loss", "mode": "min"}}
    for key in [*whole.keys() - {"versions"}, "fingerprints"]:
        Path("runs", key).mkdir(parents=True)
        Path("runs", key, "summary.json").write_text(json.dumps(whole | {key: junk}))
    result = cli("compare", "runs")
    assert len(table(result)) == len(whole) and "\x1b" not in result.out
    json.loads(cli("compare", "runs", "--json").out, parse_constant=pytest.fail)


def test_what_is_no_run_is_refused(cli):
    Path("empty").mkdir()
    cli("compare", "empty").assert_refused("empty holds no run")
    cli("compare", "absent").assert_refused("absent is not a folder")


def test_it_needs_no_torch():
    script = "import sys; sys.modules['torch'] = None; from trainkit.cli import main; main()"
    command = [sys.executable, "-c", script, "compare", ROOT / "tests/fixtures/format1"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": str(ROOT)})
    assert done.returncode == 0 and "finished" in done.stdout, done.stderr


def test_a_failed_run_says_why(cli):
    trainer = toy_trainer(out="run")
    trainer.extend(lambda _: {}["lost"], "2 steps")
    with pytest.raises(KeyError):
        trainer.run()
    assert cli("compare", "run").out.endswith("run  KeyError: 'lost'\n")
