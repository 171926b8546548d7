"""The page ranks as `compare` and `sweep` do, counts as `eval` does, and says what it leaves out."""

import json
import random
import re
import shlex
from collections import Counter
from pathlib import Path

import pytest
import yaml

import trainkit
from tests.workflows.report.reading import text_of, train_task
from trainkit.workflows.comparison.sweep_record import SweepRecord, Trial, write_record
from trainkit.workflows.report.cells import format_for, setting_cell
from trainkit.workflows.report.classes import classes_of
from trainkit.workflows.sweep.ranking import conclude

STATUSES = ["finished"] * 6 + ["interrupted", "interrupted", "failed", "killed", "pruned"]


def write_run(folder, score, key="accuracy", status="finished", data="one", seed=0, **config):
    """Without a key it has no dev, and the score is on test."""
    metrics = {"loss": 0.5, "accuracy": 0.5} | {key or "accuracy": score}
    summary = {"status": status, "versions": {"trainkit": "1"}, "fingerprints": {"dev" if key else "test": data}}
    if key:
        summary["monitor"] = {"key": key, "mode": "min" if key == "loss" else "max"}
    summary |= {"best": {"step": 1, "metrics": metrics}} if key else {"test": {"samples": 9, "metrics": metrics}}
    Path(folder).mkdir(parents=True)
    Path(folder, "summary.json").write_text(json.dumps(summary))
    Path(folder, "metrics.jsonl").write_text(json.dumps({"step": 1, "train/loss": score}))
    Path(folder, "config.yaml").write_text(yaml.safe_dump({"seed": seed, "data": {}, "model": "m", **config}))


def write_sweep(folder, choose):
    key, seeds, trials = choose(["accuracy", "loss"]), range(choose([1, 2, 3])), []
    losses = choose([["mse"], ["mse", "l1"]])
    for number in range(1, choose([3, 4, 6])):
        entries = [{"seed": seed, "status": choose(STATUSES), "score": choose(range(1, 9)) / 8} for seed in seeds]
        trials.append(trial := Trial(number=number, settings={"width": number}, runs=entries))
        config = {"width": number, "loss": {"type": choose(losses)}}
        for it in trial.runs:
            status = "interrupted" if it.status == "pruned" else it.status
            write_run(folder / trial.folder(it.seed), it.score, key, status, seed=it.seed, **config)
    record = SweepRecord(keys=["width"], trials=trials, monitor={"key": key, "mode": "min" if key == "loss" else "max"})
    write_record(folder, record)
    return conclude(folder, record)


def assert_ranked_as_in_compare(page, compared):
    def names(paths):
        return sorted(Path(path).name for path in paths)

    by_name = {group["name"]: group for group in compared["groups"]}
    rankings = [[names(by_name[name]["runs"]) for name in it["names"]] for it in compared["rankings"]]
    shown = [[names(runs) for rank, _, runs, _ in section if rank] for section in page.standings()]
    assert [ranked for ranked in shown if ranked] == rankings
    keys = {run["out"]: run["monitor"] and run["monitor"]["key"] for run in compared["runs"]}
    groups = {tuple(names(group[2])): group for section in page.standings() for group in section}
    assert len(groups) == len(by_name)
    for group in compared["groups"]:
        rank, is_marked, _, score = groups[tuple(names(group["runs"]))]
        key = keys[group["runs"][0]]
        expected = group["dev"][key] if key else group["test"]["test"]["accuracy"]
        assert rank == group["rank"] and float(score.split()[0]) == pytest.approx(expected["mean"], abs=1e-4)
        assert is_marked == any(it["lead"] and it["names"][0] == group["name"] for it in compared["rankings"])
    said, leads = text_of(page.html), [it["lead"]["text"] for it in compared["rankings"] if it["lead"]]
    assert all(sentence in said for sentence in [*leads, *compared["warnings"]])


@pytest.mark.parametrize("seed", range(8))
def test_the_page_compare_and_sweep_agree_on_random_runs(cli, report, seed):
    choose = random.Random(seed).choice
    swept = write_sweep(Path("runs/sweep"), choose)
    page = report("runs/sweep")
    assert_ranked_as_in_compare(page, cli("compare", "runs/sweep", "--json").json)
    ranks = {int(runs[0].split("-")[1]): rank for section in page.standings() for rank, _, runs, _ in section}
    assert ranks == {trial["number"]: trial["rank"] for trial in swept["trials"]}

    for number in range(choose([2, 5, 9])):
        kind = {"key": choose(["accuracy", "accuracy", "loss", None]), "data": choose(["one", "one", "two", "three"])}
        config = {"width": -number, "loss": {"type": choose(["mse", "l1"])}}
        for seed in range(choose([1, 1, 2])):
            status = choose(STATUSES[:-1])
            write_run(f"runs/{number}-{seed}", choose(range(1, 9)) / 8, status=status, seed=seed, **kind, **config)
    assert_ranked_as_in_compare(report("runs"), cli("compare", "runs", "--json").json)


def test_each_data_set_has_charts_of_its_own(report):
    for name, data, status in (("a", "one", "finished"), ("b", "two", "finished"), ("c", "two", "failed")):
        write_run(f"runs/{name}", 0.5, data=data, status=status, width=name)
    sections = report("runs").html.split("<section ")[1:]
    assert [re.findall(r'"name":"(\w)  train/loss"', section) for section in sections] == [["a"], ["b", "c"]]


def train_on_classes(count, choose):
    """On 15 columns that say nothing."""
    labels = [*range(count), *(choose(range(count)) for _ in range(4 * count))]
    for split in ("train", "dev"):
        rows = [[*(choose(range(100)) / 7 for _ in range(15)), f"c{label}"] for label in labels]
        lines = [[*(f"x{number}" for number in range(15)), "label"], *rows]
        Path(f"{split}.csv").write_text("".join(f"{','.join(map(str, line))}\n" for line in lines))
    data = {"type": "tabular", "train": "train.csv", "dev": "dev.csv", "label": "label"}
    config = {"data": data, "model": {"type": "tabular_mlp", "hidden": [8]}, "trainer": {"out": "run"}}
    Path("run.yaml").write_text(yaml.safe_dump(config))
    trainkit.train("run.yaml")


@pytest.mark.parametrize("count", [3, 26, 70])
def test_the_counts_are_those_of_eval_and_no_column_is_dropped(cli, report, monkeypatch, count):
    monkeypatch.setattr("trainkit.workflows.report.importance._MOST_COLUMNS", 14)
    train_on_classes(count, random.Random(count).choice)
    page, scored = report("run"), cli("eval", "run", "--by-class", "--json").json
    rows = {row[0]: row for row in page.table("classes")}
    assert {name: (int(row[5]), row[3]) for name, row in rows.items()} == {
        name: (it["support"], f"{it['f1']:.4f}") for name, it in scored["classes"].items()
    }
    assert page.table("confusions") == [[it["true"], it["predicted"], str(it["count"])] for it in scored["confusions"]]
    pairs = Counter((row["label"], row["prediction"]) for row in trainkit.load("run").predict_file(split="dev"))
    [listed] = re.findall(r'<table class="classes.*?</table>', page.html.replace("</summary>", ""), re.DOTALL)
    taken = {
        (text_of(row).split()[0], other): int(times)
        for row in listed.split("<tr>")[2:]
        for other, times in re.findall(r"(c\d+) ×(\d+)", row)
    }
    assert taken == {pair: times for pair, times in pairs.items() if pair[0] != pair[1]}

    matrix = {row[0]: [int(cell or 0) for cell in row[1:]] for row in page.table("matrix")}
    assert len(matrix) == min(count, 30) and ("those in the commonest confusions" in page.html) == (count > 30)
    for name, counts in matrix.items():
        assert counts[: len(matrix)] == [pairs[name, other] for other in matrix] and sum(counts) == int(rows[name][5])
    assert all(len(row) == 4 + 15 for row in page.table("worst")) and "--split dev --importance" in page.html


def test_a_thousand_classes_are_all_there_or_the_weakest():
    pairs = Counter({(str(n), str(n)): 1 + n for n in range(1000)}) + Counter({("900", "7"): 3, ("5", "800"): 2})
    whole, brief = (classes_of(pairs, "(none)", is_in_full) for is_in_full in (True, False))
    assert len(whole.scores) == brief.count == 1000 and list(brief.scores)[:4] == ["7", "5", "900", "800"]
    assert whole.taken_for["900"] == "7 ×3" and {"900", "7", "5", "800"} <= set(whole.matrix.rows)


def test_the_commands_on_the_page_run_from_any_folder(cli, report, monkeypatch):
    train_task("tabular", out="it's a run")
    commands = report("it's a run").html.partition('class="commands"')[2]
    folder, reproduce, resume, serve = map(text_of, re.findall("<code>(.*?)</code>", commands)[:4])
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    again = cli(*shlex.split(reproduce)[1:], "--json").json
    assert again["best"] == json.loads(Path(folder, "summary.json").read_text())["best"]
    assert again["out"].startswith("runs")
    assert cli(*shlex.split(resume)[1:], "trainer.epochs=3", "--json").json["steps"] > again["steps"]
    assert shlex.split(serve) == ["trainkit", "serve", folder]


@pytest.mark.parametrize(
    ("column", "texts"),
    [
        ([0.5, None, 0], ["0.5000", "", "0.0000"]),
        ([0.5, 2e-5], ["5.000e-01", "2.000e-05"]),
        ([9999.4, 25000.2], ["9999", "25000"]),
    ],
)
def test_the_numbers_of_a_column_are_alike(column, texts):
    assert list(map(format_for(column), column)) == texts
    assert list(map(setting_cell, [1e-5, 0.001, 0.1 + 0.2])) == ["0.00001", "0.001", "0.3"]
