import collections
import itertools
import random

import pytest
import torch
from torch import nn
from torch.utils.data import IterableDataset

import trainkit
from tests.engine.batches.spy import Spy, seen
from tests.fixtures.toy import Blobs
from tests.support import assert_same_weights, toy_trainer


class Stream(IterableDataset):
    def __init__(self, size=10):
        self.size = size

    def __iter__(self):
        return (n + random.random() / 2 for n in itertools.islice(itertools.count(), self.size))


class Sharded(Stream):
    def shard(self, index, count):
        return [float(n) for n in range(index, self.size, count)]


class Stateful(Stream):
    position, num_read = 0, 0

    def __iter__(self):
        while self.position < self.size:
            self.position, Stateful.num_read = self.position + 1, Stateful.num_read + 1
            yield self.position + random.random() / 2
        self.position = 0

    def state_dict(self):
        return {"position": self.position}

    def load_state_dict(self, state):
        self.position = state["position"]


def test_each_epoch_has_every_sample_once_in_an_order_of_its_own():
    first, second = seen(lambda: range(10), batch_size=10, epochs=2)
    assert sorted(first) == sorted(second) == list(range(10)) and first != second
    assert seen(lambda: range(10), batch_size=10, seed=1) != [first]


@pytest.mark.parametrize("data", [range, Stream])
@pytest.mark.parametrize(
    ("size", "drop_last", "sizes"), [(10, False, [4, 4, 2]), (10, True, [4, 4]), (9, False, [4, 5])]
)
def test_the_last_batch(data, size, drop_last, sizes):
    assert list(map(len, seen(lambda: data(size), batch_size=4, drop_last=drop_last))) == sizes


def test_an_endless_stream_stops_at_max_steps():
    assert len(seen(lambda: Stream(None), max_steps=7)) == 7


def test_shards_give_every_sample_once():
    assert sorted(itertools.chain(*seen(lambda: Sharded(13), batch_size=3, workers=2))) == list(range(13))


@pytest.mark.parametrize("stop_at", [1, 3, 4])
@pytest.mark.parametrize(("data", "workers"), [(Stream, 0), (Stateful, 0), (Stateful, 1), (Sharded, 2)])
def test_a_stream_resumes_exactly(data, workers, stop_at):
    options = {"batch_size": 4, "max_steps": 7, "workers": workers}
    assert seen(data, stop_at, **options) == seen(data, **options)


def test_only_a_stream_without_state_is_replayed_and_the_run_says_so(capsys, tmp_path):
    toy_trainer(Spy(), Stateful(1000), max_steps=50, out="stateful").run()
    Stateful.num_read = 0
    toy_trainer(Spy(), Stateful(1000), max_steps=51, out="stateful").run(resume=True)
    assert Stateful.num_read <= 16 and "replayed" not in capsys.readouterr().err
    seen(Stream, 1, batch_size=4, max_steps=3)
    assert "replayed" in capsys.readouterr().err


def test_resuming_reads_no_sample_of_a_batch_that_is_done():
    class Counted(list):
        def __getitem__(self, index):
            read.append(index)
            return super().__getitem__(index)

    read = []
    seen(lambda: Counted(range(12)), 2, batch_size=4, max_steps=3)
    assert sorted(read) == list(range(12))


def test_balanced_draws_rare_classes_as_often():
    data = [(float(n < 20), int(n < 20)) for n in range(1000)]
    counts = collections.Counter(itertools.chain(*seen(lambda: data, batch_size=500, sampler="balanced")))
    assert counts.total() == 1000 and 430 < counts[1.0] < 570


def test_a_users_sampler_with_state_resumes_in_the_middle_of_an_epoch():
    class Curriculum:
        size = 4

        def indices(self, dataset, epoch, generator):
            self.size += 2
            return torch.randperm(self.size, generator=generator)

        def state_dict(self):
            return {"size": self.size}

        def load_state_dict(self, state):
            self.size = state["size"]

    whole, model = seen(lambda: range(20), sampler=Curriculum(), batch_size=2, max_steps=9), Spy()
    for limit in (3, 4, 9):
        toy_trainer(model, range(20), sampler=Curriculum(), batch_size=2, max_steps=limit, out="run").run(resume=True)
    assert model.seen == whole


@pytest.mark.parametrize(
    ("sample", "target", "inputs"),
    [
        (lambda x, y: ((x, x), y), -1, "a, b"),
        (lambda x, y: (x, x, y), -1, "a, b"),
        (lambda x, y: (y, x), 0, "a"),
        (lambda x, y: ({"a": x, "b": {"deep": [x, x]}}, y), -1, "a, b"),
        (lambda x, y: {"a": x.numpy(), "label": int(y)}, "label", "a"),
        (lambda x, y: {"a": x, "label": y}, "label", "a, label"),
    ],
)
def test_samples_of_every_form_train_alike(sample, target, inputs):
    class Model(nn.Linear):
        forward = eval(f"lambda self, {inputs}: nn.Linear.forward(self, a)")

    torch.manual_seed(0)
    model, plain = Model(4, 3), nn.Linear(4, 3)
    plain.load_state_dict(model.state_dict())
    data = Blobs()
    toy_trainer(model, [sample(*data[index]) for index in range(40)], target=target).run()
    toy_trainer(plain).run()
    assert_same_weights(model, plain)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([{"points": torch.ones(4), "label": 1}] * 4, r"data\.target: samples are dicts"),
        ([({"pionts": torch.ones(4)}, 1)] * 4, r"Net\.forward\(points\) cannot take.*pionts"),
        ([(torch.ones(n), 1) for n in (3, 4)], r"data\.collate: needed"),
        ([(torch.ones(4), 7)] * 4, "classes are numbered 0 to 2"),
        ([], "no samples"),
    ],
)
def test_data_that_does_not_fit_is_explained(data, message):
    with pytest.raises(trainkit.InputError, match=message):
        toy_trainer(train=data, device="cpu").run()
