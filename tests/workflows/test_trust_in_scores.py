"""Intervals, importance and the trivial predictor."""

import math
import shutil
import statistics
from pathlib import Path

import pytest
import torch
from scipy import stats
from torch import nn
from torch.utils.data import TensorDataset

import trainkit
from tests.support import ROOT, summary
from tests.test_docs import blocks, commands
from tests.workflows.test_cv import read, write_table
from trainkit.engine.scoring.resampling import Resampling
from trainkit.inference.intervals import intervals


def loop_for(loss, metrics):
    return trainkit.Evaluator(nn.Identity(), loss=loss, metrics=metrics)._eval_loop


def test_a_selection_of_parts_scores_as_its_samples_do():
    generator = torch.Generator().manual_seed(0)
    data = TensorDataset(torch.randn(12, 3, generator=generator), torch.arange(12) % 3)
    loop = loop_for("cross_entropy", ["accuracy", "macro_f1", "auroc"])
    twice = Resampling(loop, data, 2, groups=[0] * 5 + [1] * 7)
    found = [twice.scores(torch.tensor(counts)) for counts in ([2, 1], [1, 2])]
    for rows in ([*range(12), *range(5)], [*range(12), *range(5, 12)]):
        assert pytest.approx(loop.score(TensorDataset(*data[rows]))["metrics"]) in found


def test_intervals_agree_with_scipy_and_widen_for_groups():
    errors = torch.randn(40, generator=torch.Generator().manual_seed(0)).repeat_interleave(5)
    data, loop = TensorDataset(errors, torch.zeros(200)), loop_for(None, ["mae"])
    low, high = intervals(loop, data, loop.score(data))["mae"]
    expected = stats.t.interval(0.95, 199, errors.abs().mean(), stats.sem(errors.abs()))
    assert (low, high) == pytest.approx(expected, abs=0.015)
    wide = intervals(loop, data, loop.score(data), [row // 5 for row in range(200)])["mae"]
    assert (wide[1] - wide[0]) / (high - low) == pytest.approx(math.sqrt(5), rel=0.2)


def test_all_right_is_no_certainty():
    data, loop = TensorDataset(torch.eye(20), torch.arange(20)), loop_for(None, ["accuracy"])
    found = intervals(loop, data, loop.score(data))
    assert found["loss"] is None
    assert found["accuracy"] == pytest.approx(stats.binomtest(20, 20).proportion_ci(method="wilson"), abs=1e-4)


def test_importance_finds_the_column_that_matters_among_rows_with_a_label(cli):
    cli("train", write_table(200, label=lambda row, x: "" if row % 9 == 0 else 5 * x), "trainer.epochs=8")
    for source in ([], ["--data", "rows.csv"]):
        result = cli("eval", "cv", *source, "--importance", "--json").json
        drops = result["importance"]
        assert result["importance_metric"] == "rmse" and drops.keys() == {"x", "shop", "day"}
        assert drops["x"] > 4 and abs(drops["shop"]) < 0.5 and abs(drops["day"]) < 0.5


@pytest.mark.parametrize("label", [lambda row, x: "ab"[x > 0.7], lambda row, x: 3 + x])
def test_a_run_ends_with_the_trivial_predictors_scores(cli, label):
    write_table(30, label, name="test")
    output = cli("train", write_table(60, label, dev="test.csv", test="test.csv")).out
    assert "trivial  dev  loss" in output and "trivial  test  loss" in output
    train, test = ([row["label"] for row in read(file)] for file in ("rows.csv", "test.csv"))
    scores = summary("cv")["trivial"]["test"]
    if "accuracy" in scores:
        loss = -statistics.mean(math.log(train.count(name) / 60) for name in test)
        assert (scores["accuracy"], scores["auroc"]) == (test.count("a") / 30, 0.5)
        assert scores["loss"] == pytest.approx(loss, abs=1e-3)
    else:
        mean = statistics.mean(map(float, train))
        assert scores["mae"] == pytest.approx(statistics.mean(abs(float(it) - mean) for it in test), rel=1e-5)


def test_the_trivial_predictor_does_not_borrow_the_models_threshold(cli):
    cli("train", write_table(200, lambda row, x: "ab"[x > 0.7], threshold={"recall": 1.0}), "optimizer.lr=0")
    assert summary("cv")["best"]["metrics"]["recall"] == 1 and summary("cv")["trivial"]["dev"]["recall"] == 0


def test_the_page(cli):
    Path(write_table()).rename("run.yaml")
    shutil.copy("rows.csv", "new.csv")
    lines = commands(blocks("docs/scores.md", "sh")[0])
    assert [cli(*command).status for command in lines] == [0] * 3
    result, page = cli(*lines[0], "--resume", "--json").json, (ROOT / "docs/scores.md").read_text()
    assert [key for key in [*result, *result["folds"][0], *result["lead"]] if f"`{key}`" not in page] == []
