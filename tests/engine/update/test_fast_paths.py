"""Each shortcut in a step gives what its plain form gives."""

import copy
import random

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import Subset, TensorDataset

from tests.fixtures.toy import Blobs, Net
from tests.support import assert_same_weights, toy_trainer
from trainkit import InputError
from trainkit.engine.batches.batch import Stacked, collate
from trainkit.engine.batches.datasets import is_tensors
from trainkit.engine.devices import hardware, internals
from trainkit.engine.devices.internals import fused_step
from trainkit.engine.scoring.torch_losses import adapt
from trainkit.engine.update.gradients import quick_norm
from trainkit.engine.update.optimizers import fuse


class Named(TensorDataset):
    classes = ("a", "b", "c")


class Doubled(TensorDataset):
    def __getitem__(self, index):
        points, target = super().__getitem__(index)
        return points * 2, target


class OneByOne:
    def __init__(self, dataset):
        self.samples = [dataset[index] for index in range(len(dataset))]

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        return self.samples[index]


@pytest.mark.parametrize("options", [{}, {"micro_batch_size": 3}, {"collate": lambda rows: collate(rows[::-1])}])
@pytest.mark.parametrize("kind", ["tensors", "subclass", "subset", "overridden"])
def test_gathering_from_tensors_trains_as_reading_each_sample_does(kind, options):
    tensors = Blobs().points, Blobs().targets
    dataset = {
        "tensors": TensorDataset(*tensors),
        "subclass": Named(*tensors),
        "subset": Subset(Subset(TensorDataset(*tensors), torch.arange(39, 0, -1)), [-1, *range(23)]),
        "overridden": Doubled(*tensors),
    }[kind]
    assert is_tensors(dataset) == (kind != "overridden")
    models = []
    for train in (dataset, OneByOne(dataset)):
        (trainer := toy_trainer(train=train, epochs=2, **options)).run()
        models.append(trainer.model)
    assert_same_weights(*models)


def test_stacked_samples_are_the_rows_of_their_batch():
    stacked = Stacked(({"x": torch.arange(10.0).view(5, 2)}, torch.arange(5)), 5)
    torch.testing.assert_close(collate(stacked[1:4]), collate(list(stacked)[1:4]))


@pytest.mark.parametrize("kind", [torch.optim.Adam, torch.optim.AdamW])
def test_the_fused_step_has_the_bits_of_torchs_and_is_close_to_the_plain_one(kind):
    torch.manual_seed(0)
    first = nn.ModuleDict({"conv": nn.Conv2d(3, 4, 3), "sometimes": nn.Linear(4, 4)})
    models = [copy.deepcopy(first).to(memory_format=torch.channels_last) for _ in range(3)]
    images = torch.randn(6, 2, 3, 3, 3)
    for model, fused in zip(models, (None, True, False), strict=True):
        groups = [{"params": model.conv.parameters(), "lr": 0.02}, {"params": model.sometimes.parameters()}]
        optimizer = kind(groups, weight_decay=0.1, betas=(0.8, 0.9), maximize=True, fused=fused)
        assert fuse(optimizer) == (fused is not False)
        for step, batch in enumerate(images):
            optimizer.zero_grad()
            hidden = model.conv(batch).flatten(1)
            (hidden if step in (0, 3) else model.sometimes(hidden)).square().sum().backward()
            fused_step(optimizer) if fused is None else optimizer.step()
    assert_same_weights(models[0], models[1])
    assert_same_weights(models[0], models[2], 1e-6)


def test_an_optimizer_is_not_fused_where_that_is_unsafe_or_unwanted():
    strided = nn.Parameter(torch.zeros(4, 6)[:, ::2])
    assert not fuse(torch.optim.Adam([strided])) and not fuse(torch.optim.Adam(Net().double().parameters()))
    assert not fuse(torch.optim.Adam(Net().parameters(), foreach=False))


def test_hooks_and_wrappers_of_a_fused_optimizer_still_run():
    calls = []
    for watch in (
        lambda optimizer: optimizer.register_step_post_hook(lambda *_: calls.append(1)),
        lambda optimizer: setattr(optimizer, "step", lambda step=optimizer.step: (calls.append(1), step())),
    ):
        trainer = toy_trainer()
        watch(trainer.optimizers[0])
        trainer.run()
    assert len(calls) == 10


@pytest.mark.parametrize("size", [9, 600])
@pytest.mark.parametrize("weight", [None, torch.tensor([0.5, 1.0, 3.0])])
def test_the_sum_and_count_of_cross_entropy_give_torchs_mean(size, weight):
    torch.manual_seed(0)
    scores, classes = torch.randn(size, 3), torch.arange(size) % 3
    options = {"weight": weight, "ignore_index": 1, "label_smoothing": 0.1}
    total, count = adapt(nn.CrossEntropyLoss(**options))(scores, classes)
    torch.testing.assert_close(total / count, functional.cross_entropy(scores, classes, **options))


def test_the_gradient_norm_is_torchs():
    model = Net()
    model(torch.randn(5, 4)).square().sum().backward()
    expected = nn.utils.get_total_norm([parameter.grad for parameter in model.parameters()])
    assert quick_norm(list(model.parameters())) == pytest.approx(float(expected), rel=1e-6)


class Noisy(Net):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(self.first, nn.BatchNorm1d(8), nn.Dropout(0.3))
        self.first[1].register_forward_hook(lambda module, inputs, output: output * (1 + random.random()))


def test_activation_checkpointing_changes_no_bit_and_runs_its_blocks_twice():
    models, calls = [], []
    for options in ({}, {"activation_checkpointing": True, "blocks": "first"}):
        torch.manual_seed(0)
        models.append(model := Noisy())
        model.first[0].register_forward_hook(lambda *_, own=model: calls.append(own))
        toy_trainer(model, **options).run()
    assert_same_weights(*models)
    assert [calls.count(model) for model in models] == [5, 10]


@pytest.mark.parametrize(("blocks", "words"), [(None, "name its blocks"), ("frist", "there are first, norm")])
def test_activation_checkpointing_without_blocks_is_refused(blocks, words):
    with pytest.raises(InputError, match=words):
        toy_trainer(activation_checkpointing=True, blocks=blocks)


@pytest.mark.parametrize(("quota", "expected"), [("150000 100000", 2), ("max 100000", 8), ("9900000 100000", 8)])
def test_threads_stay_within_a_containers_quota(tmp_path, monkeypatch, quota, expected):
    (tmp_path / "cpu.max").write_text(quota)
    monkeypatch.setattr(hardware, "_CPU_QUOTA", tmp_path / "cpu.max")
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
    assert hardware.available_threads() == expected


@pytest.mark.parametrize("options", [{}, {"clip_grad_norm": 0.01, "micro_batch_size": 3}])
def test_an_untested_torch_gets_public_calls_and_the_same_bits(monkeypatch, options):
    models = []
    for is_tested in (True, False):
        monkeypatch.setattr(internals, "IS_TESTED", is_tested)
        if not is_tested:
            monkeypatch.setattr(internals, "_adam_update", None)
            monkeypatch.setattr(internals, "_constant", None)
        torch.manual_seed(0)
        models.append(model := Noisy())
        toy_trainer(model, optimizer=torch.optim.AdamW(model.parameters()), epochs=2, **options).run()
    assert_same_weights(*models)
