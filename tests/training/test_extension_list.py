import time

import pytest
import torch

import trainkit
from tests.fixtures.toy import Blobs
from tests.support import assert_same_weights, toy_trainer


@pytest.mark.parametrize(
    ("trigger", "steps"),
    [
        (None, list(range(1, 13))),
        ("5 steps", [5, 10]),
        ("1 epoch", [4, 8, 12]),
        ("2 Epochs", [8]),
        ("0.5 epochs", [2, 4, 6, 8, 10, 12]),
        ("25 samples", [4, 7, 10]),
        ("2.5 minutes", [3, 5, 8, 10]),
        (trainkit.create("trigger", "at", points=["3 steps", "2 epochs"]), [3, 8]),
        (trainkit.create("trigger", "new_best", key="score", mode="max"), [1, 2, 3, 4]),
        (lambda trainer: trainer.step == 7, [7]),
    ],
)
def test_triggers(monkeypatch, trigger, steps):
    """Epochs of 30 samples take four steps, each of one minute."""
    trainer, fired = toy_trainer(train=Blobs(size=30), epochs=3), []
    monkeypatch.setattr(time, "monotonic", lambda: 1 + 60.0 * trainer.step)
    trainer.extend(lambda t: trainkit.report({"score": t.step % 5}), priority=200)
    trainer.extend(lambda t: fired.append(t.step), trigger)
    trainer.run()
    assert fired == steps


def test_a_duration_needs_its_unit():
    with pytest.raises(trainkit.InputError, match="needs a number and a unit"):
        toy_trainer().extend(print, "100")


def test_higher_priorities_run_first_and_a_reader_sees_dev_scores():
    trainer, order = toy_trainer(dev=Blobs(), max_steps=1, validate_every="1 step"), []
    for name, priority in (("reader", None), ("early", 500), ("late", 50)):
        trainer.extend(lambda t, name=name: order.append((name, "dev/loss" in t.observation)), priority=priority)
    trainer.run()
    assert order == [("early", False), ("reader", True), ("late", True)]


def test_a_second_extension_of_one_name_gets_a_suffix():
    trainer, first, second = toy_trainer(), trainkit.create("extension", "ema"), trainkit.create("extension", "ema")
    trainer.extend(first)
    trainer.extend(second)
    assert trainer.get_extension("ema") is first and trainer.get_extension("ema_1") is second


def test_finalizers_run_after_an_exception_and_do_not_hide_it():
    events = []

    class Part:
        def __init__(self, name):
            self.name = name

        def initialize(self, trainer):
            events.append(f"initialize {self.name}")

        def __call__(self, argument):
            raise KeyError(self.name)

        def finalize(self):
            events.append(f"finalize {self.name}")
            raise OSError

    trainer = toy_trainer(updater=Part("updater"))
    trainer.extend(Part("extension"))
    with pytest.raises(KeyError, match="updater"):
        trainer.run()
    assert events == ["initialize updater", "initialize extension", "finalize updater", "finalize extension"]


def test_the_stop_trigger_can_be_replaced():
    trainer = toy_trainer()
    trainer.stop_trigger = lambda t: t.step == 8
    assert trainer.run()["steps"] == 8


def test_random_numbers_that_an_extension_or_a_trigger_draws_change_nothing():
    plain = toy_trainer()
    plain.run()
    drawing = toy_trainer()
    drawing.extend(lambda trainer: torch.rand(3), lambda trainer: torch.rand(()) < 2)
    drawing.run()
    assert_same_weights(plain.model, drawing.model)
