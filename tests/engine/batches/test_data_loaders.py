"""DataLoaders, torch's samplers, budgets of tokens and the cap on a validation."""

import itertools
import random
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils import data as D
from torch.utils.data import DataLoader

import trainkit
from tests.engine.batches.spy import Spy, seen
from tests.fixtures.toy import Blobs
from tests.support import TOY, assert_same_weights, summary, toy_trainer

BATCHES = [list(range(10)), list(range(10, 33)), list(range(33, 40))]


def trained(train, **options):
    trainer = toy_trainer(train=train, batch_size=32, **options)
    trainer.run()
    return trainer


@pytest.mark.parametrize("micro_batch_size", [None, 4])
@pytest.mark.parametrize("way", ["loader", "option", "whole batches", "lists of indices"])
def test_a_batch_sampler_trains_as_a_plain_loop_with_true_counts(way, micro_batch_size):
    rows = D.TensorDataset(*D.default_collate([Blobs()[index] for index in range(40)]))
    batches = BATCHES if way != "lists of indices" else D.BatchSampler(range(40), 15, False)
    train, options = {
        "loader": (DataLoader(rows, batch_sampler=batches), {}),
        "option": (rows, {"batch_sampler": batches}),
        "whole batches": (DataLoader([rows[batch] for batch in batches], batch_size=None), {}),
        "lists of indices": (DataLoader(rows, sampler=batches, batch_size=None), {}),
    }[way]
    model, plain = torch.nn.Linear(4, 3), torch.nn.Linear(4, 3)
    plain.load_state_dict(model.state_dict())
    sgd = torch.optim.SGD(model.parameters(), 0.1)
    trainer = trained(train, model=model, optimizer=sgd, micro_batch_size=micro_batch_size, **options)
    optimizer = torch.optim.SGD(plain.parameters(), 0.1)
    for inputs, target in DataLoader(rows, batch_sampler=batches):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(plain(inputs), target).backward()
        optimizer.step()
    assert (trainer.total_number_of_samples_seen, trainer.step, trainer.steps_per_epoch) == (40, 3, 3)
    assert_same_weights(model, plain, 1e-6)


def test_a_loader_trains_as_its_dataset_does_and_keeps_a_last_batch_of_one():
    assert_same_weights(trained(DataLoader(Blobs(), 32, shuffle=True)).model, trained(Blobs()).model)
    assert seen(lambda: DataLoader(range(9), 8)) == [list(range(8)), [8]]
    assert seen(lambda: DataLoader(range(9), 8, drop_last=True)) == [list(range(8))]


def test_dev_and_test_loaders_have_their_own_batches_and_collation():
    model = Spy()
    dev = DataLoader(range(9), 2, sampler=D.SubsetRandomSampler([3, 5, 7]), collate_fn=lambda b: -torch.tensor(b))
    test = DataLoader(range(9), batch_sampler=[[8], [1, 2]])
    result = toy_trainer(model, range(8), dev=dev, test=test, shuffle=False).run()
    assert model.seen[-4:] == [[-3, -5], [-7], [8], [1, 2]] and result["test"]["samples"] == 3
    assert trainkit.Evaluator(Spy()).run(dev) == {"samples": 3, "metrics": {"loss": -5.0}}


class InPlace:
    """As batch samplers are often written: each epoch's order follows from the one before. It has no length."""

    def __init__(self, shuffle=random.shuffle):
        self.batches, self.shuffle = [[0, 1, 2], [3], [4, 5], [6, 7, 8, 9]], shuffle

    def __iter__(self):
        self.shuffle(self.batches)
        return iter(self.batches)


class OwnGenerator(D.Sampler):
    def __init__(self):
        self.generator = np.random.default_rng(0)

    def __iter__(self):
        return iter(self.generator.permutation(10))


SAMPLERS = {
    "weighted": lambda: {"sampler": D.WeightedRandomSampler(range(10), 12)},
    "generator": lambda: {"sampler": D.RandomSampler(range(10), generator=torch.Generator().manual_seed(1))},
    "numpy": lambda: {"batch_sampler": D.BatchSampler(OwnGenerator(), 3, False)},
    "set_epoch": lambda: {"sampler": D.DistributedSampler(range(10), num_replicas=1, rank=0)},
    "in place": lambda: {"batch_sampler": InPlace()},
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_samplers_resume_exactly(name, capsys):
    whole, model = seen(lambda: range(10), batch_size=3, max_steps=14, **SAMPLERS[name]()), Spy()
    for limit in (1, 8, 9, 14):
        toy_trainer(model, range(10), batch_size=3, max_steps=limit, out="run", **SAMPLERS[name]()).run(resume=True)
    assert model.seen == whole and whole[:2] != whole[12:]  # where an epoch begins, be it of 3 steps or of 4
    assert "not exact" not in capsys.readouterr().err


def test_an_endless_sampler_resumes_beyond_what_it_drew_first(monkeypatch):
    class Endless:
        def __iter__(self):
            return (random.randrange(10) for _ in itertools.count())

    monkeypatch.setattr("trainkit.engine.batches.torch_samplers._CHUNK", 16)
    options = {"sampler": Endless(), "max_steps": 9}
    assert seen(lambda: range(10), 5, **options) == seen(lambda: range(10), **options)


def test_a_sampler_that_cannot_be_repeated_says_so(capsys):
    for limit, shuffle in ((1, list.sort), (2, list.reverse)):
        toy_trainer(Spy(), range(10), batch_sampler=InPlace(shuffle), max_steps=limit, out="run").run(resume=True)
    assert "this resume is not exact" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("train", "options", "message"),
    [
        (DataLoader(range(9), 3), {}, r"data\.batch_size: the DataLoader decides"),
        (range(9), {"batch_sampler": iter([[0]])}, "only once"),
        (range(9), {"batch_sampler": [0, 1]}, r"data\.batch_sampler: must give lists"),
        (range(9), {"batch_sampler": [[0], []]}, "none of them empty"),
        (range(9), {"sampler": [0, 9]}, "from 0 to 8"),
        (range(9), {"batch_sampler": [[0]], "sampler": [0]}, r"leave out data\.sampler"),
        (range(9), {"batch_tokens": 9}, "no sequence to measure"),
    ],
)
def test_mistakes(train, options, message):
    with pytest.raises(trainkit.InputError, match=message):
        toy_trainer(Spy(), train, **options).run()


def test_samplers_in_a_config_get_the_training_set(cli, config):
    draws = "{type: 'torch.utils.data:RandomSampler', replacement: true, num_samples: 12}"
    batches = f"{{type: 'torch.utils.data:BatchSampler', sampler: {draws}, batch_size: 3, drop_last: false}}"
    assert cli("train", config(), f"data.sampler={draws}", "trainer.out=one", "--json").json["steps"] == 3 * 2
    assert cli("train", config(), f"data.batch_sampler={batches}", "--json").json["steps"] == 3 * 4
    assert cli("eval", "run", "--trust-code", "--json").json["samples"] == 20


@pytest.mark.parametrize("dev", [0.25, {"type": "./my.py:loader"}])
def test_a_config_names_a_loader(cli, config, dev):
    Path("my.py").write_text(
        "import torch\n"
        "def named(samples): return dict(zip(('points', 'label'), torch.utils.data.default_collate(samples)))\n"
        "def loader():\n"
        "    rows = torch.utils.data.TensorDataset(x := torch.randn(40, 4), x[:, :3].argmax(1))\n"
        "    return torch.utils.data.DataLoader(rows, 10, shuffle=True, collate_fn=named)\n"
    )
    data = {"type": "dataset", "train": {"type": "./my.py:loader"}, "dev": dev, "target": "label"}
    name = config(data=data, model={"type": f"{TOY}:Net"})
    assert cli("train", name, "--json").json["steps"] == (9 if dev == 0.25 else 12)
    assert cli("eval", "run", "--trust-code", "--json").json["metrics"] == summary("run")["best"]["metrics"]
    checked = cli("check", name)
    assert checked.status == 0, checked.out
    rows = list(trainkit.load("run", trust_code=True).predict_file(split="dev"))
    accuracy = np.mean([row["prediction"] == row["target"] for row in rows])
    assert len(rows) == (10 if dev == 0.25 else 40)
    assert accuracy == pytest.approx(summary("run")["best"]["metrics"]["accuracy"])


def test_a_loader_of_whole_batches_is_checked_and_refused_by_predict(cli, config):
    Path("my.py").write_text(
        "import torch\n"
        "def loader():\n"
        "    batches = [(x := torch.randn(size, 4), x[:, :3].argmax(1)) for size in (10, 30, 24)]\n"
        "    return torch.utils.data.DataLoader(batches, batch_size=None)\n"
    )
    loader = {"type": "./my.py:loader"}
    name = config(data={"type": "dataset", "train": loader, "dev": loader}, model={"type": f"{TOY}:Net"})
    checked = cli("check", name)
    assert checked.status == 0, checked.out
    assert cli("train", name).status == 0 and cli("eval", "run", "--trust-code", "--json").json["samples"] == 64
    assert "no single samples" in cli("predict", "run", "--split", "dev", "--trust-code").err


def test_a_dev_set_that_lacks_the_collation_of_train_gets_a_note(capsys):
    toy_trainer(Spy(), DataLoader(range(8), 8, collate_fn=torch.tensor), dev=range(8))
    assert "without the collate_fn" in capsys.readouterr().err


def test_batches_keep_to_a_budget_of_tokens_and_resume():
    def data():
        return [torch.full((1 + n * 7 % 13,), n + 1.0) for n in range(40)] + [torch.full((50,), 41.0)]

    options = {"batch_tokens": 30, "collate": lambda rows: pad_sequence(rows, batch_first=True), "epochs": 2}
    batches = seen(data, **options)
    first, second = batches[: len(batches) // 2], batches[len(batches) // 2 :]
    assert sorted(row[0] for batch in first for row in batch) == list(range(1, 42)) and first != second
    assert all(np.size(batch) <= 30 or len(batch) == 1 for batch in batches)
    assert np.mean(np.concatenate(first, axis=None) == 0) < 0.15  # of padding
    assert seen(data, 5, **options | {"max_steps": 20}) == batches[:20]


def test_a_text_task_takes_a_budget_of_tokens(cli):
    Path("lines.txt").write_text("".join(f"{n % 2} {'word ' * (2 + 8 * (n % 2))}\n" for n in range(40)))
    Path("run.yaml").write_text("data: {type: text_classification, train: lines.txt, batch_tokens: 40}")
    assert cli("train", "run.yaml", "trainer.epochs=1", "--json").json["steps"] == 1 + 5


def test_a_capped_validation_scores_the_same_samples_from_all_over_dev():
    model = Spy()
    toy_trainer(model, [-1.0] * 8, dev=range(10**10), test=range(30), max_dev_batches=2, epochs=2).run()
    _, _, *first, _, third, fourth = model.seen[:-4]
    assert first == [third, fourth] and max(fourth) > 10**9
    assert list(itertools.chain(*model.seen[-4:])) == list(range(30))


def test_lazy_layers_get_their_shapes_through_the_loader():
    loader = DataLoader(range(8), 4, collate_fn=lambda batch: (torch.ones(len(batch), 5), torch.tensor(batch) % 3))
    assert trained(loader, model=torch.nn.LazyLinear(3)).model.in_features == 5
