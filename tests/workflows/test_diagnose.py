import copy
import random
import time
from pathlib import Path

import pytest
import torch
import yaml

import trainkit
from tests.support import ROOT, rows
from trainkit.workflows.diagnose.advice import bounded_rates
from trainkit.workflows.diagnose.findings import findings
from trainkit.workflows.diagnose.survey import Readings
from trainkit.workflows.diagnose.trials import squeezed

CODE = """
import torch
from torch import nn

class Linear(torch.utils.data.TensorDataset):
    def __init__(self, scale: float = 1.0, nan_rows: int = 0):
        generator = torch.Generator().manual_seed(0)
        inputs = torch.randn(32, 6, generator=generator) * torch.tensor([1, 1, 5, 5, 0.2, 0.2])
        targets = scale * (inputs @ torch.randn(6, generator=generator) + torch.randn(32, generator=generator))
        inputs[:nan_rows] = torch.nan
        super().__init__(inputs, targets)

class Blocks(nn.Module):
    def __init__(self, count: int, zero: bool = False, unused: bool = False):
        super().__init__()
        self.blocks = nn.ModuleList(nn.Linear(6 // count, 1, bias=count == 1) for _ in range(count))
        for parameter in self.parameters():
            parameter.data = torch.linspace(-0.3, 0.4, parameter.numel()).view_as(parameter) * (not zero)
        self.unused = nn.Linear(1, 1) if unused else None

    def forward(self, inputs):
        return sum(block(part) for block, part in zip(self.blocks, inputs.chunk(len(self.blocks), 1)))[:, 0]

def linear(output, target):
    return output - target

def concave(output, target):
    return -(output - target).square()
"""
EXACT = {"direction": "gradient", "strict": True, "iterations": 1}


@pytest.fixture
def squares():
    """Least squares on one batch. Returns the residuals, and the columns of the design matrix by block."""

    def write(count, scale=1.0, zero=False):
        Path("my.py").write_text(CODE)
        data = {"type": "dataset", "train": {"type": "./my.py:Linear", "scale": scale}, "shuffle": False}
        model = {"type": "./my.py:Blocks", "count": count, "zero": zero}
        Path("run.yaml").write_text(yaml.safe_dump({"data": data, "model": model, "loss": "mse", "optimizer": "sgd"}))
        exec(CODE, names := {})
        inputs, targets = (tensor.double() for tensor in names["Linear"](scale).tensors)
        residuals = names["Blocks"](count, zero).double()(inputs).detach() - targets
        return residuals, [torch.cat([inputs, torch.ones(32, 1)], 1)] if count == 1 else inputs.chunk(count, 1)

    return write


def closed_form(residuals, columns, direction=torch.neg):
    """The best rate along the direction, and the drop of the mean squared error there."""
    gradient = 2 * columns.T @ residuals / 32
    step = direction(gradient)
    slope, curvature = float(gradient @ step), float(2 * (columns @ step).square().mean())
    return -slope / curvature, slope**2 / (2 * curvature)


@pytest.mark.parametrize(("scale", "zero"), [(1, False), (1e4, False), (1e-4, True), (1e4, True)])
def test_least_squares_matches_the_closed_form(cli, squares, scale, zero):
    residuals, (columns,) = squares(1, scale, zero)
    result = cli("diagnose", "run.yaml", "--direction", "gradient", "--strict", "--iterations", "1", "--json").json
    (layer,), (rate, drop) = result["layers"], closed_form(residuals, columns)
    found = [result["estimate"], *(layer[key] for key in ("estimate", "gauss_newton", "rate", "loss_drop"))]
    assert found == pytest.approx([rate, rate, rate, rate, drop], rel=1e-3)


@pytest.mark.parametrize("overrides", [[], ["trainer.micro_batch_size=5"]])
def test_each_block_of_a_quadratic_matches_and_strict_keeps_the_best_step(squares, overrides):
    residuals, blocks = squares(3)
    result = trainkit.diagnose("run.yaml", overrides, **EXACT)
    rates, drops = zip(*(closed_form(residuals, columns) for columns in blocks), strict=True)
    assert [layer["rate"] for layer in result["layers"]] == pytest.approx(rates, rel=1e-3)
    assert result["first_loss"] - result["losses"][0] == pytest.approx(max(drops), rel=1e-3)
    whole = torch.cat(blocks, 1)
    gradient = 2 * whole.T @ residuals / 32
    pairs = zip(gradient.chunk(3), (2 * whole.T @ whole @ gradient / 32).chunk(3), strict=True)
    expected = [float(own @ own / (own @ bent)) for own, bent in pairs]
    estimates = [layer["estimate"] for layer in result["layers"]]
    assert estimates == pytest.approx([rate if rate > 0 else None for rate in expected], rel=1e-3)


def test_by_default_each_step_is_kept_before_the_next_layer_is_measured(squares):
    residuals, blocks = squares(3)
    expected = []
    for columns in blocks:
        expected.append(closed_form(residuals, columns)[0])
        residuals = residuals - expected[-1] * columns @ (2 * columns.T @ residuals / 32)
    result = trainkit.diagnose("run.yaml", **EXACT | {"strict": False})
    assert [layer["rate"] for layer in result["layers"]] == pytest.approx(expected, rel=1e-3)
    assert result["losses"] == pytest.approx([float(residuals.square().mean())], rel=1e-4)


@pytest.mark.parametrize("optimizer", ["adam", "{type: adam, fused: true}", "adagrad"])
def test_the_optimizers_direction_is_its_step_at_rate_one(squares, optimizer):
    residuals, (columns,) = squares(1)
    overrides = [f"optimizer={optimizer}", "optimizer.lr=0.003", "scheduler={type: constant, warmup: 9 steps}"]
    (layer,) = trainkit.diagnose("run.yaml", overrides, iterations=1)["layers"]
    assert layer["rate"] == pytest.approx(closed_form(residuals, columns, lambda g: -g.sign())[0], rel=1e-3)
    assert layer["lr"] == 0.003


def test_a_users_direction_and_line_search(squares):
    residuals, (columns,) = squares(1)
    options = {"direction": lambda gradient, _: {name: -2 * g for name, g in gradient.items()}, "iterations": 1}
    (layer,) = trainkit.diagnose("run.yaml", line_search=lambda loss_at, loss, slope, start: 1e-4, **options)["layers"]
    assert (layer["rate"], layer["estimate"]) == (1e-4, pytest.approx(closed_form(residuals, columns)[0] / 2, rel=1e-3))


@pytest.mark.parametrize(("loss", "flag"), [("linear", "flat"), ("concave", "negative")])
def test_flat_or_negative_curvature_is_no_rate(squares, loss, flag):
    squares(1)
    result = trainkit.diagnose("run.yaml", [f"loss=./my.py:{loss}"], **EXACT)
    (layer,) = result["layers"]
    assert (result["estimate"], layer["estimate"], layer["gauss_newton"]) == (None, None, None)
    assert flag in layer["flags"] and flag in result["flags"]


def test_dead_fast_and_starved_layers_are_named(cli, squares):
    squares(3)

    def found(*overrides):
        result = cli("diagnose", "run.yaml", *overrides, "--strict", "--iterations", "1", "--json").json
        return {finding["code"]: finding["layers"] for finding in result["findings"]}

    assert found("model.unused=true", "optimizer.lr=0.3") == {"dead": ["unused"], "too_fast": ["blocks.1"]}
    assert found("optimizer.lr=0.01") == {"starved": ["blocks.2"]}
    table = cli("diagnose", "run.yaml", "model.unused=true").out
    assert "zero derivative" in table and "#" in table and "dead: unused" in table


@pytest.mark.parametrize(
    ("wanted", "drop", "starved"), [(3.0, 1, ["linear"]), (300.0, 1, ["norm", "linear"]), (300.0, 1e-4, ["linear"])]
)
def test_an_embedding_or_a_norm_is_starved_only_by_a_far_wider_margin(wanted, drop, starved):
    common = {"gradient_norm": 1, "spread": {"gradient_norm": [1, 1]}, "rate": 1, "lr": 4e-3}
    rates = {"output": 7e-3, "norm": wanted, "linear": wanted}
    drops = {"output": 1, "norm": drop, "linear": drop}
    layers = [common | {"name": name, "gauss_newton": rate, "loss_drop": drops[name]} for name, rate in rates.items()]
    assert [(found["code"], found["layers"]) for found in findings(layers, True, ["norm"])] == [("starved", starved)]


def test_layers_are_joined_by_depth_and_by_globs(squares):
    squares(3)
    for options, names in (({"depth": 1}, ["blocks"]), ({"layers": ["blocks.[01]"]}, ["blocks.[01]", "blocks.2"])):
        assert [layer["name"] for layer in trainkit.diagnose("run.yaml", **EXACT, **options)["layers"]] == names


def test_a_batch_that_is_not_finite_is_drawn_again_ten_times(cli, squares):
    squares(1)
    arguments = ["diagnose", "run.yaml", "data.batch_size=2", "--iterations", "1", "--json"]
    assert cli(*arguments, "data.train.nan_rows=18").json["layers"][0]["rate"] > 0
    cli(*arguments, "data.train.nan_rows=20").assert_refused("not finite on 10 batches", status=1)


def test_it_stops_at_the_target_loss_or_the_timeout_and_still_reports(squares, monkeypatch):
    squares(3)
    result = trainkit.diagnose("run.yaml", iterations=50, target_loss=3)
    assert result["stopped"] == "target_loss" and result["losses"][-1] <= 3 < result["first_loss"]
    searches = []
    monkeypatch.setattr(time, "monotonic", lambda: 100.0 * len(searches))
    result = trainkit.diagnose("run.yaml", iterations=50, line_search=lambda *given: searches.append(0) or given[-1])
    assert (result["stopped"], len(searches)) == ("timeout", 3) and result["layers"][0]["rate"]


def test_one_batch_keeps_its_dropout_and_statistics_and_the_random_state_is_left_alone(config):
    def search(loss_at, loss, slope, start):
        seen.append((loss_at(0.0), loss))
        return start

    seen, before = [], (torch.get_rng_state(), copy.copy(random.getstate()))
    options = {"iterations": 4, "iterations_per_sample": 2, "line_search": search}
    first = trainkit.diagnose(config(), **options)
    assert len(seen) == 12 and all(again == loss for again, loss in seen)
    assert seen[3][1] == first["losses"][0] and seen[6][1] != first["losses"][1]
    assert torch.equal(torch.get_rng_state(), before[0]) and random.getstate() == before[1]
    assert trainkit.diagnose("run.yaml", **options) == first and not Path("run").exists()


def test_bf16_gives_about_the_same_rates(squares):
    residuals, (columns,) = squares(1)
    (layer,) = trainkit.diagnose("run.yaml", ["trainer.precision=bf16"], **EXACT)["layers"]
    assert [layer["estimate"], layer["rate"]] == pytest.approx([closed_form(residuals, columns)[0]] * 2, rel=0.15)


def test_the_advice_beats_any_single_rate_on_a_badly_scaled_network(cli):
    config, short = ROOT / "benchmarks/badly_scaled.yaml", ["trainer.epochs=4", "optimizer=sgd"]
    assert "a rate for each layer won" in cli("diagnose", config, *short, "--output", "advised.yaml").out
    advised = cli("train", "advised.yaml", "--json").json
    assert advised["steps"] == 180
    for rate in (1e-4, 1e-3, 1e-2):
        single = cli("train", config, *short, f"optimizer.lr={rate}", "--json").json
        assert advised["best"]["metrics"]["loss"] < single["best"]["metrics"]["loss"] * 0.75
    cli("diagnose", config, "--output", "advised.yaml").assert_refused("exists")


@pytest.mark.parametrize(
    ("warmup", "length", "factors"),
    [
        (0, 4, [100, 75, 50, 25]),
        (2, 9, [98, 99, 100, 86, 72, 58, 44, 30, 16]),  # kept whole
        (40, 6, [60, 80, 100, 85, 70, 55]),  # cut to a third of the trial
    ],
)
def test_a_trial_keeps_the_warmup(warmup, length, factors):
    assert squeezed(lambda step: 100 - abs(step - warmup), 100, length) == factors


def test_advised_rates_are_capped_by_the_size_of_the_weights():
    layers = {"dense": (0.1, 0.1), "large": (50, 25), "embedding": (50, 1), "dead": (None, None)}
    readings = {name: Readings() for name in layers}
    for name, (rate, whole_move) in layers.items():
        readings[name].add("gauss_newton", rate)
        readings[name].add("whole_move", whole_move)
    assert bounded_rates(readings) == {"dense": 0.1, "large": 50, "embedding": 3, "dead": None}


def test_the_advised_config_keeps_optimizers_groups_and_overrides(cli, config):
    groups = [{"params": "*.bias", "weight_decay": 0}]
    config(optimizer=[{"type": "adamw", "params": "last"}, {"type": "adamw", "groups": groups}])
    advice = cli("diagnose", "run.yaml", "~data.dev", "model.width=5", "--output", "advised.yaml", "--json").json[
        "advice"
    ]
    assert cli("train", "advised.yaml").status == 0
    checkpoint = torch.load("run/last.pt")
    assert checkpoint["model"]["first.bias"].shape == (5,) and "dev/loss" not in rows("run")[-1]
    last, rest = (state["param_groups"] for state in checkpoint["resume"]["learner"]["optimizers"].values())
    assert [group["lr"] for group in last] == [advice["rates"]["last"]]
    assert sum(len(group["params"]) for group in rest if group["weight_decay"] == 0) == 2
    assert {group["lr"] for group in rest} == {advice["rates"]["first"], advice["rates"]["norm"]}


@pytest.mark.parametrize("name", ["vae", "two_heads", "segmentation", "stream"])
def test_examples_with_one_loss(name):
    result = trainkit.diagnose(ROOT / f"configs/examples/{name}.yaml", iterations=1)
    assert all(layer["rate"] > 0 for layer in result["layers"])
    assert ("no_gauss_newton" in [finding["code"] for finding in result["findings"]]) == (name == "stream")


def test_it_says_what_it_cannot_diagnose(cli, config):
    cli("diagnose", ROOT / "configs/examples/gan.yaml").assert_refused("trainer.updater", "one loss")
    cli("diagnose", config(optimizer="lbfgs")).assert_refused("--direction gradient")
