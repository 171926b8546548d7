"""What a run's scores are to be held against: those of the trivial predictor, and the noise of dev."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import Subset

from trainkit.engine.batches.batch import Batch, unweighted
from trainkit.engine.batches.datasets import is_indexable
from trainkit.engine.batches.loader import make_loader
from trainkit.engine.batches.permutation import Permutation
from trainkit.engine.devices.randomness import CPU
from trainkit.engine.scoring.metrics import Scoring
from trainkit.engine.scoring.objective import LOSS, Objective
from trainkit.engine.scoring.resampling import Resampling
from trainkit.engine.scoring.routing import Route, Routed
from trainkit.engine.scoring.totals import Totals
from trainkit.errors import InputError
from trainkit.heads import ColumnsHead, Head
from trainkit.heads.classes import ScoresClasses
from trainkit.heads.trivial import Constant, trivial_output
from trainkit.registry import is_built_in
from trainkit.training.view import TrainerView

_MOST_TRAINING_SAMPLES, _BATCH_SIZE = 20_000, 256
_PARTS_OF_DEV = 20


def trivial_scores(trainer: TrainerView, splits: Mapping[str, Any]) -> dict[str, dict[str, float]]:
    """By split. It has the built-in metrics, and the loss if that is built in and fits."""
    head, train = trainer.provenance.head, trainer.train_set
    if not (head and splits and all(map(is_indexable, [train, *splits.values()]))):
        return {}
    some = np.sort(Permutation(len(train), "trivial").at(np.arange(min(len(train), _MOST_TRAINING_SAMPLES))))
    targets = [unweighted(batch.target) for batch in _batches(trainer, Subset(train, some.tolist()))]
    if not (constant := trivial_output(head, targets)):
        return {}
    own, metrics = trainer.eval_loop.objective, trainer.eval_loop.scoring.given
    scoring = Scoring([_unfitted(_rerouted(part, head)) for part in metrics if is_built_in(part.component)], CPU)
    terms = [_rerouted(part, head) for part in own.parts]
    losses = [terms if own.is_list else terms[0]] if terms and all(map(_is_plain, terms)) else []
    for loss in [*losses, None]:
        with suppress(InputError):
            objective = Objective(nn.Identity(), loss)
            return {name: _scored(trainer, data, constant, objective, scoring) for name, data in splits.items()}
    return {}


def jackknife(trainer: TrainerView) -> list[float] | None:
    """The monitored score without each part of dev in turn. Runs on the same dev data have the same parts."""
    if not trainer.validation or trainer.batching.max_dev_batches:
        return None
    with suppress(InputError):
        resampling = Resampling(trainer.eval_loop, trainer.dev_set, _PARTS_OF_DEV, trainer.provenance.dev_groups)
        key, without_one = trainer.validation.watch.key, 1 - torch.eye(resampling.num_parts, dtype=torch.long)
        return [resampling.scores(counts, key).get(key, float("nan")) for counts in without_one]
    return None


def _scored(trainer: TrainerView, data: Any, constant: Constant, loss: Objective, scoring: Scoring) -> dict[str, float]:
    totals = Totals()
    for batch in _batches(trainer, data):
        output = constant(unweighted(batch.target))
        totals.add_metrics(scoring.update(output, batch.target))
        with torch.no_grad():
            on_device = replace(batch, inputs=output).to(trainer.device)
            totals.add_terms(loss(on_device.inputs, on_device))
    return {name: score for name, score in totals.scores(scoring).items() if name != LOSS or totals.terms}


def _batches(trainer: TrainerView, data: Any) -> Iterator[Batch]:
    batching = replace(trainer.eval_loop.batching, batch_size=_BATCH_SIZE, batch_tokens=None, workers=0)
    with closing(make_loader(data, batching, trainer.seed, training=False)) as loader:
        while True:
            yield from (loaded := loader.read()).parts
            if loaded.ends_epoch:
                return
            loader.advance(loaded)


def _rerouted(part: Routed, head: Head) -> Routed:
    """The constant is the whole output, but for its label columns."""
    return part if isinstance(head, ColumnsHead) else replace(part, route=Route(part.route.name))


def _unfitted(metric: Routed) -> Routed:
    """Without the thresholds that were fitted to the model."""
    component = copy.deepcopy(metric.component)
    if isinstance(component, ScoresClasses) and component.head:
        component.head.decisions.reset()
    return replace(metric, component=component)


def _is_plain(term: Routed) -> bool:
    """Whether it is one of torch's or trainkit's, which needs nothing but the scores."""
    is_known = type(term.component).__module__.startswith(("torch.", "trainkit."))
    return is_known and isinstance(term.component, nn.Module)
