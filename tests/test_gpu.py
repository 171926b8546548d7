import copy

import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

from tests.fixtures.toy import Blobs, Net
from tests.support import assert_same_run, assert_same_weights, toy_trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


@pytest.fixture(autouse=True)
def _on_the_gpu(monkeypatch):
    monkeypatch.delenv("TRAINKIT_DEVICE")


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_a_resume_on_cuda_is_exact(precision, workers):
    options = {"train": Blobs(augment=True), "dev": Blobs(seed=1), "metrics": ["accuracy", "auroc"]}
    options |= {
        "precision": precision,
        "workers": workers,
        "deterministic": True,
        "validate_every": "1 step",
        "print_every_step": 1,
    }
    whole = toy_trainer(max_steps=12, out="whole", **options)
    whole.run()
    assert whole.device.type == "cuda" and whole.model.last.weight.is_cuda
    toy_trainer(max_steps=7, out="run", **options).run()
    toy_trainer(Net(), max_steps=12, out="run", **options).run(resume=True)
    assert_same_run("run", "whole")


def test_a_run_moves_between_cuda_and_the_cpu(cli, config):
    best = cli("train", config(), "--json").json["best"]
    on_cpu = cli("eval", "run", "trainer.device=cpu", "--trust-code", "--json").json
    assert on_cpu["metrics"] == pytest.approx(best["metrics"], abs=1e-4)
    assert cli("train", "run.yaml", "trainer.device=cpu", "trainer.epochs=4", "--resume").status == 0
    assert cli("train", "run.yaml", "trainer.epochs=5", "--resume").status == 0


@pytest.mark.parametrize("options", [{"tf32": True}, {"compile": "cuda_graphs"}, {"activation_checkpointing": True}])
def test_options_for_speed_and_memory_change_only_rounding(options):
    data = TensorDataset(Blobs().points.cuda(), Blobs().targets.cuda())
    models = [nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))]
    models.append(copy.deepcopy(models[0]))
    for model, chosen in zip(models, ({}, options), strict=True):
        toy_trainer(model, data, torch.optim.SGD(model.parameters(), 0.1), **chosen).run()
    assert_same_weights(*models, 1e-2)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
@pytest.mark.parametrize("strategy", ["ddp", "fsdp"])
def test_two_gpus_give_the_result_of_one(cli, config, strategy):
    plain = [config(optimizer="sgd"), "data.train.augment=false", "model.dropout=0", "model.norm=false"]
    assert cli("train", *plain, "trainer.out=one").status == 0
    assert cli("train", *plain, "trainer.processes=2", f"trainer.strategy={strategy}").status == 0
    assert_same_weights("one/last.pt", "run/last.pt", 1e-5)
