import shutil
import sys
from pathlib import Path

import pytest
import torch
import yaml

import trainkit

MARKING = "open('mark', 'w').close()\nclass Thing: ...\n"


@pytest.fixture
def run(cli):
    """A run of built-in components alone."""
    Path("train.csv").write_text("text,label\n" + "good film,yes\nbad film,no\n" * 10)
    Path("run.yaml").write_text("data: {type: text_classification, train: train.csv, dev: 0.2}\ntrainer: {out: run}")
    Path("marking.py").write_text(MARKING)
    assert cli("train", "run.yaml").status == 0
    assert cli("eval", "run").status == 0


def tamper(change):
    for path in Path("run").glob("*.pt"):
        checkpoint = torch.load(path, weights_only=True)
        change(checkpoint["config"])
        torch.save(checkpoint, path)
    Path("run/config.yaml").write_text(yaml.safe_dump(checkpoint["config"]))


@pytest.mark.usefixtures("run")
@pytest.mark.parametrize(
    "change",
    [
        lambda config: config.update(model={"type": "./marking.py:Thing"}),
        lambda config: config.update(model="./marking.py:Thing"),
        lambda config: config.update(model={"type": "marking:Thing"}),
        lambda config: config.update(imports=["./marking.py"]),
        lambda config: config.update(imports="marking"),
        lambda config: config["model"].update(dropout={"deep": [{"type": "./marking.py:Thing"}]}),
        lambda config: config["data"].update(collate="./marking.py:Thing"),
        lambda config: config.update(extensions=[{"type": "ema", "trigger": {"type": "./marking.py:Thing"}}]),
    ],
)
def test_stored_code_is_listed_and_leaves_no_mark(cli, change):
    tamper(change)
    for command in (["eval", "run/best.pt"], ["eval", "run"], ["train", "run", "--resume"]):
        cli(*command).assert_refused(str(Path("marking.py").absolute()), "--trust-code")
    with pytest.raises(trainkit.InputError, match="trust_code=True"):
        trainkit.load("run")
    assert not Path("mark").exists()
    cli("train", "run", "--resume", "--trust-code")
    assert Path("mark").exists()


@pytest.mark.usefixtures("run")
@pytest.mark.parametrize("section", ["model", "loss", "metrics"])
def test_a_bare_module_name_is_refused_too(cli, section):
    tamper(lambda config: config.update({section: "marking:Thing"}))
    cli("eval", "run").assert_refused("marking", "--trust-code")
    assert not Path("mark").exists()


@pytest.mark.usefixtures("run")
def test_a_stored_config_picks_no_base_and_no_place_to_write(cli):
    saved = Path("run/config.yaml")
    saved.write_text(saved.read_text().replace("trainer:", "trainer:\n  out: elsewhere"))
    assert cli("train", "run", "--resume", "trainer.epochs=2").status == 0
    assert not Path("elsewhere").exists()
    tamper(lambda config: config.update(base="run.yaml"))
    cli("train", "run", "--resume").assert_refused("base")


@pytest.mark.usefixtures("run")
def test_a_small_file_cannot_describe_a_huge_model(cli):
    tamper(lambda config: config.update(model={"type": "mlp", "num_features": 30_000, "hidden": [30_000]}))
    cli("eval", "run").assert_refused("far larger model")


def test_code_that_moved_is_found_through_code_dir(cli, config):
    Path("old/src").mkdir(parents=True)
    Path("old/src/my.py").write_text("import torch\ndef net():\n    return torch.nn.Linear(4, 3)\n")
    cli("train", config(model="./old/src/my.py:net"))
    shutil.move("old", "new")
    del sys.modules["my"]
    cli("eval", "run", "--trust-code").assert_refused("--code-dir")
    cli("eval", "run", "--code-dir", "new").assert_refused(str(Path("new/src/my.py").absolute()))
    assert cli("eval", "run", "--code-dir", "new", "--trust-code").status == 0
    assert cli("train", "run", "--resume", "trainer.epochs=4", "--code-dir", "new", "--trust-code").status == 0
