import random

import pytest
from sklearn.metrics import mean_pinball_loss

import trainkit
from tests.support import summary
from tests.workflows.test_cv import write_table

LEVELS = (0.1, 0.5, 0.9)


def write_noisy():
    """The noise is four times as large where x is above 0."""
    generator = random.Random(1)
    label = lambda row, x: 100 + 3 * x + generator.gauss(0, 4 if x > 0 else 1)  # noqa: E731
    return write_table(600, label, quantiles=[0.9, 0.1], features=["x"], batch_size=64)


def test_ranges_follow_the_noise_and_the_metrics_agree_with_the_predictions(cli):
    assert cli("cv", write_noisy(), "--folds", 2, "trainer.epochs=14").status == 0
    trained = trainkit.load("cv")
    rows, scores = list(trained.predict_file("rows.csv")), trained.evaluate(data="rows.csv")["metrics"]
    labels, by_level = [float(row["label"]) for row in rows], [[row[f"quantile_{it}"] for row in rows] for it in LEVELS]
    assert by_level[1] == [row["prediction"] for row in rows]
    losses = [mean_pinball_loss(labels, values, alpha=level) for level, values in zip(LEVELS, by_level, strict=True)]
    assert scores["pinball"] == pytest.approx(sum(losses) / 3, rel=1e-4)
    inside = [low <= label <= high for label, low, _, high in zip(labels, *by_level, strict=True)]
    assert scores["coverage"] == pytest.approx(sum(inside) / 600) == pytest.approx(0.8, abs=0.08)
    calm, noisy = (row["quantile_0.9"] - row["quantile_0.1"] for row in trained.predict([{"x": -1}, {"x": 1}]))
    assert noisy > 2 * calm > 0
    assert summary("cv/fold-1")["trivial"]["dev"]["pinball"] > scores["pinball"]


def test_what_would_give_no_quantiles_is_refused(cli):
    cli("train", write_table(quantiles=[0.1, 0.9])).assert_refused("data.quantiles", "numbers")
    cli("train", write_noisy(), "loss=mse").assert_refused("only the median")
    cli("train", "rows.yaml", "trainer.epochs=1")
    cli("eval", "cv", "data.quantiles=[0.2, 0.8]").assert_refused("was trained for")
