"""ONNX from a user's own model and dataset."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import trainkit
from tests.support import ROOT

pytestmark = pytest.mark.usefixtures("quick_tracing")

CODE = ROOT / "tests" / "fixtures" / "exported.py"
EXPORT = ("export", "run", "--format", "onnx", "--output", "new/out")


def left():
    return sorted(path.name for path in Path().iterdir())


@pytest.fixture
def train(cli, config):
    def run(model, collate="padded", **options):
        data = {"type": "dataset", "train": f"{CODE}:Series", "collate": f"{CODE}:{collate}"}
        sections = {"model": {"type": f"{CODE}:{model}", **options}, "metrics": ..., "trainer": {"out": "run"}}
        loss = {"type": "cross_entropy", "output": "logits"} if model == "Recurrent" else "cross_entropy"
        assert cli("train", config(data=data, loss=loss, **sections)).status == 0

    return run


def test_recurrent_layers_take_any_batch_and_length(cli, train):
    train("Recurrent")
    cli(*EXPORT).assert_refused("--trust-code", str(CODE))
    result = cli(*EXPORT, "--trust-code")
    assert result.status == 0, result.err
    assert "of the output's size" in result.out

    described = json.loads(Path("new/out/model.onnx.json").read_text())
    assert described["inputs"] == [{"name": "steps", "type": "float32", "shape": ["batch", "length", 4]}]
    assert [end["name"] for end in described["outputs"]] == ["logits", "steps_output", "more_0", "more_1", "price"]
    steps = torch.randn(13, 57, 4, generator=torch.Generator().manual_seed(0))
    steps[2, 30:] = steps[7, 3:] = 0
    found = onnxruntime.InferenceSession("new/out/model.onnx").run(None, {"steps": steps.numpy()})
    wanted = trainkit.load("run", trust_code=True).model(steps)
    for array, tensor in zip(found, [wanted["logits"], wanted["steps"], *wanted["more"]], strict=False):
        np.testing.assert_allclose(array, tensor.detach(), rtol=0, atol=1e-5)

    operators = {node.op_type for node in onnx.load("new/out/model.onnx").graph.node}
    assert {"LSTM", "GRU", "RNN"} <= operators and "ScatterND" not in operators
    assert os.fsencode(CODE.name) not in Path("new/out/model.onnx").read_bytes()


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("branch", "depends on the values in a tensor"),
        ("loop", "one batch size or length only"),
        ("operator", "no operator for prims.zeta"),
        ("runtime", "Erf"),
    ],
)
def test_a_failure_names_the_layer_and_the_line(cli, train, fault, reason):
    train("Faulty", fault=fault)
    line = 1 + [text.rpartition("# ")[2] for text in CODE.read_text().splitlines()].index(fault)
    cli(*EXPORT, "--trust-code").assert_refused(f"model.body.1 (Step) at {CODE}:{line}: ", reason, status=1)
    assert left() == ["run", "run.yaml"]


def test_an_onnxscript_that_torch_cannot_use_is_named(cli, train, monkeypatch):
    def export(*_, **__):
        raise RuntimeError from ModuleNotFoundError(name="onnxscript._framework_apis.torch_9")

    train("Faulty", fault="drift")
    monkeypatch.setattr("torch.onnx.export", export)
    cli(*EXPORT, "--trust-code").assert_refused("is too old for torch", "--upgrade onnxscript", status=1)


def test_a_graph_that_differs_from_torch_does_not_replace_the_one_before(cli, train):
    train("Faulty", fault="drift")
    Path("old.onnx").write_text("old")
    result = cli("export", "run", "--format", "onnx", "--output", "old.onnx", "--overwrite", "--trust-code")
    result.assert_refused("the output 'output'", "differs from torch by 0.001", status=1)
    assert left() == ["old.onnx", "run", "run.yaml"] and Path("old.onnx").read_text() == "old"


def test_a_layer_that_draws_in_eval_mode_is_named(cli, train):
    train("Faulty", fault="noise")
    cli(*EXPORT, "--trust-code").assert_refused("model.body.1 (Step)", "another result each time", status=1)


def test_an_input_that_is_no_tensor_is_not_frozen_into_the_graph(cli, train):
    train("Faulty", collate="with_list", fault="none")
    cli(*EXPORT, "--trust-code").assert_refused("the input 'lengths_", "data.collate", status=1)
