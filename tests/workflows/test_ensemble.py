import importlib
import math
import statistics
from pathlib import Path

import pytest
import yaml

import trainkit
from tests.workflows.test_cv import read, write_table


def predictions(checkpoint, file, **options):
    return list(trainkit.load(checkpoint).predict_file(file, **options))


def by_fold(file, count=2, **options):
    return zip(*(predictions(f"cv/fold-{number + 1}", file, **options) for number in range(count)), strict=True)


def test_probabilities_are_averaged_by_name_and_eval_agrees(cli):
    cli(
        "cv",
        write_table(label=lambda row, x: "a rare one" if row == 7 else "bc"[x > 0]),
        "--folds",
        2,
        "trainer.epochs=12",
    )
    rows = predictions("cv", "rows.csv", probabilities=True)
    for row, folds in zip(rows, by_fold("rows.csv", probabilities=True), strict=True):
        assert sorted(len(fold["probabilities"]) for fold in folds) == [2, 3]
        mean = {name: sum(fold["probabilities"].get(name, 0) for fold in folds) / 2 for name in row["probabilities"]}
        assert row["probabilities"] == pytest.approx(mean, abs=1e-6) and row["prediction"] == max(mean, key=mean.get)
    result = cli("eval", "cv", "--data", "rows.csv", "--by-class", "--importance", "--json").json
    assert result["metrics"]["accuracy"] == statistics.mean(row["prediction"] == row["label"] for row in rows)
    loss = -statistics.mean(math.log(row["probabilities"][row["label"]]) for row in rows)
    assert result["metrics"]["loss"] == pytest.approx(loss, rel=1e-5)
    assert result["classes"]["a rare one"]["support"] == 1 and next(iter(result["importance"])) == "x"

    cli("eval", "cv").assert_refused("each other's dev rows", "--data")
    cli("export", "cv", "--format", "safetensors", "--output", "cv.safetensors").assert_refused("cv/fold-1")
    cli("train", "rows.yaml", "trainer.out=next", "trainer.init_from=cv").assert_refused("cv/fold-1")


@pytest.mark.parametrize("base", [0, 1.7e9])
def test_numbers_are_averaged(cli, base):
    cli("cv", write_table(label=lambda row, x: base + 10 * x), "--folds", 2)
    rows = predictions("cv", "rows.csv")
    means = [statistics.mean(fold["prediction"] for fold in folds) for folds in by_fold("rows.csv")]
    assert [row["prediction"] for row in rows] == pytest.approx(means, rel=0, abs=1e-4)
    error = statistics.mean(abs(row["prediction"] - float(row["label"])) for row in rows)
    assert trainkit.load("cv").evaluate(data="rows.csv")["metrics"]["mae"] == pytest.approx(error, abs=1e-4)


@pytest.mark.parametrize("task", ["text_classification", "sequence_labeling", "image_classification"])
def test_every_task_has_folds_and_their_ensemble(cli, task):
    Path("data").mkdir()
    samples = importlib.import_module(f"tests.samples.{task}")
    data, trainer = samples.write(Path("data").absolute()), {"epochs": 1, "out": "cv"}
    Path("run.yaml").write_text(yaml.safe_dump({"data": data, "model": samples.MODELS[0], "trainer": trainer}))
    result = cli("cv", "run.yaml", "--folds", 2, "--json").json
    whole = cli("eval", "cv", "--data", data["train"], "--json").json["samples"]
    assert sum(fold["samples"] for fold in result["folds"]) == len(read(result["out_of_fold"])) == whole
    assert result["trivial"].keys() - {"loss"} == result["mean"].keys() - {"loss"}

    ours = predictions("cv", None, split="dev", probabilities=True)[0]["probabilities"]
    theirs = [fold["probabilities"] for fold in next(by_fold(None, split="dev", probabilities=True))]
    ours, *theirs = (it[0] if isinstance(it, list) else it for it in (ours, *theirs))
    assert ours == pytest.approx({name: (theirs[0][name] + theirs[1][name]) / 2 for name in ours}, abs=1e-6)


def test_a_users_dataset(cli, config):
    result = cli("cv", config(), "--folds", 2, "trainer.epochs=1", "--json").json
    assert [int(row["index"]) for row in read(result["out_of_fold"])] == list(range(40))
    cli("eval", "run").assert_refused("--trust-code")
    ensemble = trainkit.load("run", trust_code=True)
    right = [row["prediction"] == row["target"] for row in ensemble.predict_file(split="dev")]
    assert ensemble.evaluate()["metrics"]["accuracy"] == statistics.mean(right)


def test_an_unfinished_one_is_refused(cli):
    assert not cli("cv", write_table(), "trainer.max_time=0.000001s", "--json").json["finished"]
    cli("predict", "cv", "rows.csv").assert_refused("fold-1 has not finished", "--resume")
