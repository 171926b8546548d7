"""Faults of a model, a loss or an optimizer, planted one at a time."""

import math

import pytest

pytestmark = pytest.mark.usefixtures("own_code")


@pytest.mark.parametrize(
    "overrides",
    [
        [],
        ["model.fault=zero_start"],
        ["optimizer={type: sgd, lr: 0.01}", "trainer.micro_batch_size=4"],
        ["optimizer={type: lbfgs, lr: 0.1, max_iter: 3}"],
        ["optimizer={type: adagrad, lr: 0.1}", "trainer.precision=bf16", "data.workers=1"],
        ["trainer.precision=fp16", "trainer.max_steps=2"],
        ["scheduler={type: cosine, warmup: 50%}", "loss={type: cross_entropy, label_smoothing: 0.5}"],
        ["trainer.freeze=first", "extensions=[ema, layer_stats, {type: keep_checkpoints, best: 1}]"],
    ],
    ids=" ".join,
)
def test_a_sound_set_up_has_no_finding(check, overrides):
    result = check(*overrides)
    model = result["model"]
    assert result["findings"] == [] and result["ok"]
    assert model["overfit"]["fits"] and model["independent"] and model["round_trip"]
    assert model["chance_loss"] == pytest.approx(math.log(3))


@pytest.mark.parametrize(
    ("overrides", "code", "level", "words"),
    [
        ("model.fault=unused", "no_gradient", "warning", "spare.weight, spare.bias"),
        ("model.fault=detached", "no_gradient", "warning", "first.weight, first.bias"),
        ("model.fault=dead", "zero_gradient", "warning", "1 layer: first"),
        ("model.fault=rounds", "nothing_learns", "error", "every gradient"),
        ("optimizer.lr=0", "nothing_learns", "error", "rate is 0"),
        ("model.fault=plain_list", "unregistered_parameters", "warning", "more"),
        ("optimizer.params=last", "not_optimized", "warning", "first.weight"),
        ("data.train.fault=large", "first_loss_high", "warning", "chance is 1.099"),
        ("data.train.fault=leak model.fault=peeks", "first_loss_low", "warning", "chance is 1.099"),
        ("model.fault=softmax", "wrong_output", "warning", "takes logits"),
        ("loss=nll", "wrong_output", "warning", "log-probabilities"),
        ("model.fault=blind", "cannot_overfit", "warning", "batch of 8"),
        ("model.fault=blind model.outputs=200", "cannot_overfit", "warning", "batch of 8"),
        ("optimizer.lr=1e-7", "rate_unsuitable", "warning", "Adam"),
        ("optimizer.lr=100", "diverges", "warning", "up to"),
        ("model.fault=mixes", "depends_on_neighbours", "warning", "other samples"),
        ("model.fault=always_drops", "random_in_eval", "warning", "two runs"),
        ("model.fault=unsaved", "checkpoint_differs", "error", "saved and loaded"),
        ("model.type=@Unsavable", "cannot_save", "error", "_extra_state"),
        ("model.outputs=2", "cannot_train", "error", "numbered 0 to 1"),
        ("data.dev.size=65", "cannot_score", "error", "scoring dev"),
        ("trainer.monitor=f1", "cannot_train", "error", "trainer.monitor"),
        ("~data.dev extensions+=early_stopping", "cannot_start", "error", "data.dev"),
    ],
)
def test_a_fault_is_found(check, overrides, code, level, words):
    assert words in check(*overrides.split()).only(code, level)


def test_chance_for_numbers_is_their_mean(check):
    result = check("data.train.fault=numbers", "~data.dev", "loss=mse", "~metrics", "model.outputs=1")
    assert result.only("first_loss_high") and result["model"]["chance_loss"] < 20


@pytest.mark.parametrize("masks", [True, False])
def test_padding_counts_as_a_neighbour(check, sample, masks):
    sample("text_classification")
    result = check("model={type: @MeanOfTokens}", f"model.masks={str(masks).lower()}")
    assert result["model"]["independent"] is masks and ("depends_on_neighbours" in result.codes) is not masks


def test_layers_are_listed_with_their_optimizers(check):
    model = check("trainer.freeze=first.bias", "optimizer.groups=[{params: last, lr: 0.1}]")["model"]
    assert (model["parameters"], model["trainable"]) == (259, 227)
    assert [(one["name"], one["parameters"], one["optimizers"]) for one in model["layers"]] == [
        ("first", 160, [{"name": "0", "type": "Adam", "lr": 0.02}]),
        ("last", 99, [{"name": "0", "type": "Adam", "lr": 0.1}]),
    ]


def test_the_cost_follows_the_length_of_the_run(check):
    cost = check("trainer.epochs=1000")["cost"]
    assert cost["steps"] == 12_000 and cost["seconds"] > cost["steps"] * cost["seconds_per_step"] > 0
    assert cost["memory_bytes"] > 1e7 and cost["checkpoint_bytes"] > 3 * 4 * 259
