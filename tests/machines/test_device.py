"""What a GPU does otherwise than a CPU, on a pretend one."""

from pathlib import Path

import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

import trainkit
from tests.fixtures.toy import Blobs, Net
from tests.machines.device import Device
from tests.machines.test_tasks import Waits
from tests.support import assert_same_weights, summary, toy_trainer
from trainkit.engine.scoring.routing import Route, Routed


@pytest.fixture
def cuda():
    with Device("cuda", count=2).installed() as device:
        yield device


def ones(*shape):
    return torch.ones(shape, device="cuda")


@pytest.mark.parametrize(
    "fault",
    [
        lambda: ones(2) + torch.ones(2),
        lambda: ones(2).numpy(),
        lambda: torch.ones(3)[ones(2).long()],
        lambda: torch.stack([ones(), torch.ones(())]),
        lambda: torch.zeros(()).add_(ones()),
        lambda: nn.LSTM(2, 2).to("cuda")(torch.ones(3, 1, 2)),
        lambda: nn.LSTM(2, 2).to("cuda").eval()(ones(3, 1, 2))[0].sum().backward(),
        lambda: nn.utils.rnn.pack_padded_sequence(ones(3, 1, 2), ones(1).long()),
        lambda: ones(2).__setitem__(ones(2).bool(), torch.ones(2)),
        lambda: torch.rand(2, device="cuda", generator=torch.Generator()),
        lambda: ones(2).pin_memory(),
        lambda: ones(2, 2).long() @ ones(2, 2).long(),
    ],
)
def test_the_pretend_gpu_refuses_what_a_real_one_does(cuda, fault):
    with pytest.raises((RuntimeError, TypeError), match=r"cuda|CPU|training mode"):
        fault()


@pytest.mark.parametrize(
    "waiting",
    [
        lambda: ones(2)[ones(2).bool()],
        lambda: ones(2).__setitem__(ones(2).bool(), ones(2)),
        lambda: ones(2).repeat_interleave(ones(2).long()),
        lambda: torch.where(ones(2)),
        lambda: ones(2)[torch.tensor([0])],
        lambda: ones(2)[: ones().long()],
        lambda: torch.ones(2).to("cuda"),
    ],
)
def test_the_pretend_gpu_counts_waits_that_no_name_gives_away(cuda, waiting):
    waiting()
    assert cuda.waits


def test_metrics_masks_and_micro_batches_add_no_wait_and_score_as_on_the_cpu(cuda):
    blobs, scores = Blobs(), {}
    rows = [(x, {"class": y, "known": y > 0}) for x, y in zip(blobs.points, blobs.targets, strict=True)]
    for device in ("cpu", "cuda"):
        torch.manual_seed(0)
        route, written = Route(target="class", mask="known"), []
        metrics = [Routed(trainkit.registry.lookup("metric", name)(), name, route) for name in ("accuracy", "auroc")]
        options = {"metrics": metrics, "train_metrics": True, "micro_batch_size": 3, "device": device}
        trainer = toy_trainer(nn.Linear(4, 3), rows, loss=Routed(nn.CrossEntropyLoss(), "loss", route), **options)
        trainer.log.write = lambda _, values, written=written: written.append(values)
        if device == "cuda":
            trainer.extend(waits := Waits(cuda))
        trainer.run()
        scores[device] = written[-1]
    assert [len(step) for step in waits.by_step[1:4]] == [1, 1, 1]
    assert scores["cuda"] == pytest.approx(scores["cpu"], rel=1e-5) and "train/auroc" in scores["cuda"]


def test_float64_samples_train_on_mps_and_float64_weights_are_refused_by_name():
    data = TensorDataset(torch.rand(8, 2), torch.rand(8, 1, dtype=torch.float64))
    with Device("mps").installed():
        assert toy_trainer(nn.Linear(2, 1), data, loss="mse").run()["steps"] == 1
        with pytest.raises(trainkit.InputError, match=r"trainer\.device: mps has no float64, which weight"):
            toy_trainer(nn.Linear(2, 1).double(), data, loss="mse")


def test_a_checkpoint_opens_without_the_gpu_and_keeps_its_ties():
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
    model[1].weight = model[0].weight
    with Device("cuda").installed():
        toy_trainer(model, out="run").run()
    stored = torch.load("run/last.pt", weights_only=True)["model"]
    assert stored["0.weight"].data_ptr() == stored["1.weight"].data_ptr()


class Noisy(nn.Linear):
    def forward(self, points):
        return super().forward(points + torch.randn_like(points))


def test_the_second_gpu_is_seeded_for_scoring_and_the_first_is_left_alone(cuda):
    evaluator = trainkit.Evaluator(Noisy(4, 3), loss="cross_entropy", device="cuda:1")
    first = evaluator.run(Blobs())
    torch.rand(1, device="cuda:1")
    before = torch.cuda.get_rng_state(0)
    assert evaluator.run(Blobs()) == first and torch.equal(before, torch.cuda.get_rng_state(0))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.lstm = nn.Linear(1, 3), nn.LSTM(3, 3, num_layers=2, dropout=0.5, batch_first=True)

    def forward(self, points):
        return self.lstm(self.first(points[..., None]))[0][:, -1]


def test_recurrent_dropout_does_not_depend_on_how_often_a_run_validates(cuda):
    torch.manual_seed(0)
    models = [Recurrent(), Recurrent()]
    models[1].load_state_dict(models[0].state_dict())
    for model, every in zip(models, ("1 step", "1 epoch"), strict=True):
        toy_trainer(model, dev=Blobs(8), validate_every=every).run()
    assert_same_weights(*models)


def test_a_frozen_lstm_passes_gradients_and_drops_nothing(cuda):
    first = (model := Recurrent()).first.weight.detach().clone()
    trainer = toy_trainer(model, freeze="lstm", max_steps=1)
    trainer.run()
    assert not torch.equal(first, model.first.weight.cpu())
    assert torch.equal(model(ones(2, 4)), model(ones(2, 4))) and not model.lstm.training


def test_a_class_out_of_range_gets_the_message_of_the_cpu(cuda):
    with pytest.raises(trainkit.InputError, match="target 2 is out of bounds: classes are numbered 0 to 1"):
        toy_trainer(nn.Linear(4, 2)).run()


def test_bce_trains_under_autocast(cuda):
    data = TensorDataset(torch.rand(8, 2), torch.rand(8, 1).round())
    assert toy_trainer(nn.Sequential(nn.Linear(2, 1), nn.Sigmoid()), data, loss="bce", precision="bf16").run()["steps"]


@pytest.mark.parametrize("tf32", [False, True])
def test_tf32_reaches_products_convolutions_and_recurrent_layers(tf32):
    backends, seen, model = torch.backends, set(), Net()
    parts = backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn
    before = [part.fp32_precision for part in parts]
    model.register_forward_hook(lambda *_: seen.update(part.fp32_precision == "tf32" for part in parts))
    toy_trainer(model, dev=Blobs(8), tf32=tf32).run()
    assert seen == {tf32} and [part.fp32_precision for part in parts] == before and backends.cudnn.allow_tf32


def test_deterministic_holds_during_the_run_and_names_a_layer_that_cannot_be(cuda, monkeypatch):
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":16:8")
    model = nn.Sequential(nn.Linear(4, 7), nn.AdaptiveAvgPool1d(3))
    assert toy_trainer(model, max_steps=1).run()["steps"] == 1
    with pytest.raises(trainkit.InputError, match=r"trainer\.deterministic: torch has no deterministic _adaptive_avg"):
        toy_trainer(model, deterministic=True).run()
    assert not torch.are_deterministic_algorithms_enabled()


def test_the_runs_of_a_sweep_train_on_the_gpu(cli, config):
    Path("pretend.py").write_text(
        "import multiprocessing\nfrom tests.machines.device import Device\n"
        "if multiprocessing.parent_process():\n    (kept := Device().installed()).__enter__()\n"
    )
    assert cli("sweep", config(imports=["./pretend.py"]), "--grid", "optimizer.lr=0.1", "trainer.epochs=1").status == 0
    assert summary("run/trial-1-seed-0")["hardware"]["device"] == "cuda"
