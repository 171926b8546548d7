"""The shuffle of huge datasets."""

from pathlib import Path

import numpy as np
import pytest
import torch

from tests.engine.batches.spy import Spy, seen
from tests.support import toy_trainer
from trainkit.engine.batches.permutation import Permutation
from trainkit.tasks.dataset.huge import computed_shares, subset

HUGE = 10**10


def is_uniform(cells, count):
    """By chi-squared, within four standard deviations on either side: too even is no more random than lumpy."""
    counts = np.bincount(cells, minlength=count)
    return abs(((counts - counts.mean()) ** 2 / counts.mean()).sum() - (count - 1)) < 4 * (2 * (count - 1)) ** 0.5


@pytest.mark.parametrize("size", [1, 2, 7, 100, 10_001, 2**16])
def test_every_sample_comes_once_however_it_is_asked_for(size):
    order = Permutation(size, 0)
    in_batches = np.concatenate([order[start : start + 100] for start in range(0, size, 100)])
    assert np.array_equal(in_batches, order.at(np.arange(size))) and sorted(in_batches) == list(range(size))


def test_the_order_is_that_of_saved_runs():
    assert Permutation(HUGE, 0, "order", 0)[:3].tolist() == [122129220, 2666883833, 6473627854]


@pytest.mark.parametrize("size", [5_000_011, HUGE, 2**62])
def test_the_shuffle_is_sound(size):
    count, base = 2**16, int(size**0.5) + 1
    order, next_epoch = Permutation(size, 0, "order", 0), Permutation(size, 0, "order", 1)
    here = order[:count]

    def coarse(indices):
        return (indices / size * 16).astype(int)

    assert is_uniform((here / size * 256).astype(int), 256) and is_uniform(here % 256, 256)
    assert is_uniform(coarse(here) * 16 + np.arange(count) * 16 // count, 256)
    # Against neighbours, positions with the same low digit, and the same positions in the next epoch.
    for other in (order[count : 2 * count], order.at(np.arange(count) + 40 * base), next_epoch[:count]):
        assert is_uniform(coarse(here) * 16 + coarse(other), 256) and is_uniform((here - other) % 256, 256)
    assert is_uniform(coarse(here[::2]) * 16 + coarse(here[1::2]), 256)
    patterns = here.reshape(-1, 4).argsort(1) @ 4 ** np.arange(4)
    assert is_uniform(np.unique(patterns, return_inverse=True)[1], 24)


def test_any_sample_may_come_first():
    assert is_uniform([Permutation(10, seed).at(np.zeros(1, int))[0] for seed in range(400)], 10)


def test_a_huge_dataset_resumes_exactly():
    batches = seen(lambda: range(HUGE), max_steps=4)
    assert seen(lambda: range(HUGE), 2, max_steps=4) == batches and np.ptp(batches) > HUGE / 2


def test_a_run_that_listed_its_order_goes_on_with_it(monkeypatch):
    listed, model = seen(lambda: range(20), max_steps=7), Spy()
    toy_trainer(model, range(20), max_steps=1, out="run").run()
    checkpoint = torch.load("run/last.pt")
    del checkpoint["resume"]["feed"]["may_compute_order"]
    torch.save(checkpoint, "run/last.pt")
    monkeypatch.setattr("trainkit.engine.batches.sampler.MOST_LISTED", 10)
    for limit in (4, 7):
        toy_trainer(model, range(20), max_steps=limit, out="run").run(resume=True)
    assert model.seen == listed != seen(lambda: range(20), max_steps=7)


def test_computed_shares_divide_the_dataset():
    parts = {name: subset(range(100), it) for name, it in computed_shares(100, {"dev": 0.1, "test": 0.2}, 0).items()}
    samples = {name: part.__getitems__(list(range(len(part)))) for name, part in parts.items()}
    assert sorted(np.concatenate(list(samples.values()))) == list(range(100))
    assert list(parts["dev"]) == samples["dev"] and (len(samples["dev"]), len(samples["test"])) == (10, 20)


@pytest.mark.parametrize("command", ["train", "check"])
def test_no_command_reads_through_a_huge_dataset(cli, config, monkeypatch, command):
    monkeypatch.setattr("trainkit.workflows.check.data.any_dataset._MOST_SAMPLES", 100)
    Path("my.py").write_text(
        "import torch\n"
        "class Windows:\n"
        f"    def __len__(self): return {HUGE}\n"
        "    def __getitem__(self, index): return torch.tensor([index % 7.0, index % 11.0]), index % 3\n"
        "def model(num_features, num_classes):\n"
        "    assert num_classes == 3\n"
        "    return torch.nn.Linear(num_features, num_classes)\n"
    )
    data = {"type": "dataset", "train": {"type": "./my.py:Windows"}, "dev": 0.1, "max_dev_batches": 2}
    result = cli(command, config(data=data, model="./my.py:model"), "trainer.max_steps=1")
    assert result.status == 0 and "counted in 10,000 of" in result.out + result.err, result.out + result.err
