"""The contract that every task that reads files keeps, with every model that fits it."""

import importlib
import json
import shutil
from pathlib import Path

import pytest
import yaml

import trainkit
from tests.pretrained import tiny
from tests.support import ROOT, TOY, assert_same_run, assert_same_weights
from trainkit.inference.trained import parts_of_trained
from trainkit.registry import components
from trainkit.signature import signature_of

SAMPLES = {name: importlib.import_module(f"tests.samples.{name}") for name in components("data") if name != "dataset"}
CASES = [
    pytest.param((task, model), id=f"{task}-{model['type']}-{index}")
    for task, module in SAMPLES.items()
    for index, model in enumerate([*module.MODELS, *[{"type": "pretrained"}] * (task in tiny.FOR_TASK)])
]
RECIPES = [path for path in sorted(ROOT.glob("configs/*.yaml")) if "TRAINKIT_DATA" in path.read_text()]
LEARNING = ["trainer.epochs=7", "optimizer.lr=1e-2", "trainer.monitor=loss", "--json"]
PRIOR = """
import torch

class OfClasses(torch.nn.Module):
    num_axes = 1

    def __init__(self, num_classes):
        super().__init__()
        self.bias = torch.nn.Parameter(torch.zeros(num_classes))

    def forward(self, *inputs, **named):
        return self.bias.expand(*[*inputs, *named.values()][0].shape[: self.num_axes], -1)

class OfTags(OfClasses):
    num_axes = 2

class OfTokens(OfTags):
    def __init__(self, vocab_size):
        super().__init__(vocab_size)
"""


def write_data(task):
    Path("data").mkdir()
    return SAMPLES[task].write(Path("data").absolute())


@pytest.fixture(params=CASES)
def experiment(request):
    task, model = request.param
    config = {"data": write_data(task) | {"batch_size": 8}, "model": model, "trainer": {"epochs": 2, "out": "run"}}
    if model["type"] == "pretrained":  # beside the data, so that it goes when that does
        config |= {"model": tiny.write(tiny.FOR_TASK[task], "data/model"), "optimizer": {"lr": 5e-3}}
    Path("run.yaml").write_text(yaml.safe_dump(config))
    return config


def test_every_model_is_covered():
    assert {case.values[0][1]["type"] for case in CASES} | {"mlp"} == set(components("model"))


@pytest.mark.parametrize("task", ["text_classification", "language_modeling"])
def test_a_spawned_worker_can_be_sent_the_data(cli, task, cache):
    config = {
        "data": write_data(task) | {"batch_size": 4},
        "model": SAMPLES[task].MODELS[0],
        "trainer": {"max_steps": 2},
    }
    Path("run.yaml").write_text(yaml.safe_dump(config))
    spawned = cli("train", "run.yaml", "trainer.out=spawned", "data.workers=1", "data.start_method=spawn")
    assert spawned.status == 0, spawned.err
    assert cli("train", "run.yaml", "trainer.out=alone").status == 0
    assert_same_weights("spawned/last.pt", "alone/last.pt")


def beats_the_prior(result):
    """The classes of the samples are equally common, and no single tag makes a span right."""
    scores = result["best"]["metrics"]
    if "token_error_rate" in scores:  # writing the commonest target for every source gives 0.5
        return scores["token_error_rate"] < 0.4
    if "perplexity" not in scores:
        return next(scores[name] for name in ("accuracy", "span_f1", "reward_accuracy") if name in scores) > 0.7
    parts = parts_of_trained(trainkit.load(result["out"], trust_code=True))
    targets = parts.batching.collate(list(parts.task.dataset("dev")))[-1]
    shares = targets[targets >= 0].unique(return_counts=True)[1] / (targets >= 0).sum()
    return scores["loss"] < -0.8 * (shares * shares.log()).sum()


@pytest.mark.parametrize("task", [task for task, module in SAMPLES.items() if module.MODELS and task != "text_to_text"])
def test_a_model_that_learns_only_its_last_bias_does_not_beat_the_prior(cli, task):
    Path("prior.py").write_text(PRIOR)
    model = f"./prior.py:{'OfTokens' if task == 'language_modeling' else 'OfTags' if 'label' in task else 'OfClasses'}"
    config = {"data": write_data(task), "model": model, "loss": "cross_entropy"}
    Path("run.yaml").write_text(yaml.safe_dump(config))
    assert not beats_the_prior(cli("train", "run.yaml", *LEARNING, "optimizer.lr=0.1").json)


def test_it_learns_scores_and_predicts_with_the_training_data_gone(cli, experiment):
    result = cli("train", "run.yaml", *LEARNING).json
    assert beats_the_prior(result)
    assert cli("eval", "run", "--json").json["metrics"] == result["best"]["metrics"]
    of_split = cli("predict", "run", "--split", "test").out

    Path("run/best.pt").rename("moved.pt")
    shutil.rmtree("run")
    Path("data").rename("other")
    test = Path("other", Path(experiment["data"]["test"]).relative_to(Path("data").absolute()))
    assert cli("eval", "moved.pt", "--data", test, "--json").json == result["test"]
    cli("eval", "moved.pt").assert_refused("--data")
    for batch_size in (1, 7):
        scores = cli("eval", "moved.pt", "--data", test, f"data.eval_batch_size={batch_size}", "--json").json["metrics"]
        assert scores == pytest.approx(result["test"]["metrics"], rel=1e-4)

    printed = [json.loads(line) for line in cli("predict", "moved.pt", test).out.splitlines()]
    predictions = [row.pop("prediction") for row in printed]
    assert predictions and predictions == [json.loads(line)["prediction"] for line in of_split.splitlines()]
    trained = trainkit.load("moved.pt")
    alone = [trained.predict([record])[0]["prediction"] for record in printed[:5]]
    assert alone == (pytest.approx(predictions[:5], rel=1e-4) if isinstance(alone[0], float) else predictions[:5])


def test_it_resumes_bit_for_bit_with_other_workers(cli, experiment, monkeypatch):
    signalling = f"extensions+={TOY}:signal_at"
    assert cli("train", "run.yaml", signalling, "trainer.out=whole").status == 0
    monkeypatch.setenv("TOY_SIGNAL", "SIGTERM@3")
    assert cli("train", "run.yaml", signalling).status == 143
    data, model = experiment["data"], experiment["model"]
    workers = int(model["type"] == "pretrained" or model == SAMPLES[data["type"]].MODELS[0])  # once for each encoder
    assert cli("train", "run", "--resume", "--trust-code", f"data.workers={workers}").status == 0
    assert_same_run("run", "whole")


def test_micro_batches_give_the_whole_batchs_update(cli, experiment):
    """Dropout and BatchNorm tie the result to how a batch is cut, so the model stays in eval mode."""
    Path("still.py").write_text("def still(step):\n    step.model.eval()\n    step.backward()\n    step.apply()\n")
    fixed = ["trainer.updater=./still.py:still", "optimizer={type: sgd, lr: 0.1}", "trainer.max_steps=2"]
    if "crop" in signature_of(components("data")[experiment["data"]["type"]]).options:
        fixed.append("data.crop=0")
    assert cli("train", "run.yaml", *fixed).status == 0
    assert cli("train", "run.yaml", *fixed, "trainer.micro_batch_size=3", "trainer.out=split").status == 0
    assert_same_weights("run/last.pt", "split/last.pt", 1e-5)


def test_diagnose_finds_a_rate_for_its_layers(experiment):
    layers = trainkit.diagnose("run.yaml", iterations=1, strict=True, depth=1)["layers"]
    assert sum(layer["rate"] is not None for layer in layers) > len(layers) / 2


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda path: path.stem)
def test_a_recipe_takes_a_few_steps_on_generated_data(cli, recipe):
    config = yaml.safe_load(recipe.read_text())
    if isinstance(model := config.get("model"), dict) and model.get("type") == "pretrained":
        model |= tiny.write(tiny.FOR_TASK[config["data"]["type"]])
    Path("run.yaml").write_text(yaml.safe_dump(config | {"data": write_data(config["data"]["type"])}))
    assert cli("train", "run.yaml", "trainer.max_steps=2", "--json").json["steps"] == 2
    problems = cli("train", recipe, "data.train=absent").err.splitlines()
    assert problems and all("there is no file" in line for line in problems)
