import json
import sys
from pathlib import Path

import pytest
import torch

import trainkit

CODE = """
import torch
from torch import nn

def points(size: int = 20, form: str = "classes"):
    x = torch.arange(size * 2.0).view(size, 2).sin()
    y = {"numbers": x[:, 0], "vectors": x, "rare": (x[:, 0] > 0.99).long()}.get(form, (x[:, 0] > 0).long())
    return [{"x": one, "y": target} for one, target in zip(x, y)] if form == "dicts" else list(zip(x, y))

class Net(nn.Linear):
    def __init__(self, width: int = 2, num_features: int = 7):
        super().__init__(num_features, width)

    def forward(self, x):
        return super().forward(x)
"""
CONFIG = """
data: {type: dataset, train: {type: ./my.py:points}, dev: 0.25}
model: ./my.py:Net
loss: cross_entropy
trainer: {out: run}
"""


@pytest.fixture(autouse=True)
def _files(_clean_slate):
    Path("my.py").write_text(CODE)
    Path("run.yaml").write_text(CONFIG)


def predicted(cli, *arguments):
    result = cli("predict", "run", *arguments, "--trust-code")
    assert result.status == 0, result.err
    return [json.loads(line) for line in result.out.splitlines()]


@pytest.mark.parametrize(
    ("overrides", "field", "read"),
    [
        ([], "inputs", lambda output: output.argmax(1)),
        (["data.train.form=dicts", "data.target=y"], "x", lambda output: output.argmax(1)),
        (["data.train.form=numbers", "loss=mse", "model.width=1"], "inputs", lambda output: output[:, 0]),
        (["data.train.form=vectors", "loss=mse"], "inputs", lambda output: output),
    ],
)
def test_predict_gives_what_the_model_does(cli, overrides, field, read):
    assert cli("train", "run.yaml", *overrides).status == 0
    trained, x = trainkit.load("run", trust_code=True), torch.arange(40.0).view(20, 2).sin()
    rows = predicted(cli, "--split", "dev")
    x = x[[row["index"] for row in rows]]
    Path("new.jsonl").write_text("".join(json.dumps({field: one}) + "\n" for one in x.tolist()))
    Path("new.csv").write_text(f"id,{field}\n" + "".join(f'7,"{one}"\n' for one in x.tolist()))
    from_python = trained.predict([{field: one} for one in x])
    assert len(rows) == 5 and "target" in rows[0]
    for found in (rows, predicted(cli, "new.jsonl"), predicted(cli, "new.csv"), from_python):
        torch.testing.assert_close(torch.tensor([row["prediction"] for row in found]), read(trained.model(x)))


def test_a_record_of_another_form_is_refused(cli):
    assert cli("train", "run.yaml").status == 0
    for line, words in {'{"x": [1, 2]}': "found no 'inputs'", '{"inputs": [1, 2, 3]}': "shape (3,)"}.items():
        Path("new.jsonl").write_text(line)
        cli("predict", "run", "new.jsonl", "--trust-code").assert_refused("new.jsonl:1", words)


def test_a_new_option_with_a_default_is_no_change_of_data(cli):
    best = cli("train", "run.yaml", "--json").json["best"]
    Path("my.py").write_text(CODE.replace("size: int = 20", "size: int = 20, verbose: bool = False"))
    del sys.modules["my"]
    assert cli("eval", "run", "--trust-code", "--json").json["metrics"] == best["metrics"]
    assert cli("train", "run.yaml", "--resume", "trainer.epochs=2").status == 0
    assert cli("train", "run", "--resume", "--trust-code", "trainer.epochs=3").status == 0
    assert cli("eval", "run/last.pt", "--trust-code").status == 0
    cli("train", "run.yaml", "--resume", "data.train.verbose=true").assert_refused("the data has changed")


def test_a_fact_that_replaces_a_default_is_noted(cli):
    assert "num_features=2 from the data, in place of its own default, num_features=7" in cli("train", "run.yaml").err
    assert "own default" not in cli("train", "run.yaml", "model.num_features=2", "--overwrite").err


@pytest.mark.parametrize(("form", "is_noted"), [("rare", True), ("classes", False)])
def test_accuracy_on_a_rare_class_is_noted(cli, form, is_noted):
    result = cli("train", "run.yaml", f"data.train.form={form}", "metrics=[accuracy]")
    assert result.status == 0 and ("accuracy says little; put auroc" in result.err) == is_noted
