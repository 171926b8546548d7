from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn import functional

import trainkit
from tests.support import assert_same_weights
from trainkit.engine.batches.batch import Batch
from trainkit.engine.scoring.objective import Objective
from trainkit.models.table.boosting import centered_targets, grow_trees
from trainkit.models.table.tabular_ensemble import TabularEnsemble
from trainkit.workflows.comparison.sweep_record import SweepRecord
from trainkit.workflows.sweep.schedule import _first_defaults


def model_for(numbers, targets, categories=None, sizes=(), **options):
    categories = torch.zeros(len(numbers), 0, dtype=torch.long) if categories is None else categories
    quantiles = numbers.quantile(torch.linspace(0, 1, 257), dim=0).T if numbers.numel() else torch.zeros(0, 257)
    sample = {"sample_inputs": torch.cat([numbers, categories], 1), "sample_targets": targets}
    options = {"members": 4, "width": 8, "trees": 16} | options
    return TabularEnsemble(quantiles, list(sizes), len(numbers), **sample, **options), (numbers, categories)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_trees_find_the_threshold_that_decides_the_class():
    numbers = torch.randint(100, (600, 3)).float()
    splits = grow_trees(numbers, centered_targets((numbers[:, 1] > 37).long()), 32)
    assert (splits.columns[0, 0], splits.thresholds[0, 0]) == (1, 37.5)
    assert 37.5 in splits.commonest(1, 3)


@pytest.mark.parametrize("num_classes", [3, 40])
def test_each_member_has_its_own_loss_and_probabilities_are_averaged(num_classes):
    targets = torch.arange(80) % num_classes
    model, inputs = model_for(torch.randn(80, 2), targets, num_classes=num_classes, column_dropout=0)
    nn.init.normal_(model.forest.leaves)
    each = (output := model(*inputs)).outputs.unbind(1)
    (term,) = Objective(model, nn.CrossEntropyLoss())(output, Batch(inputs, targets, 80)).values()
    wanted = sum(functional.cross_entropy(logits, targets) for logits in each) / len(each)
    assert len(each) == 6 and (term.total / term.count).item() == pytest.approx(wanted.item())
    torch.testing.assert_close(model.eval()(*inputs).exp(), torch.stack(each).softmax(2).mean(0))


@pytest.mark.parametrize("num_targets", [2, 20])
def test_the_forest_adds_up_the_leaves_that_a_row_reaches(num_targets):
    numbers, targets = torch.randn(50, 3), torch.randn(50, num_targets)
    model, inputs = model_for(numbers, targets, num_targets=num_targets)
    forest = model.forest
    nn.init.normal_(forest.leaves)
    answers = (numbers[7, forest.is_asked.argmax(0)] > forest.thresholds[:, 0]).view(16, 4)
    reached = [sum(2**level for level in range(4) if row[level]) for row in answers]
    wanted = sum(forest.leaves[:, tree, leaf] * forest.gains[tree, leaf] for tree, leaf in enumerate(reached))
    torch.testing.assert_close(forest(*inputs)[:, 7], wanted)
    assert model.eval()(*inputs).shape == (50, num_targets)


def test_scores_multiply_a_skewed_target_and_add_to_another():
    numbers, scores = torch.randn(2000, 1), torch.tensor([-1.0, 0, 1, 10, 11, 12]).view(-1, 1, 1)
    skewed, even = (
        model_for(numbers, targets)[0].target(scores).flatten().diff().tolist()
        for targets in ((0.5 * numbers[:, 0]).exp(), numbers[:, 0])
    )
    assert 1.5 < skewed[1] / skewed[0] < 2.5
    assert even[1] / even[0] == pytest.approx(1, abs=0.06)
    assert skewed[4] == pytest.approx(skewed[3], rel=1e-4)


def test_a_rare_category_learns_slowly_and_is_not_split_on():
    categories = torch.tensor([1] * 98 + [2] * 2 + [3] * 100)[:, None]
    model, inputs = model_for(torch.zeros(200, 0), (categories[:, 0] > 1).long(), categories, [4], num_classes=2)
    gains, scores = model.category_embedding.gains[:, 0], model.forest.category_scores
    assert gains[2] < gains[1] / 5 and scores[2] == 0 and scores[1] * scores[3] < 0
    assert model.eval()(*inputs).isfinite().all()


def table_config(**sections):
    rows = [f"{n % 17},{'abc'[n % 3]},{'yes' if n % 17 > 8 else 'no'}\n" for n in range(68)]
    Path("t.csv").write_text("size,plan,label\n" + "".join(rows))
    trainer = {"max_steps": 2, "out": "run"} | sections.pop("trainer", {})
    return {"data": {"type": "tabular", "train": "t.csv", "dev": 0.25}, "trainer": trainer} | sections


def trained_config(config, **options):
    return trainkit.load(trainkit.train(config, **options)["out"]).config


def test_it_is_the_default_with_its_own_recipe_and_keeps_no_rows():
    config = trained_config(table_config())
    assert (config["model"]["type"], config["trainer"]["monitor"]) == ("tabular_ensemble", "loss")
    assert config["scheduler"]["warmup"] == "30%" and [one["type"] for one in config["extensions"]] == ["ema"]
    facts = torch.load("run/best.pt", weights_only=True)["data"]["facts"]
    assert facts["sample_inputs"].numel() == facts["sample_targets"].numel() == 0


@pytest.mark.parametrize(
    ("sections", "model"),
    [
        ({"model": {"hidden": [4]}}, "tabular_mlp"),
        ({"model": {"dropout": 0.1}}, "tabular_mlp"),
        ({"trainer": {"freeze": "numbers"}}, "tabular_mlp"),
        ({"optimizer": {"groups": [{"params": "*.bias", "weight_decay": 0}]}}, "tabular_mlp"),
        ({"model": {"trees": 4, "dropout": 0.1}, "metrics": ["auroc"]}, "tabular_ensemble"),
        ({"trainer": {"freeze": "forest"}, "metrics": ["auroc"]}, "tabular_ensemble"),
    ],
)
def test_a_config_gets_the_model_that_it_was_written_for(sections, model):
    config = trained_config(table_config(**sections))
    assert (config["model"]["type"], config["trainer"]["monitor"]) == (model, None)
    assert config["scheduler"]["warmup"] == ("5%" if model == "tabular_mlp" else "30%")


def test_a_run_of_the_former_default_resumes_and_goes_on_from_a_config_that_names_no_model():
    constant = {"scheduler": "constant"}
    trainkit.train(table_config(model="tabular_mlp", trainer={"max_steps": 4, "out": "whole"}, **constant))
    trainkit.train(table_config(model="tabular_mlp", **constant))
    trainkit.train(table_config(trainer={"max_steps": 4}, **constant), resume=True)
    assert_same_weights("run/last.pt", "whole/last.pt")
    later = trained_config(table_config(trainer={"init_from": "run", "out": "later"}))
    assert later["model"]["type"] == "tabular_mlp"


@pytest.mark.parametrize(("keys", "overrides"), [(["optimizer.lr"], ["model.type=tabular_mlp"]), (["model"], [])])
def test_an_old_sweep_goes_on_with_the_former_default(keys, overrides):
    assert _first_defaults(SweepRecord(keys=keys, config={"data.type": "tabular"})) == overrides


def test_check_takes_a_start_at_the_base_rate_for_no_leak():
    config = table_config(model={"members": 1, "width": 8, "trees": 2})
    Path("t.csv").write_text("size,label\n" + "".join(f"{n},{n % 500 == 0}\n" for n in range(1000)))
    found = trainkit.check(config)
    assert found["model"]["first_loss"] < 0.2 * found["model"]["chance_loss"]
    assert "first_loss_low" not in [finding["code"] for finding in found["findings"]]
