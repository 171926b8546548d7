"""Scores the test data once, at the end, with the weights that the run delivers."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from trainkit.engine.storage.weights import load_weights
from trainkit.training.extensions.logging.lines import scores_text
from trainkit.training.saving import weights_checkpoint
from trainkit.training.view import TrainerView


def score_tests(trainer: TrainerView, say: Callable[[str], None]) -> dict[str, Any] | None:
    """One result, or for several test sets one by name."""
    if trainer.best and trainer.best.result:
        say(f"best  step {trainer.best.result['step']}  {scores_text(trainer.best.result['metrics'])}")
    elif trainer.best and trainer.validation and trainer.step:
        say(f"no best step, as {trainer.validation.watch.key} never had a value; the last weights are not judged")
    if trainer.test_set is None:
        return None
    are_several = type(trainer.test_set) is dict
    sets: Mapping[str, Any] = trainer.test_set if are_several else {"test": trainer.test_set}
    with _delivered_weights(trainer):
        results = {name: trainer.eval_loop.score(dataset) for name, dataset in sets.items()}
    for name, result in results.items():
        say(f"{name}  samples {result['samples']}  {scores_text(result['metrics'])}")
    return results if are_several else results["test"]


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
