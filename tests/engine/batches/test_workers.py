"""Workers: how they start, how long they last, and that none is left behind. Streams that use them."""

import itertools
import multiprocessing
import os
import random
import sys
import time
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

import trainkit
from tests.engine.batches.spy import Spy, seen
from tests.forks import Python
from tests.support import assert_same_weights, toy_trainer


class Pids:
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return float(os.getpid())


class StreamOfPids(IterableDataset):
    position = 0

    def __iter__(self):
        while True:
            self.position += 1
            yield float(os.getpid() + self.position)

    def state_dict(self):
        return {"position": self.position}

    def load_state_dict(self, state):
        self.position = state["position"]


@pytest.mark.parametrize("dev", [Pids, StreamOfPids])
def test_workers_last_across_validations_and_no_longer(dev):
    model, before = Spy(), set(multiprocessing.active_children())
    toy_trainer(model, [0.0] * 8, dev=dev(), workers=1, epochs=3, max_dev_batches=1).run()
    in_this_process, first, second, third = model.seen[::2]
    assert in_this_process != first == second == third
    assert set(multiprocessing.active_children()) <= before


class Faulty(IterableDataset):
    """The first shard has a fault, and the second waits for a sample that never comes."""

    def __init__(self, fault):
        self.fault = fault

    def __iter__(self):
        return (self.fault() for _ in range(20))

    def shard(self, index, count):
        return Faulty(lambda: time.sleep(600)) if index else self


@pytest.mark.parametrize(
    ("fault", "message"),
    [(lambda: 1 / 0, "division by zero"), (lambda: lambda: 0, "pickle"), (lambda: os._exit(3), "exited unexpectedly")],
)
def test_no_fault_in_a_worker_leaves_a_process_behind(monkeypatch, fault, message):
    monkeypatch.setattr("trainkit.engine.batches.workers._GRACE_SECONDS", 0.3)
    before = set(multiprocessing.active_children())
    with pytest.raises(Exception, match=message) as caught:  # its traceback stays alive, as in a notebook
        toy_trainer(Spy(), Faulty(fault), workers=2, collate=list, target=None).run()
    assert caught.tb and set(multiprocessing.active_children()) <= before


def test_a_script_that_leaves_workers_running_exits():
    Path("script.py").write_text(
        "from trainkit.engine.batches.loader import make_loader\n"
        "from trainkit.engine.options import Batching\n"
        "import sys\n"
        "sys.kept = make_loader(range(99), Batching(workers=1), 0)\n"
        "print(sys.kept.read().size)\n"
    )
    sys.path.append(str(Path.cwd()))
    assert Python("script").finish(60).out == "32\n"


def test_a_loaders_worker_init_fn_finds_its_dataset():
    class Opened(Pids):
        def __getitem__(self, index):
            return self.file

    def init(number):
        get_worker_info().dataset.file = 7.0

    def loader():
        return DataLoader(Opened(), 8, num_workers=1, worker_init_fn=init)

    assert seen(loader, dev=loader()) == [[7.0] * 4] * 3


def test_spawned_workers_load_code_from_a_file_of_any_name(cli, config):
    Path("my-data.py").write_text(
        "import torch\n"
        "class Rows:\n"
        "    def __len__(self): return 16\n"
        "    def __getitem__(self, index): return torch.randn(4), index % 3\n"
    )
    name = config(data={"type": "dataset", "train": {"type": "./my-data.py:Rows"}, "dev": 0.25, "batch_size": 4})
    assert cli("train", name, "data.workers=1", "data.start_method=spawn", "trainer.out=spawned").status == 0
    assert cli("train", name).status == 0
    assert_same_weights("spawned/last.pt", "run/last.pt")


def test_data_that_cannot_be_sent_to_a_spawned_worker_is_explained():
    with pytest.raises(trainkit.InputError, match=r"data\.workers: .* pickled copy"):
        toy_trainer(workers=1, start_method="spawn", collate=lambda samples: samples).run()


def hugging_face(is_shuffled):
    datasets = pytest.importorskip("datasets")
    stream = datasets.Dataset.from_dict({"values": [float(n) for n in range(24)]}).to_iterable_dataset(num_shards=4)
    if is_shuffled:
        stream = stream.shuffle(seed=0, buffer_size=8, max_buffer_input_shards=2)
    return stream.with_format("torch")


@pytest.mark.parametrize(("is_shuffled", "workers"), [(True, 0), (True, 2), (False, 0), (False, 2)])
def test_a_hugging_face_stream_resumes_exactly(capsys, is_shuffled, workers):
    options = {"batch_size": 4, "workers": workers, "target": None}
    whole, model = seen(lambda: hugging_face(is_shuffled), max_steps=14, **options), Spy()
    assert sorted(itertools.chain(*whole[:6])) == sorted(itertools.chain(*whole[6:12])) == list(range(24))
    for limit in (2, 6, 9, 14):
        toy_trainer(model, hugging_face(is_shuffled), max_steps=limit, out="run", **options).run(resume=True)
    notes = capsys.readouterr().err
    assert model.seen == whole and ("replayed" in notes) == is_shuffled and "not exact" not in notes


@pytest.mark.parametrize("workers", [0, 1])
def test_every_validation_reads_all_of_a_hugging_face_stream(workers):
    model = Spy()
    toy_trainer(model, [{"values": 0.0}] * 8, dev=hugging_face(False), target=None, epochs=4, workers=workers).run()
    assert model.seen[1:] == model.seen[1:5] * 4 and sum(map(sum, model.seen[1:5])) == sum(range(24))


def test_a_stream_that_cannot_resume_exactly_says_so(capsys):
    class Drawn(IterableDataset):
        def __init__(self, seed):
            self.generator = random.Random(seed)

        def __iter__(self):
            return (torch.tensor(self.generator.random()) for _ in range(40))

    toy_trainer(Spy(), Drawn(1), max_steps=1, out="run").run()
    assert "a resume may not be exact" in capsys.readouterr().err
    toy_trainer(Spy(), Drawn(2), max_steps=2, out="run").run(resume=True)
    assert "this resume is not exact" in capsys.readouterr().err
