"""Optuna picks a search's next trial, and prunes weak ones.

No study is stored. Each is made anew from the record and the runs' own scores, so a kill can lose none of it.
"""

import json
import math
import random
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from trainkit.workflows.comparison.sweep_record import SweepRecord, Trial, identity
from trainkit.workflows.sweep.axes import Choices, Range
from trainkit.workflows.sweep.space import Settings, Space

if TYPE_CHECKING:
    from trainkit.training.trainer import Trainer

PRUNED = "pruned"  # how the stop reason of such a run begins
_NUM_RANDOM = 5  # trials before the sampler follows their scores
_NUM_RIVALS = 3  # finished runs that must have come as far before one is pruned
_MOST_DRAWS = 1000


def suggest_trial(space: Space, record: SweepRecord, lengths: dict[int, int]) -> Settings:
    """Settings that no trial has had. `lengths` has the number of validations of each pruned trial."""
    import optuna

    seed = random.Random(f"{space.seeds[0]} {len(record.trials)}").getrandbits(32)
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_NUM_RANDOM, constant_liar=True)
    study = _study(record.monitor.mode if record.monitor else "max", sampler)
    distributions = {key: _distribution(axis) for key, axis in space.axes.items()}
    for trial in record.trials:
        params = {key: _param(axis, trial.settings[key]) for key, axis in space.axes.items()}
        outcome = _outcome(trial, lengths.get(trial.number, 0))
        study.add_trial(optuna.trial.create_trial(params=params, distributions=distributions, **outcome))
    tried = {identity(trial.settings) for trial in record.trials}
    for _ in range(_MOST_DRAWS):
        params = study.ask(distributions).params
        settings = {key: _setting(axis, params[key]) for key, axis in space.axes.items()}
        if identity(settings) not in tried:
            return settings
        if study.sampler is sampler:
            study.sampler = optuna.samplers.RandomSampler(seed)
    return settings


@dataclass
class Pruner:
    """An extension that stops a run whose best score is below the median of finished runs at that validation."""

    rivals: Sequence[Sequence[float | None]]  # the monitored scores of each
    trigger = "validated"

    def initialize(self, trainer: "Trainer") -> None:
        assert trainer.validation
        self._validation, self._scores = trainer.validation, list[float]()

    def __call__(self, trainer: "Trainer") -> None:
        self._scores.append(self._validation.value(trainer))
        is_ending = trainer.progress.is_over or trainer.stop_trigger(trainer)  # so there is no work left to save
        if not is_ending and len(self.rivals) >= _NUM_RIVALS and self._is_weak():
            trainer.stop(f"{PRUNED}, as {self._validation.watch.key} is worse than the median of finished trials")

    def _is_weak(self) -> bool:
        import optuna

        study, now = _study(self._validation.watch.mode, optuna.samplers.RandomSampler(0)), len(self._scores) - 1
        for scores in self.rivals:
            if now < len(scores) and (score := scores[now]) is not None:
                study.add_trial(optuna.trial.create_trial(value=score, intermediate_values={now: score}))
        state, values = optuna.trial.TrialState.RUNNING, dict(enumerate(self._scores))
        rule = optuna.pruners.MedianPruner(n_startup_trials=_NUM_RIVALS)
        return bool(rule.prune(study, optuna.trial.create_trial(state=state, intermediate_values=values)))

    def state_dict(self) -> dict[str, Any]:
        return {"scores": self._scores}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._scores = list(state["scores"])


def _study(mode: str, sampler: Any) -> Any:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    return optuna.create_study(direction="maximize" if mode == "max" else "minimize", sampler=sampler)


def _outcome(trial: Trial, length: int) -> dict[str, Any]:
    """A failure counts as pruned at once, since the sampler would ignore it and try the same place again."""
    from optuna.trial import TrialState

    if trial.scores:
        return {"value": statistics.mean(trial.scores)}
    if trial.status == "pending":
        return {"state": TrialState.RUNNING}
    score = trial.runs[0].score if trial.status == "pruned" else None
    return {"state": TrialState.PRUNED, "intermediate_values": {length: math.nan if score is None else score}}


def _distribution(axis: Choices | Range) -> Any:
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    if isinstance(axis, Choices):
        return CategoricalDistribution([json.dumps(value) for value in axis.samples])
    return (IntDistribution if axis.is_whole else FloatDistribution)(axis.low, axis.high, log=axis.log)


def _param(axis: Choices | Range, value: Any) -> Any:
    """Optuna's categories are scalars, and a grid's values may be lists or mappings."""
    return json.dumps(value) if isinstance(axis, Choices) else value


def _setting(axis: Choices | Range, param: Any) -> Any:
    return json.loads(param) if isinstance(axis, Choices) else axis.rounded(param)
