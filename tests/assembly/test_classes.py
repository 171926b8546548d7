"""Monitors, class weights and other things that follow from the labels."""

from pathlib import Path

import pytest
import torch
import yaml
from sklearn.utils.class_weight import compute_class_weight

from tests.support import summary
from trainkit.assembly.assemble import build_trainer
from trainkit.assembly.checking.experiment import check_config
from trainkit.config.load import load_config

RARE = ["no"] * 95 + ["yes"] * 5


def write(labels, dev=0.2, task="tabular"):
    for name, column in (("train.csv", labels), ("dev.csv", dev if isinstance(dev, list) else [])):
        Path(name).write_text("text,label\n" + "".join(f"{n % 7},{label}\n" for n, label in enumerate(column)))
    data = {"type": task, "train": "train.csv", "dev": "dev.csv" if isinstance(dev, list) else dev}
    model = {"model": "tabular_mlp"} if task == "tabular" else {}  # the default one is monitored by its loss
    Path("run.yaml").write_text(yaml.safe_dump({"data": data, "trainer": {"out": "run"}} | model))


def built(*overrides):
    return build_trainer(check_config(load_config(Path("run.yaml"), overrides), False), None)


@pytest.mark.parametrize(
    ("task", "labels", "overrides", "monitor"),
    [
        ("tabular", RARE, [], "auroc"),
        ("tabular", [*RARE, *["maybe"] * 5], [], "macro_f1"),
        ("text_classification", RARE, [], "macro_f1"),
        ("tabular", RARE, ["metrics=[accuracy, auroc]"], None),
        ("tabular", RARE, ["trainer.monitor=loss"], "loss"),
        ("tabular", ["no", "no", "no", "yes"] * 25, [], None),
    ],
)
def test_rare_classes_change_the_default_monitor(task, labels, overrides, monitor):
    write(labels, task=task)
    assert built(*overrides).provenance.config["trainer"]["monitor"] == monitor


@pytest.mark.parametrize(("share", "monitor"), [(0.85, "auroc"), (2, "accuracy")])
def test_a_resumed_run_keeps_its_monitor(cli, monkeypatch, share, monitor):
    write(RARE)
    with monkeypatch.context() as patch:
        patch.setattr("trainkit.assembly.classes._IMBALANCED", share)
        assert cli("train", "run.yaml").status == 0
    assert cli("train", "run.yaml", "--resume", "trainer.epochs=2").status == 0
    assert summary("run")["monitor"]["key"] == monitor


@pytest.mark.parametrize("task", ["tabular", "text_classification"])
def test_dev_without_a_known_label_is_refused(cli, task):
    write(RARE, ["NO!", "YES!"], task)
    cli("train", "run.yaml").assert_refused("data.dev", "train has none of its labels")


def test_a_monitor_without_a_value_is_explained(cli):
    write(RARE, ["no"] * 4)
    result = cli("train", "run.yaml", "metrics=[auroc]")
    assert "auroc, has no value" in result.err and "dev has only one class" in result.err
    assert "no best step" in result.out and summary("run")["best"] is None


def test_class_weights_go_by_name_or_balance(cli):
    write(RARE, ["no", "yes"])
    assert built("loss.class_weight={yes: 4}").loss.weight.tolist() == [1, 4]
    wanted = compute_class_weight("balanced", classes=torch.arange(2).numpy(), y=[int(y == "yes") for y in RARE])
    assert built("loss.class_weight=balanced").loss.weight.tolist() == pytest.approx(wanted)
    cli("train", "run.yaml", "loss.class_weight={yess: 4}").assert_refused("loss.class_weight", "did you mean yes?")
    best = cli("train", "run.yaml", "loss.class_weight=balanced", "--json").json["best"]
    Path("train.csv").unlink()
    assert cli("eval", "run", "--data", "dev.csv", "--json").json["metrics"] == best["metrics"]


def test_ratings_that_are_scored_as_numbers_name_the_option(cli):
    write([1, 2, 3, 4, 5] * 20)
    cli("train", "run.yaml", "metrics=[rmse]").assert_refused("data.label_type: numbers")


def test_a_label_that_is_named_like_a_credential_is_saved(cli):
    write(["password", "login", "other"] * 10)
    renamed = "data.label_map={password: account, login: account}"
    best = cli("train", "run.yaml", renamed, "--json").json["best"]
    assert cli("eval", "run", "--json").json["metrics"] == best["metrics"]
    old = torch.load("run/last.pt", weights_only=True)
    del old["config"]["data"]["label_map"]["password"]
    torch.save(old, "run/last.pt")
    assert cli("train", "run.yaml", renamed, "--resume", "trainer.epochs=2").status == 0
