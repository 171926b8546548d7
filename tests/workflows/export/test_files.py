"""safetensors, and what all formats do with the output's path."""

import errno
import json
import os
import signal
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from tests.fixtures.exported import Tied
from tests.samples import tabular
from tests.support import ROOT, assert_same_weights, contents, toy_trainer
from trainkit.workflows.export import weights


@pytest.fixture
def export(cli, config):
    sections = dict.fromkeys(("model", "loss", "optimizer", "metrics"), ...)
    assert cli("train", config(data=tabular.write(Path.cwd()), trainer={"out": "run"}, **sections)).status == 0
    return lambda path, *more, format="safetensors": cli("export", "run", "--format", format, "--output", path, *more)


def test_the_weights_come_with_the_config_and_the_datas_state(export):
    result = export("new/out")
    assert result.status == 0 and "new/out/model.safetensors" in result.out and "using run/best.pt" in result.err
    assert_same_weights(load_file("new/out/model.safetensors"), "run/best.pt")
    beside, stored = json.loads(Path("new/out/model.safetensors.json").read_text()), torch.load("run/best.pt")
    assert beside["config"] == stored["config"]
    assert beside["data"]["state"]["labels"] == ["apple", "plum"]
    assert beside["data"]["state"]["columns"]["center"] == stored["data"]["state"]["columns"]["center"].tolist()
    assert {file.stat().st_mode for file in Path("new/out").iterdir()} == {Path("run.yaml").stat().st_mode}


def test_a_tied_weight_is_there_under_each_name(cli, config):
    assert cli("train", config(model=f"{ROOT}/tests/fixtures/exported.py:Tied")).status == 0
    command = ("export", "run", "--format", "safetensors", "--output", "tied.safetensors")
    cli(*command).assert_refused("--trust-code")
    assert cli(*command, "--trust-code").status == 0
    model = Tied()
    model.load_state_dict(load_file("tied.safetensors"))
    assert_same_weights(model, "run/best.pt")


def test_a_trainer_in_python_leaves_weights_but_no_model_to_trace(cli):
    toy_trainer(out="run").run()
    assert cli("export", "run", "--format", "safetensors", "--output", "out").status == 0
    assert_same_weights(load_file("out/model.safetensors"), "run/last.pt")
    cli("export", "run", "--format", "onnx", "--output", "graph").assert_refused("no config")


def test_nothing_is_overwritten_unasked(export):
    Path("out").mkdir()
    for name in ("out/notes.txt", "a.safetensors", "b.safetensors.json"):
        Path(name).write_text("mine")
    before = contents(".")
    for path in ("out", "a.safetensors", "b.safetensors"):
        export(path).assert_refused(path, "--overwrite")
    export("out/notes.txt", "--overwrite").assert_refused("is a file, not a folder")
    assert contents(".") == before

    result = export("out", "--overwrite")
    assert result.status == 0 and "notes.txt" in result.err and Path("out/notes.txt").read_text() == "mine"
    assert export("a.safetensors", "--overwrite").status == 0
    assert Path("a.safetensors").read_bytes() == Path("out/model.safetensors").read_bytes()


def test_mistakes_in_the_command(export):
    export("a.onnx").assert_refused("a.onnx", "ends in .safetensors")
    export("out", "model.dropout=0").assert_refused("model.dropout=0", "no effect")
    export("out", format="hf").assert_refused("tabular_ensemble", "pretrained", "onnx")
    assert not Path("out").exists()


def test_a_missing_extra_is_one_line(export, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    result = export("out", format="onnx")
    assert result.status == 2
    assert result.err == "error: --format onnx needs trainkit's `onnx` extra; add it with: pip install onnxruntime\n"


def full_disk(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize(("mishap", "status"), [(full_disk, 1), (lambda *_: signal.raise_signal(signal.SIGTERM), 143)])
def test_a_stop_after_the_first_file_leaves_nothing(export, monkeypatch, mishap, status):
    before = sorted(Path().iterdir())
    monkeypatch.setattr(weights, "write_description", mishap)
    assert export("new/out").status == status
    assert sorted(Path().iterdir()) == before
