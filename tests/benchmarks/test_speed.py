"""The speed benchmark's contestants do the same work. Nothing here is timed."""

import random
from dataclasses import replace
from functools import partial
from unittest.mock import Mock

import pytest
import torch
from seqeval.metrics.sequence_labeling import get_entities

from benchmarks.speed import loops, ours, textbook
from benchmarks.speed.mlp import mlp_work
from benchmarks.speed.tables import Target, show_targets


def weights_after(contestant):
    """Three rounds of five steps, which is an epoch and a half."""
    training = {"adamw": {"lr": 1e-2}, "decay": "linear", "clip": 0.5, "shuffle": False}
    clock = Mock(device="cpu")
    model = contestant(replace(mlp_work(10, 3, "cpu"), steps=5, **training), clock)
    assert (clock.start.call_count, clock.lap.call_count) == (1, 3)
    return model.state_dict()


@pytest.mark.parametrize(
    "contestant",
    [loops.hand_tuned, partial(loops.hand_tuned, guarded=True), ours.with_objects],
    ids=["tuned", "guarded", "trainkit"],
)
def test_a_contestant_ends_with_the_weights_of_the_tutorial_loop(contestant):
    torch.testing.assert_close(weights_after(contestant), weights_after(loops.tutorial))


def test_the_guard_stops_at_a_nan():
    work = mlp_work(2, 1, "cpu")
    work.train.tensors[0][5] = torch.nan
    with pytest.raises(FloatingPointError):
        loops.hand_tuned(work, Mock(), guarded=True)


def test_the_textbook_tagger_finds_the_spans_that_seqeval_does():
    generator = random.Random(0)
    for _ in range(100):
        tags = generator.choices(["O", "B-NP", "I-NP", "B-VP", "I-VP"], k=8)
        assert textbook.spans_of(tags) == {(start, last + 1, kind) for kind, start, last in get_entities(tags)}


def test_a_target_holds_by_its_median(capsys):
    show_targets("Targets", [Target("a", [1, 1.2, 9], "at most", 1.25), Target("b", [1, 2, 9], "at least", 2.3)])
    assert capsys.readouterr().out.splitlines()[4:6] == [
        "| a | 1.200 (1.000 to 9.00) | at most 1.25 | yes |",
        "| b | 2.00 (1.000 to 9.00) | at least 2.3 | **no** |",
    ]
