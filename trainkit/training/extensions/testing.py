"""Scores the test data once, at the end, with the weights that the run delivers."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from trainkit.engine.scoring.readout import readout_of
from trainkit.engine.storage.weights import load_weights
from trainkit.training.extensions.logging.lines import scores_text
from trainkit.training.extensions.yardsticks import jackknife, trivial_scores
from trainkit.training.saving import weights_checkpoint
from trainkit.training.view import TrainerView


def score_tests(trainer: TrainerView, say: Callable[[str], None]) -> dict[str, Any] | None:
    """One result, or for several test sets one by name."""
    if trainer.best and trainer.best.result:
        say(f"best  step {trainer.best.result['step']}  {scores_text(trainer.best.result['metrics'])}")
    elif trainer.best and trainer.validation and trainer.step:
        say(f"no best step, as {trainer.validation.watch.key} never had a value; the last weights are not judged")
    if (readout := readout_of(trainer.model)) and readout.needs_dev:
        with _delivered_weights(trainer):
            for remark in readout.remarks():
                say(remark)
    if trainer.test_set is None:
        return None
    with _delivered_weights(trainer):
        results = {name: trainer.eval_loop.score(dataset) for name, dataset in _test_sets(trainer).items()}
    for name, result in results.items():
        say(f"{name}  samples {result['samples']}  {scores_text(result['metrics'])}")
    return results if type(trainer.test_set) is dict else results["test"]


def yardsticks(trainer: TrainerView, say: Callable[[str], None]) -> dict[str, Any]:
    """For the summary of a run on labelled rows."""
    if not trainer.provenance.head:
        return {}
    trivial = trivial_scores(trainer, ({"dev": trainer.dev_set} if trainer.validation else {}) | _test_sets(trainer))
    for name, scores in trivial.items():
        say(f"trivial  {name}  {scores_text(scores)}")
    if not (trainer.best and trainer.best.result):
        return {"trivial": trivial}
    with _delivered_weights(trainer):
        return {"trivial": trivial, "jackknife": jackknife(trainer)}


def _test_sets(trainer: TrainerView) -> dict[str, Any]:
    sets = trainer.test_set
    return {} if sets is None else sets if type(sets) is dict else {"test": sets}


@contextmanager
def _delivered_weights(trainer: TrainerView) -> Iterator[None]:
    if not (trainer.best and trainer.best.result):
        with trainer.extension_list.evaluating():
            yield
        return
    last: dict[str, Any] = copy.deepcopy(weights_checkpoint(trainer) | {"data": {}})
    trainer.restore_best()
    try:
        yield
    finally:
        load_weights(trainer.train_step.objective, trainer.scheduled_values, last)
