"""The run's own first steps, a little of each split to score, and the samples that are likeliest to fail."""

import itertools
import math
import random
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from torch.utils.data import Subset

from trainkit.data.survey.findings import Findings
from trainkit.data.survey.samples import identity, parts_of_sample
from trainkit.data.survey.survey import Survey
from trainkit.engine.batches.data_loaders import unpacked
from trainkit.engine.batches.datasets import is_indexable, state_kept
from trainkit.engine.batches.loading import Loaded, collate_parts, has_whole_batches, loading, single_samples
from trainkit.engine.scoring.totals import Totals
from trainkit.errors import RunError
from trainkit.training.trainer import Trainer

_MOST_STEPS, _FEWEST_STEPS, _SECONDS = 20, 3, 2.0
_MOST_SKIPPED = 20  # fp16 skips up to 16 steps while it looks for its scale
_EVAL_BATCHES, _FEW, _CANDIDATES = 3, 8, 64


@dataclass
class Trial:
    first: Loaded
    last: Loaded
    totals: Totals  # of the first batch, before any update
    seconds: list[float] = field(default_factory=list)  # of each step, with its loading


def take_steps(trainer: Trainer) -> Trial:
    loader, trial = trainer.loader, None
    assert loader
    most, deadline = min(_MOST_STEPS, trainer.total_steps or _MOST_STEPS), time.thread_time() + _SECONDS
    for number in range(1, most + _MOST_SKIPPED + 1):
        start = time.perf_counter()
        loaded = loader.read()
        totals = update(trainer, loaded, number)
        loader.advance(loaded)
        if number < (trainer.total_steps or math.inf):  # some schedulers refuse to go past the end
            trainer.train_step.optimizers.step_schedulers()
        if totals.num_samples:
            trial = trial or Trial(loaded, loaded, totals)
            trial.last = loaded
            trial.seconds.append(time.perf_counter() - start)
            if len(trial.seconds) >= (min(most, _FEWEST_STEPS) if time.thread_time() > deadline else most):
                break
    if trial is None:
        raise RunError(f"each of the first {number} steps was skipped, as its loss or gradient was not finite")
    return trial


def update(trainer: Trainer, loaded: Loaded, number: int) -> Totals:
    totals = trainer.train_step.update(loaded, number, trainer.options.train_metrics)
    trainer.train_step.is_whole = True
    return totals


def score_a_little(trainer: Trainer, report: Findings) -> dict[str, float]:
    """The seconds that a sample takes, by split. The short last batch is among those scored."""
    eval_loop, seconds = trainer.eval_loop, {}
    for name, dataset in {"dev": trainer.dev_set if trainer.validation else None, **_tests(trainer)}.items():
        if dataset is None:
            continue
        with report.stopping("cannot_score", f"scoring {name}"):
            part = dataset
            if is_indexable(dataset):
                count = _EVAL_BATCHES * eval_loop.size + len(dataset) % eval_loop.size
                part = Subset(dataset, range(max(len(dataset) - count, 0), len(dataset)))
            start = time.perf_counter()
            totals = eval_loop.totals(part, one_batch=part is dataset)
            seconds[name] = (time.perf_counter() - start) / totals.num_samples
            eval_loop.scoring.names(totals.metrics)
    return seconds


def _tests(trainer: Trainer) -> dict[str, Any]:
    return trainer.test_set if isinstance(trainer.test_set, dict) else {"test": trainer.test_set}


def try_suspects(trainer: Trainer, surveys: dict[str, Survey], report: Findings) -> None:
    eval_loop = trainer.eval_loop
    for name, survey in surveys.items():
        data = {"dev": trainer.dev_set, **_tests(trainer)}.get(name)
        batching = trainer.batching if name == "train" else unpacked(data, eval_loop.batching)[1]
        for where, (oddity, sample) in {at: (odd, one) for odd, (at, one) in survey.suspects.items()}.items():
            totals = Totals()
            with report.stopping("bad_sample", f"the {name} sample with {oddity} fails", where), eval_loop.evaluating():
                # Twice, since some models cannot take a batch of one.
                with loading(trainer.seed, "collate"):
                    samples = list(single_samples([sample] * min(2, eval_loop.size), batching))
                    (batch,) = collate_parts(samples, batching, None)
                eval_loop.add(batch, totals)
            if totals.terms and not math.isfinite(totals.scores()["loss"]):
                stops = name == "train" and trainer.options.on_nonfinite == "stop"
                report.add(
                    "error" if stops else "warning",
                    "not_finite",
                    f"the loss is not finite for this {name} sample, which has {oddity}",
                    "Fill in or leave out such samples, or make the model and the loss mask what is missing.",
                    where,
                )


def few_samples(trainer: Trainer) -> list[Any]:
    """No more than a batch holds, from all over train, and with as many different targets as are at hand."""
    dataset = trainer.train_set
    with loading(trainer.seed, "few samples"), state_kept(dataset):
        if is_indexable(dataset):
            samples = [dataset[index] for index in random.sample(range(len(dataset)), min(_CANDIDATES, len(dataset)))]
        else:
            samples = list(itertools.islice(dataset, _CANDIDATES))
        if has_whole_batches(trainer.batching):
            return list(itertools.islice(single_samples(samples, trainer.batching), _FEW))
    by_target = defaultdict(list)
    for sample in samples:
        by_target[identity(parts_of_sample(sample, trainer.batching.target).target)].append(sample)
    in_turns = sorted((pair for alike in by_target.values() for pair in enumerate(alike)), key=lambda pair: pair[0])
    return [sample for _, sample in in_turns[: min(_FEW, trainer.batching.batch_size)]]


def as_batch(trainer: Trainer, samples: Sequence[Any], micro_batch_size: int | None = None) -> Loaded:
    with loading(trainer.seed, "collate"):
        return Loaded(collate_parts(list(samples), trainer.batching, micro_batch_size), range(len(samples)))
