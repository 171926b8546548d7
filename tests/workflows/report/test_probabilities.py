"""The curves of probabilities, and importance."""

import numpy as np
import pytest
import torch
from sklearn.calibration import calibration_curve
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_auc_score

import trainkit
from tests.workflows.report.reading import train_task
from trainkit.inference.outcomes import Chances
from trainkit.workflows.report.probabilities import probability_charts, ranked_classes


@pytest.mark.parametrize("decimals", [0, 6])  # with and without ties
def test_curves_agree_with_scikit_learn(decimals):
    generator = torch.Generator().manual_seed(0)
    truth = torch.rand(900, generator=generator) < 0.2
    lead = (torch.randn(900, generator=generator) + 1.5 * truth - 1).round(decimals=decimals) + 0.01
    chances = Chances(["yes", "no"], torch.stack([lead, -lead], 1), torch.stack([truth, ~truth], 1), False, "yes")
    by_recall, roc, reliability = (it.traces[0] for it in probability_charts(chances, ranked_classes(chances), {}))

    precisions, recalls, thresholds = precision_recall_curve(truth, lead.double().sigmoid())
    for recall, precision, threshold in zip(by_recall["x"], by_recall["y"], by_recall["customdata"], strict=True):
        highest = np.flatnonzero(recalls >= max(recall - 1e-9, 1e-9))[-1]
        assert (precision, threshold) == pytest.approx((precisions[highest], thresholds[highest]), rel=1e-5)
    area = np.diff(roc["x"]) @ np.convolve(roc["y"], [0.5, 0.5], "valid")
    assert area == pytest.approx(roc_auc_score(truth, lead), abs=3e-3)
    seen, said = calibration_curve(truth, lead.sigmoid(), n_bins=15)
    assert reliability["x"] == pytest.approx(said, abs=1e-5) and reliability["y"] == pytest.approx(seen, abs=1e-5)


def test_a_table_has_curves_areas_and_importance(report):
    train_task("tabular", "optimizer.lr=1e-3")
    page, trained = report("run"), trainkit.load("run")
    assert {"precision-recall", "ROC", "reliability"} <= page.charts.keys()
    rows = list(trained.predict_file(split="dev", probabilities=True))
    for name, *_, precision, auroc, _ in page.table("classes"):
        truth = [row[trained.config["data"]["label"]] == name for row in rows]
        chances = [row["probabilities"][name] for row in rows]
        expected = average_precision_score(truth, chances), roc_auc_score(truth, chances)
        assert (float(precision), float(auroc)) == pytest.approx(expected, abs=1e-4)
    drops = trained.evaluate(importance=True)["importance"]
    assert {row[0]: float(row[1]) for row in page.table("importance")} == pytest.approx(drops, abs=1e-4)
