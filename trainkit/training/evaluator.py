"""The public Evaluator."""

from typing import Any

from torch import nn

from trainkit.engine.batches.batch import from_collated
from trainkit.engine.devices.group import ALONE, Group, check_devices
from trainkit.engine.devices.hardware import Precision, pick_device
from trainkit.engine.devices.internals import unwrapped
from trainkit.engine.options import Batching, TrainerOptions, split_options
from trainkit.engine.scoring.eval_loop import EvalLoop
from trainkit.engine.scoring.metrics import Scoring
from trainkit.engine.scoring.objective import Objective
from trainkit.engine.scoring.totals import Totals
from trainkit.errors import InputError, suggest
from trainkit.files.writing import without_nan
from trainkit.heads.classes import read_as_losses_do

_OPTIONS = ("batch_size", "eval_batch_size", "workers", "target", "collate", "device", "precision")


class Evaluator:
    """Scores a model on a dataset, or on batches that you hand it.

    `loss` and `metrics` are as for the Trainer. So are the options, which are `batch_size`, `eval_batch_size`,
    `workers`, `target`, `collate`, `device` and `precision`.
    """

    def __init__(
        self, model: nn.Module, *, loss: Any = None, metrics: Any = None, seed: int = 0, **options: Any
    ) -> None:
        for name in options.keys() - set(_OPTIONS):
            raise InputError(f"unknown option; {suggest(name, _OPTIONS)}", name)
        batching, settings = split_options(options)
        self._eval_loop = make_eval_loop(model, loss, metrics, batching, settings, seed)
        self._tests = TestProgress(self._eval_loop)

    def run(self, dataset: Any) -> dict[str, Any]:
        """`{"samples": ..., "metrics": {...}}` of a dataset or DataLoader. A score that is not finite is None."""
        return dict(without_nan(self._eval_loop.score(dataset)))

    def test_minibatch(self, batch: Any) -> dict[str, float]:
        """The scores of one collated batch."""
        return self._tests.add(batch)

    def summarize_test_progress(self) -> dict[str, float]:
        """The scores over all samples that `test_minibatch` got since the last summary."""
        return self._tests.summarize()


def make_eval_loop(
    model: nn.Module,
    loss: Any,
    metrics: Any,
    batching: Batching,
    options: TrainerOptions,
    seed: int,
    group: Group = ALONE,
) -> EvalLoop:
    if not isinstance(model, nn.Module):
        raise InputError(f"expected a torch.nn.Module, got a {type(model).__name__}", "model")
    device = pick_device(options.device)
    if group.size > 1:
        check_devices(device)
    objective, scoring = Objective(unwrapped(model), loss), Scoring(metrics, device)
    read_as_losses_do(scoring.parts, objective.parts)
    precision = Precision(options.precision, device, [objective.model, *objective.modules.values()])
    return EvalLoop(objective, scoring, batching, options, precision, seed, group)


class TestProgress:
    def __init__(self, eval_loop: EvalLoop) -> None:
        self.eval_loop, self.window = eval_loop, Totals()
        self._carried = eval_loop.new_carried()  # the model's state, from one batch to the next of a window

    def add(self, batch: Any) -> dict[str, float]:
        totals = Totals()
        with self.eval_loop.evaluating(self._carried):
            self.eval_loop.add(from_collated(batch, self.eval_loop.batching.target)[0], totals)
        self.window.add(totals)
        return totals.scores(self.eval_loop.scoring)

    def summarize(self) -> dict[str, float]:
        window, self.window = self.window, Totals()
        self._carried.reset()
        return window.scores(self.eval_loop.scoring) if window.num_samples else {}
