import pytest
import torch
import torchmetrics
from scipy import stats
from sklearn import metrics as oracle
from sklearn.calibration import calibration_curve
from torch import nn
from torch.utils.data import TensorDataset

import trainkit


def score(metric, output, target):
    result = trainkit.Evaluator(nn.Identity(), metrics={"it": metric}, batch_size=7).run(TensorDataset(output, target))
    return result["metrics"]["it"]


@pytest.fixture(params=range(3))
def draw(request):
    """Rounded, so that scores tie."""
    generator = torch.Generator().manual_seed(request.param)
    return lambda *shape: torch.randn(*shape, generator=generator).round(decimals=1)


def test_classes(draw):
    output, target = draw(60, 5) + torch.tensor([0, 0, 0, 0, -99]), draw(60, 3).argmax(1)
    assert score("accuracy", output, target) == pytest.approx(oracle.accuracy_score(target, output.argmax(1)))
    assert score("macro_f1", output, target) == pytest.approx(
        oracle.f1_score(target, output.argmax(1), average="macro")
    )
    probabilities = output[:, :3].double().softmax(1)
    expected = oracle.roc_auc_score(target, probabilities, multi_class="ovr")
    assert score("auroc", output[:, :3], target) == pytest.approx(expected, abs=1e-3)


def test_one_score_for_two_classes(draw):
    logits, target = draw(60, 1), (draw(60) > 0).float()
    for output in (logits, logits.sigmoid()):
        assert score("accuracy", output, target) == pytest.approx(oracle.accuracy_score(target, logits > 0))
        assert score("auroc", output, target) == pytest.approx(oracle.roc_auc_score(target, logits))


def test_numbers(draw):
    output, target = draw(60, 1), draw(60)
    assert score("mae", output, target) == pytest.approx(oracle.mean_absolute_error(target, output))
    assert score("rmse", output, target) == pytest.approx(oracle.root_mean_squared_error(target, output))


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@pytest.mark.parametrize("num_true", [2, 3, 4])
def test_balanced_accuracy_and_mcc(draw, num_true):
    output, target = draw(60, 4), draw(60, num_true).argmax(1)
    expected = oracle.balanced_accuracy_score(target, output.argmax(1))
    assert score("balanced_accuracy", output, target) == pytest.approx(expected)
    assert score("mcc", output, target) == pytest.approx(oracle.matthews_corrcoef(target, output.argmax(1)))
    assert score("mcc", torch.zeros(60, 4), target) == oracle.matthews_corrcoef(target, [0] * 60) == 0


def test_average_precision(draw):
    logits, target = draw(60), (draw(60) > 0.5).long()
    for output in (logits, logits.sigmoid(), torch.stack([-logits, logits], 1)):
        expected = oracle.average_precision_score(target, logits)
        assert score("average_precision", output, target) == pytest.approx(expected)
        of_first = trainkit.create("metric", "average_precision", positive_index=0)
        assert score(of_first, output, target) == pytest.approx(oracle.average_precision_score(1 - target, -logits))
    output, target = draw(60, 3) + torch.linspace(0, 0.01, 180).reshape(60, 3) ** 2, draw(60, 3).argmax(1)
    expected = oracle.average_precision_score(target, output.double().softmax(1))
    assert score("average_precision", output, target) == pytest.approx(expected, abs=1e-3)
    assert score("average_precision", logits, torch.zeros(60)) is None


@pytest.mark.parametrize("num_classes", [2, 4])
def test_calibration_error(draw, num_classes):
    output, target = 2 * draw(200, num_classes), draw(200, num_classes).argmax(1)
    confidence, likeliest = output.double().softmax(1).max(1)
    right, stated = calibration_curve(likeliest == target, confidence, n_bins=15)
    counts = torch.histc(confidence, 15, 0, 1).numpy()
    expected = pytest.approx(abs(right - stated) @ counts[counts > 0] / 200, abs=1e-6)
    assert score("calibration_error", output, target) == expected
    if num_classes == 2:
        assert score("calibration_error", output[:, 1] - output[:, 0], target) == expected
        assert score("calibration_error", output.softmax(1)[:, 1], target) == expected


def test_correlations(draw):
    output, target = draw(60, 1), draw(60)
    assert score("pearson", output, target) == pytest.approx(stats.pearsonr(output[:, 0], target)[0], abs=1e-6)
    assert score("spearman", output, target) == pytest.approx(stats.spearmanr(output[:, 0], target)[0])
    for name in ("pearson", "spearman"):
        assert score(name, torch.full((60,), 0.1), target) is None
        assert score(name, output.index_fill(0, torch.tensor(3), torch.nan), target) is None


def test_an_ignored_target_is_left_out_and_an_unseen_label_is_a_miss():
    output, target = torch.eye(4), torch.tensor([0, 1, 2, -100])
    assert score("accuracy", output, target) == 1
    assert score(trainkit.create("metric", "accuracy", unseen_index=-100), output, target) == 0.75


def test_an_output_with_nan_has_no_score():
    assert score("accuracy", torch.full((4, 3), torch.nan), torch.zeros(4).long()) is None


def test_torchmetrics_objects_work_as_they_are(draw):
    output, target = draw(60, 3), draw(60, 3).argmax(1)
    f1 = torchmetrics.F1Score("multiclass", num_classes=3, average="macro")
    assert score(f1, output, target) == pytest.approx(oracle.f1_score(target, output.argmax(1), average="macro"))
    correlation = torch.corrcoef(output.T)[0, 1].item()
    assert score(torchmetrics.PearsonCorrCoef(), output[:, 0], output[:, 1]) == pytest.approx(correlation, abs=1e-5)


def test_a_torchmetrics_class_in_a_config_gets_facts(cli, config):
    theirs = {"type": "torchmetrics.classification:MulticlassAccuracy", "average": "micro"}
    scores = cli("train", config(metrics=[theirs, "accuracy"]), "--json").json["best"]["metrics"]
    assert scores["multiclass_accuracy"] == pytest.approx(scores["accuracy"])
