import copy

import pytest
import torch
from torch.nn.functional import cross_entropy

import trainkit
from tests.fixtures.toy import Blobs, Net
from tests.support import TOY, assert_same_run, assert_same_weights, rows, toy_trainer


def stats(row):
    return {key: value for key, value in row.items() if key.startswith(("grad_norm/", "update_ratio/"))}


def logged(trainer, trigger=None, **options):
    trainer.extend(trainkit.create("extension", "layer_stats", **options), trigger)
    trainer.run()
    return {row["step"]: stats(row) for row in rows("run") if stats(row)}


def flat(tensors):
    return torch.cat([tensor.detach().flatten() for tensor in tensors])


@pytest.mark.parametrize("trigger", ["2 steps", "2 epochs", lambda trainer: trainer.step == 2])
def test_the_figures_are_those_of_a_plain_loop(trigger):
    model, data = Net(dropout=0, norm=False), Blobs()
    twin, settings = copy.deepcopy(model), {"lr": 0.1, "momentum": 0.9, "nesterov": True, "foreach": True}
    optimizer = torch.optim.SGD(twin.parameters(), **settings)
    for _ in range(2):
        optimizer.zero_grad()
        cross_entropy(twin(data.points), data.targets).backward()
        before, gradient = flat(twin.last.parameters()), flat(p.grad for p in twin.last.parameters())
        optimizer.step()
    optimizer = torch.optim.SGD(model.parameters(), **settings)
    found = logged(toy_trainer(model, data, optimizer, batch_size=40, epochs=3, out="run"), trigger)
    assert list(found) == [2] and len(found[2]) == 4
    assert found[2]["grad_norm/last"] == pytest.approx(gradient.norm().item(), rel=1e-4)
    ratio = (flat(twin.last.parameters()) - before).norm() / before.norm()
    assert found[2]["update_ratio/last"] == pytest.approx(ratio.item(), rel=1e-4)


def test_globs_join_layers_and_frozen_ones_are_left_out():
    found = logged(toy_trainer(max_steps=100, freeze="norm", out="run"), layers="*st")
    assert list(found) == [50, 100] and found[50].keys() == {"grad_norm/*st", "update_ratio/*st"}


def test_a_closure_gives_its_gradients():
    model = Net()
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=2)
    assert all(logged(toy_trainer(model, optimizer=optimizer, max_steps=1, out="run"), "1 step")[1].values())


def test_a_skipped_step_logs_nothing():
    trainer = toy_trainer(train=Blobs(nan_at=9), shuffle=False, on_nonfinite="skip", out="run")
    assert list(logged(trainer, "1 step")) == [1, 3, 4, 5]


@pytest.mark.parametrize("stop", [3, 4])
def test_it_changes_no_bit_and_resumes_to_the_same_rows(cli, config, monkeypatch, stop):
    run = config(extensions=[f"{TOY}:signal_at", {"type": "layer_stats", "trigger": "4 steps"}])
    assert cli("train", run, "trainer.out=whole").status == 0
    assert cli("train", run, "trainer.out=without", "~extensions").status == 0
    assert_same_weights("whole/last.pt", "without/last.pt")
    monkeypatch.setenv("TOY_SIGNAL", f"SIGTERM@{stop}")
    assert cli("train", run).status == 143
    assert cli("train", run, "--resume").status == 0
    assert_same_run("run", "whole")
    assert [row["step"] for row in rows("run") if stats(row)] == [4, 8, 12]
