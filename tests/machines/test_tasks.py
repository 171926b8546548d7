"""Every task, with every model, on a pretend GPU."""

import json
from pathlib import Path

import pytest
import torch
import yaml

import trainkit
from tests.machines.device import Device
from tests.pretrained import tiny
from tests.support import assert_same_weights
from tests.tasks.test_contract import CASES, write_data
from tests.workflows.serve.serving import served

FIRST_OF_TASK = list({case.values[0][0]: case for case in reversed(CASES)}.values())


def write_config(task, model):
    """With an average of the weights, and for a pretrained model with LoRA."""
    trainer = {"max_steps": 4, "validate_every": "100 steps", "print_every_step": 100, "out": "run"}
    trainer |= {"train_metrics": True, "deterministic": True, "clip_grad_norm": 1}
    config = {"data": write_data(task) | {"batch_size": 4, "eval_batch_size": 512}, "model": model, "trainer": trainer}
    if model["type"] == "pretrained":
        config["model"] = tiny.write(tiny.FOR_TASK[task], "data/model")
        config["model"]["lora"] = {"targets": "*"} if task == "image_classification" else True
    Path("run.yaml").write_text(yaml.safe_dump(config | {"extensions": ["ema"]}))


class Waits:
    """Those of each step, from one resume point to the next."""

    priority = -(10**7)

    def __init__(self, device):
        self.device, self.by_step = device, []

    def __call__(self, trainer):
        assert trainer.device.type == next(trainer.model.parameters()).device.type == self.device.kind
        self.by_step.append(self.device.waits[:])
        self.device.waits.clear()


@pytest.mark.parametrize("case", CASES)
def test_a_step_waits_once_and_the_run_predicts_anywhere(case):
    write_config(*case)
    with Device("cuda").installed() as device:
        quiet = ["trainer.checkpoint_every=100 steps"]
        result = trainkit.train("run.yaml", quiet, extensions=[waits := Waits(device)])
    assert len(waits.by_step[2]) == 1, "\n".join(waits.by_step[2])
    torch.load("run/last.pt", weights_only=True)
    on_cpu = trainkit.load("run").evaluate("test")["metrics"]
    assert on_cpu["loss"] == pytest.approx(result["test"]["metrics"]["loss"], rel=1e-3)


@pytest.mark.parametrize("case", FIRST_OF_TASK)
def test_every_command_works_on_mps(cli, case):
    """MPS has CUDA's rules for where a tensor may be, and no float64 besides."""
    write_config(*case)
    with Device("mps").installed():
        assert cli("train", "run.yaml", "trainer.max_steps=2", "scheduler=null", "trainer.out=whole").status == 0
        assert cli("train", "run.yaml", "trainer.max_steps=1", "scheduler=null").status == 0
        result = cli("train", "run.yaml", "trainer.max_steps=2", "scheduler=null", "--resume", "--json").json
        assert_same_weights("run/last.pt", "whole/last.pt")
        assert cli("eval", "run", "--split", "test", "--json").json["metrics"] == result["test"]["metrics"]
        record = json.loads(cli("predict", "run", "--split", "test").out.splitlines()[0])
        record = {key: value for key, value in record.items() if key not in ("prediction", "spans")}
        trained = trainkit.load("run")
        assert next(trained.model.parameters()).is_mps
        if case[0] != "image_classification":  # whose requests hold pixels, and not paths
            with served(trained) as client:
                assert client.post("/predict", json=record).status_code == 200
        assert cli("check", "run.yaml", "--json").json["cost"]["device"] == "mps"
        assert trainkit.diagnose("run.yaml", iterations=1, depth=1)["layers"]
        assert cli("report", "run", "--output", "run.html").status == 0
        assert cli("export", "run", "--format", "safetensors", "--output", "out").status == 0
