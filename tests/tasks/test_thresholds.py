"""`data.threshold`, `data.calibrate` and `data.positive`."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from sklearn import metrics

import trainkit
from trainkit.heads.fitting import Goal, fitted_cut, fitted_line


@pytest.mark.parametrize("seed", range(5))
def test_a_cut_is_the_best_on_the_precision_recall_curve(seed):
    generator = np.random.default_rng(seed)
    true = generator.random(200) < 0.2
    scores = (generator.normal(size=200) + 2 * true).round(1)  # with ties
    precision, recall, _ = metrics.precision_recall_curve(true, scores)

    def picked(rule):
        cut, is_met = fitted_cut(torch.tensor(scores), torch.tensor(true), rule)
        assert is_met
        return scores > cut

    assert metrics.f1_score(true, picked("best_f1")) == pytest.approx(
        max(2 * precision * recall / (precision + recall + 1e-12))
    )
    assert metrics.precision_score(true, picked(Goal(precision=0.8))) >= 0.8
    assert metrics.recall_score(true, picked(Goal(precision=0.8))) == max(recall[precision >= 0.8])
    assert metrics.recall_score(true, picked(Goal(recall=0.9))) == min(recall[recall >= 0.9])


def test_a_precision_out_of_reach_is_not_called_met():
    assert fitted_cut(torch.tensor([3.0, 2, 1]), torch.tensor([False, True, False]), Goal(precision=0.9)) == (
        1.5,
        False,
    )


def test_calibration_undoes_a_known_distortion():
    generator = torch.Generator().manual_seed(0)
    log_odds = 2 * torch.randn(5000, 1, generator=generator)
    true = torch.bernoulli(log_odds.sigmoid(), generator=generator).double()
    loss = torch.nn.BCEWithLogitsLoss(reduction="sum")
    slope, intercept = fitted_line(4 * log_odds + 2, 1, lambda logits: loss(logits, true))
    assert (slope.item(), intercept.item()) == pytest.approx((0.25, -0.5), rel=0.15)


def write_run(**data):
    generator = np.random.default_rng(0)
    for split in ("train", "dev", "test"):
        rare = generator.random(300) < 0.2
        rows = zip(generator.normal(size=300) + 2 * rare, np.where(rare, "fraud", "ok"), strict=True)
        Path(f"{split}.csv").write_text("x,label\n" + "".join(f"{x:.4f},{label}\n" for x, label in rows))
        data[split] = f"{split}.csv"
    model = {"type": "tabular_mlp", "hidden": [32], "dropout": 0}
    config = {"data": {"type": "tabular", **data}, "model": model, "trainer": {"epochs": 4, "out": "run"}}
    Path("run.yaml").write_text(yaml.safe_dump(config | {"optimizer": {"lr": 0.01}}))


def test_a_threshold_is_met_on_dev_and_holds_without_it(cli):
    write_run(threshold={"precision": 0.85})
    result = cli("train", "run.yaml", "extensions+={type: ema, decay: 0.5}", "--json").json
    assert result["best"]["metrics"]["precision"] >= 0.85
    Path("dev.csv").unlink()
    scores = cli("eval", "run", "--split", "test", "--json", "--by-class").json
    assert scores["metrics"] == result["test"]["metrics"]
    assert scores["classes"]["fraud"]["recall"] == scores["metrics"]["recall"]
    assert f"fraud      {scores['thresholds']['fraud']:.4f}" in cli("eval", "run", "--split", "test").out
    rows = [json.loads(line) for line in cli("predict", "run", "test.csv", "--probabilities").out.splitlines()]
    picked = [row["prediction"] == "fraud" for row in rows]
    assert picked == [row["probabilities"]["fraud"] > scores["thresholds"]["fraud"] for row in rows]
    assert metrics.precision_score([row["label"] == "fraud" for row in rows], picked) == scores["metrics"]["precision"]


def test_they_change_no_weight_and_can_be_asked_for_after_training(cli):
    write_run()
    asked = ["data.threshold={recall: 0.95}", "data.calibrate=true", "data.positive=ok"]
    cli("train", "run.yaml", "loss.class_weight={fraud: 20}")
    cli("train", "run.yaml", "loss.class_weight={fraud: 20}", *asked, "trainer.out=fitted")
    plain, fitted = (torch.load(f"{run}/last.pt")["model"] for run in ("run", "fitted"))
    torch.testing.assert_close(plain, fitted, rtol=0, atol=0)

    shown = ["metrics=[recall, calibration_error]"]
    before, after = (trainkit.load("run/last.pt", given).evaluate()["metrics"] for given in (shown, shown + asked))
    assert after == trainkit.load("fitted/last.pt", shown).evaluate()["metrics"]
    assert 0.95 <= after["recall"] < 0.96 and after["calibration_error"] < before["calibration_error"] / 2


@pytest.mark.parametrize("names", [("0", "1"), ("false", "true"), ("no", "yes")])
def test_the_positive_class_is_named_as_yaml_has_it(cli, names):
    write_run(label_map=dict(zip(("fraud", "ok"), names, strict=True)), threshold=0.3)
    assert (result := cli("train", "run.yaml", f"data.positive={names[1]}", "trainer.max_steps=1")).status == 0, (
        result.err
    )
    assert trainkit.load("run").evaluate()["thresholds"] == {names[1]: 0.3}
