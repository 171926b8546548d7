import copy
import math
import time
from pathlib import Path

import pytest
import torch

import trainkit
from tests.fixtures.toy import Blobs, Net
from tests.support import assert_same_weights, rows, toy_trainer
from trainkit.training.extensions import snapshot

NAN = math.nan


def scripted(scores, **options):
    """A trainer whose dev score after step n is scores[n - 1]."""

    class Score:
        higher_is_better = True

        def update(self, output, target):
            return {}

        def compute(self, totals):
            return scores[trainer.step - 1]

    options |= {"max_steps": len(scores), "validate_every": "1 step", "out": "run"}
    trainer = toy_trainer(dev=Blobs(size=4), metrics=Score(), **options)
    return trainer


def test_neither_nan_nor_a_tie_is_a_new_best():
    assert scripted([NAN, 0.4, 0.6, 0.6, NAN]).run()["best"]["step"] == 3
    assert torch.load("run/best.pt")["step"] == 3
    assert [row["dev/score"] for row in rows("run")] == [None, 0.4, 0.6, 0.6, None]


@pytest.mark.parametrize(("options", "steps"), [({"patience": 2}, 6), ({"patience": 2, "min_delta": 0.15}, 3)])
def test_early_stopping(options, steps):
    trainer = scripted([0.4, 0.5, 0.5, 0.6, NAN, 0.1, 0.9])
    trainer.extend(trainkit.create("extension", "early_stopping", **options))
    assert trainer.run()["steps"] == steps


def test_a_plateau_scheduler_follows_the_monitors_direction():
    model = Net()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=0)
    scripted([0.1, 0.2, 0.2, 0.3, 0.4], model=model, optimizer=optimizer, scheduler=scheduler).run()
    assert [row["lr"] for row in rows("run")] == [0.1, 0.1, 0.1, 0.05, 0.05]


def test_the_last_and_the_best_few_are_kept():
    trainer = scripted([0.1, 0.7, 0.2, 0.9, NAN, 0.3])
    trainer.extend(trainkit.create("extension", "keep_checkpoints", last=2, best=2))
    trainer.run()
    assert {path.stem for path in Path("run/checkpoints").iterdir()} == {"best-2", "best-4", "last-5", "last-6"}
    assert_same_weights("run/checkpoints/best-4.pt", "run/best.pt")
    assert_same_weights("run/checkpoints/last-6.pt", "run/last.pt")


@pytest.mark.parametrize("has_dev", [True, False])
def test_averaged_weights_are_scored_and_saved_and_training_is_unchanged(has_dev):
    plain = toy_trainer(device="cpu")
    average = torch.optim.swa_utils.AveragedModel(
        plain.model, multi_avg_fn=torch.optim.swa_utils.get_ema_multi_avg_fn(0.7), use_buffers=True
    )
    average.update_parameters(plain.model)
    plain.extend(lambda trainer: average.update_parameters(trainer.model))
    plain.run()
    expected = copy.deepcopy(average.module)
    expected.norm.num_batches_tracked.fill_(5)

    trainer = toy_trainer(dev=Blobs(seed=1) if has_dev else None, test=Blobs(seed=1), out="run", device="cpu")
    trainer.extend(trainkit.create("extension", "ema", decay=0.7, warmup=False))
    result = trainer.run()
    assert_same_weights("run/last.pt", plain.model)
    assert_same_weights("run/best.pt" if has_dev else "run/ema.pt", expected, 1e-6)
    scores = trainkit.Evaluator(expected, loss="cross_entropy").run(Blobs(seed=1))["metrics"]
    assert result["best" if has_dev else "test"]["metrics"] == pytest.approx(scores)


@pytest.mark.parametrize(
    ("options", "values"),
    [
        ({"over": "3 steps"}, [1, 6, 11, 16, 16]),
        ({"over": "40%", "after": "1 step", "shape": "exponential"}, [1, 1, 4, 16, 16]),
        ({"over": "3 steps", "shape": "cosine"}, [1, 4.75, 12.25, 16, 16]),
    ],
)
def test_an_attribute_follows_its_schedule(options, values):
    trainer, used = toy_trainer(), []
    trainer.model.register_forward_hook(lambda model, *_: used.append(model.temperature))
    trainer.extend(trainkit.create("extension", "schedule", attribute="model.temperature", start=1, end=16, **options))
    trainer.run()
    assert used == pytest.approx(values)


@pytest.mark.parametrize("attribute", ["model.temperature", "loss.weight", "loss.label_smoothing"])
def test_eval_uses_the_scheduled_value_that_the_best_was_scored_with(cli, config, attribute):
    schedule = {"type": "schedule", "attribute": attribute, "start": 0.2, "end": 0.6}
    best = cli("train", config(extensions=[schedule]), "--json").json["best"]
    assert cli("eval", "run", "--trust-code", "--json").json["metrics"] == best["metrics"]


@pytest.mark.parametrize(
    ("step_seconds", "save_seconds", "steps"),
    [(10, 1, [5, 10, 15, 20]), (300, 0, [2, 4, 5, 7, 9, 10, 12, 14, 15, 17, 19, 20]), (2.5, 1, [5, 20])],
)
def test_saves_come_each_epoch_and_ten_minutes_unless_they_would_cost_too_much(
    monkeypatch, step_seconds, save_seconds, steps
):
    trainer, saved = toy_trainer(epochs=4, out="run"), []
    monkeypatch.setattr(time, "monotonic", lambda: 1 + step_seconds * trainer.step + save_seconds * len(saved))
    monkeypatch.setattr(snapshot, "write_checkpoint", lambda path, checkpoint, *_: saved.append(checkpoint["step"]))
    trainer.run()
    assert saved == steps
