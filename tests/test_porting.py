"""Habits of training scripts that would otherwise give a wrong result without a word."""

from collections import namedtuple
from pathlib import Path

import pytest
import torch
from torch.nn.functional import cross_entropy

import trainkit
from tests.fixtures.toy import Blobs, Net
from tests.support import contents, toy_trainer, weights

CODE = """
from dataclasses import dataclass
from typing import Literal
import torch
from torch import nn
from torch.utils.data import TensorDataset, random_split

def whole():
    return TensorDataset(torch.arange(400.).view(100, 4) / 400, torch.arange(100) % 3)
def subsets(place: int):
    return random_split(whole(), [80, 20])[place]
def copies(place: int):
    return TensorDataset(*whole()[torch.randperm(100).split(80)[place]])
def generated(place: int):
    return TensorDataset(torch.randn(50, 4), torch.arange(50) % 3)

@dataclass
class Shape:
    width: int = 4
    activation: Literal["relu", "gelu"] = "relu"
def shaped(shape: Shape):
    return nn.Linear(4, 3)

def tied():
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 3))
    model[1].weight = model[0].weight
    return model

def texts():
    return [{"raw": [1.0, 2, 3, 4], "uid": n} for n in range(8)]
def collate(samples):
    return {"points": torch.tensor([s["raw"] for s in samples]), "labels": torch.zeros(len(samples)).long()}
class Net(nn.Linear):
    def __init__(self, vocab_size=None, num_classes=3):
        super().__init__(4, num_classes)
    def forward(self, points):
        return super().forward(points)

def share_right(output, target):
    return (output.argmax(1) == target).float().mean()
def halving(step):
    return 0.5 ** step
"""


@pytest.fixture(autouse=True)
def _code(_clean_slate):
    Path("my.py").write_text(CODE)


@pytest.mark.parametrize(("name", "leaks"), [("subsets", True), ("copies", True), ("generated", False)])
def test_a_dataset_that_splits_itself_anew_is_noticed(cli, config, name, leaks):
    splits = {split: {"type": f"./my.py:{name}", "place": place} for place, split in enumerate(["train", "dev"])}
    assert ("shares samples with data.train" in cli("train", config(data={"type": "dataset"} | splits)).err) == leaks


@pytest.mark.parametrize("second", [lambda output: output.square().mean(), lambda output: {"size": 1}])
def test_a_second_value_of_a_loss_that_is_no_count_is_refused(second):
    with pytest.raises(trainkit.InputError, match="To log more"):
        toy_trainer(loss=lambda output, target: (cross_entropy(output, target), second(output))).run()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"loss": lambda output, target: (cross_entropy(output, target), 0.75)}, "divided by the second"),
        ({"loss": lambda output, target: {"total": output.mean(), "part": output.mean()}}, "total too"),
        ({"loss": torch.nn.CrossEntropyLoss(reduction="sum")}, "grow with the size"),
        ({"updater": lambda step: step.backward()}, "never called step.apply"),
    ],
)
def test_what_is_allowed_but_seldom_meant_gets_one_note(capsys, options, words):
    toy_trainer(**options).run()
    assert capsys.readouterr().err.count(words) == 1


@pytest.mark.parametrize("batch_size", [1, 8])
def test_a_metric_that_gives_a_tensor_of_samples_is_refused(batch_size):
    class Hits:
        def update(self, output, target):
            return {"hits": output.argmax(1) == target}

        def compute(self, totals):
            return totals["hits"].float().mean()

    with pytest.raises(trainkit.InputError, match="put it in a list"):
        trainkit.Evaluator(Net(), metrics=Hits(), batch_size=batch_size).run(Blobs())


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        ({"model": {"type": "./my.py:shaped", "shape": {"widht": 3}}}, "did you mean width?"),
        ({"model": {"type": "./my.py:shaped", "shape": {"activation": "tanh"}}}, "activation: cannot be 'tanh'"),
        ({"optimizer": {"name": "sgd"}}, "write type: sgd"),
        ({"trainer": {"batch_size": 4}}, "did you mean data.batch_size?"),
        ({"metrics": ["./my.py:share_right"]}, "update(output, target)"),
        ({"loss": {"type": "cross_entropy", "weight": [1, 2]}}, "2 class weights for 3 classes"),
    ],
)
def test_mistakes_are_named(cli, config, sections, words):
    cli("train", config(**sections)).assert_refused(words)


def test_a_section_that_is_commented_out_keeps_its_base(cli, config):
    Path("child.yaml").write_text(f"base: {config()}\ntrainer:\n  # epochs: 9\noptimizer:\n")
    assert cli("train", "child.yaml", "--json").json["steps"] == 15


@pytest.mark.parametrize("change", ["scheduler", "loss", "optimizer", "metrics"])
def test_python_refuses_other_objects_on_resume(change):
    def run(changed):
        model = Net()
        optimizer = (torch.optim.RAdam if changed == "optimizer" else torch.optim.Adam)(model.parameters())
        scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 10 if changed == "scheduler" else 5)
        loss = torch.nn.CrossEntropyLoss(label_smoothing=0.5) if changed == "loss" else "cross_entropy"
        options = {"scheduler": scheduler, "loss": loss, "metrics": ["accuracy"] * (changed == "metrics")}
        toy_trainer(model, optimizer=optimizer, out="run", **options).run(resume=True)

    run(None)
    with pytest.raises(trainkit.InputError, match=f"{change}.*cannot change on resume"):
        run(change)


def test_eval_says_when_an_override_redraws_a_held_out_share(cli, config):
    cli("train", config(), "data.dev=0.2")
    assert "may hold training samples" in cli("eval", "run", "data.split_seed=5", "--trust-code").err


def test_overwrite_keeps_the_old_run_if_the_first_step_fails(cli, config):
    cli("train", config(), "trainer.best_name=model.pt")
    before = contents("run")
    assert cli("train", "run.yaml", "data.train.nan_at=0", "data.shuffle=false", "--overwrite").status == 1
    assert contents("run") == before
    assert cli("train", "run.yaml", "--overwrite").status == 0
    assert not Path("run/.replaced").exists() and not Path("run/model.pt").exists()


def test_the_target_may_be_made_by_collate(cli, config):
    data = {"type": "dataset", "train": "./my.py:texts", "dev": 0.25, "collate": "./my.py:collate", "target": "labels"}
    assert cli("train", config(data=data, model="./my.py:Net")).status == 0


def test_logits_are_found_in_a_named_tuple():
    model, output = Net(), namedtuple("Output", "hidden logits")
    model.register_forward_hook(lambda module, inputs, logits: output(None, logits))
    assert toy_trainer(model, dev=Blobs(), metrics="accuracy").run()["best"]


def test_a_tied_weight_answers_to_either_name(cli, config):
    cli("train", config(model="./my.py:tied"), "trainer.freeze=1.weight")
    cli("train", "run.yaml", "optimizer.groups=[{params: 1.weight, lr: 0}]", "trainer.out=still")
    assert torch.equal(weights("run/last.pt")["0.weight"], weights("still/last.pt")["0.weight"])


def test_a_torch_scheduler_takes_a_function_and_says_that_it_counts_steps(cli, config):
    result = cli(
        "train", config(scheduler={"type": "torch.optim.lr_scheduler:LambdaLR", "lr_lambda": "./my.py:halving"})
    )
    assert "once a step" in result.err and "lr 0.01 " in result.out
