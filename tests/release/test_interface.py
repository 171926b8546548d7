"""All that the release promised is still there. Additions pass, and removals fail."""

import inspect
import json
import shutil
from pathlib import Path

import pytest
import torch

import trainkit
from tests.release import interface

PINNED = json.loads((interface.RUNS.parent / "interface_0.1.json").read_text())
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


@pytest.mark.parametrize("read", [interface.flags, interface.config_keys, interface.json_keys])
def test_nothing_is_gone(read, cli):
    assert sorted(set(PINNED[read.__name__]) - read(cli)) == []


def test_names_can_be_imported():
    for address in PINNED["names"]:
        interface.resolve(address)
    assert {name.removeprefix("trainkit:") for name in PINNED["names"] if "trainkit:" in name} <= set(trainkit.__all__)


def assert_takes_the_calls_of(pinned, function):
    now = interface.parameters(function)
    places = [it["name"] for it in pinned if it["kind"] in POSITIONAL]
    assert [it["name"] for it in now if it["kind"] in POSITIONAL][: len(places)] == places
    by_name = {it["name"]: it for it in now}
    for old in (it for it in pinned if not it["kind"].startswith("VAR")):
        assert by_name[old["name"]]["kind"] in (old["kind"], "POSITIONAL_OR_KEYWORD")
        assert "default" not in old or by_name[old["name"]].get("default") == old["default"]
    assert _required(now) <= _required(pinned)


def _required(parameters):
    return {it["name"] for it in parameters if "default" not in it and not it["kind"].startswith("VAR")}


@pytest.mark.parametrize("address", PINNED["signatures"])
def test_a_function_takes_the_calls_that_it_took(address):
    assert_takes_the_calls_of(PINNED["signatures"][address], interface.resolve(address))


def test_errors_keep_their_bases_and_fields():
    assert issubclass(trainkit.InputError, ValueError) and issubclass(trainkit.RunError, RuntimeError)
    error = trainkit.InputError("is too low", "optimizer.lr")
    assert (error.message, error.key, str(error)) == ("is too low", "optimizer.lr", "optimizer.lr: is too low")
    stop = trainkit.Interrupted(15, Path("run"))
    assert isinstance(stop, SystemExit) and (stop.signal, stop.out, stop.code) == (15, Path("run"), 143)


def test_a_loaded_run_keeps_its_members():
    trained = trainkit.load(interface.RUNS / "tabular_classes/run")
    assert not trained.model.training and trained.config["data"]["type"] == "tabular"
    inspect.signature(trained.evaluate).bind("dev", data=None, by_class=False)
    inspect.signature(trained.predict_file).bind(path="rows.csv", split=None, probabilities=False)
    [row] = trained.predict(records=[{"weight": 150, "colour": "red", "age": 1}], probabilities=True)
    assert row.keys() >= {"weight", "prediction", "probabilities"}


def test_a_trainer_keeps_its_keywords_and_members():
    data = [(torch.ones(2) * n, n % 2) for n in range(8)]
    model = torch.nn.Linear(2, 2)
    optimizer = trainkit.create("optimizer", "sgd", model.parameters(), lr=0.1)
    scheduler = trainkit.create("scheduler", "cosine", optimizer, warmup="1 steps", total_steps=2)
    batching = {"batch_size": 4, "workers": 0, "target": -1, "collate": None}
    options = batching | {
        "loss": "cross_entropy",
        "metrics": "accuracy",
        "device": "cpu",
        "precision": "fp32",
        "seed": 1,
    }
    more = {"eval_batch_size": 4, "shuffle": False, "drop_last": False, "sampler": None, "train_metrics": True}
    trainer = trainkit.Trainer(model, optimizer, data, dev=data, scheduler=scheduler, epochs=1, **options, **more)
    seen = []
    trainer.extend(lambda it: seen.append((it.step, it.epoch, it.epoch_ended, "train/loss" in it.observation)))
    trainer.run()
    assert seen == [(1, 1, False, True), (2, 1, True, True)]
    assert (trainer.model, list(trainer.optimizers), list(trainer.metrics)) == (model, [optimizer], ["accuracy"])
    assert (trainer.steps_per_epoch, trainer.total_steps, trainer.rank, trainer.out) == (2, 2, 0, None)
    assert (trainer.previous_minibatch_sample_count, trainer.total_number_of_samples_seen) == (4, 8)
    assert trainer.previous_minibatch_loss_average > 0 and 0 <= trainer.previous_minibatch_evaluation_average <= 1
    assert trainer.device == torch.device("cpu") and trainer.elapsed_time > 0
    assert all(map(callable, (trainer.loss, trainer.updater, trainer.stop_trigger)))
    assert trainkit.Evaluator(model, **options).run(data)["samples"] == 8


def test_diagnose_keeps_its_keywords():
    shutil.copytree(interface.RUNS / "tabular_classes", Path(), dirs_exist_ok=True)
    limits = {"iterations": 1, "iterations_per_sample": 1, "timeout": 600, "target_loss": 0.0}
    own = {
        "direction": lambda gradient, parameters: {name: -value for name, value in gradient.items()},
        "line_search": lambda loss_at, loss, slope, start: 0.01,
    }
    assert trainkit.diagnose("run.yaml", strict=True, depth=1, **limits, **own)["layers"]
    assert len(trainkit.diagnose("run.yaml", layers=["*"], **limits)["layers"]) == 1
