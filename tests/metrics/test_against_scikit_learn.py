import pytest
import torch
import torchmetrics
from sklearn import metrics as oracle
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
