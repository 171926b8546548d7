"""The TREC and CoNLL-2000 recipes against the textbook's models, with a dev score after each round."""

import itertools
from functools import partial

import torch

from benchmarks.speed import ours, peers, textbook
from benchmarks.speed.race import Contestant, Result, Settings, race
from benchmarks.speed.tables import Target, memory, ratios, show, spread
from benchmarks.speed.work import Work

OPTIONS = {"trec": ["model.embedding_dim=32", "model.num_filters=50", "model.bag_share=0.6"], "conll2000": []}
"""The documented options that trade something for speed: here a model half as wide as the textbook's."""

_SCORES = {"trec": ("accuracy", 0.85), "conll2000": ("span F1", 0.90)}
_SPEEDUPS = {"trec": 2.3, "conll2000": 3.5}
_LIGHTNING, _TUNED, _OURS = "Lightning, textbook model", "Lightning tuned, textbook model", "trainkit"


def prepare(recipe: str, settings: Settings) -> tuple[Work, partial]:
    """The textbook's work, and the contestant that runs the recipe on the same splits."""
    config, overrides = (
        ours.CONFIGS / f"{recipe}.yaml",
        ["data.test=null", *(["data.dev=0.02"] if settings.quick else [])],
    )
    task, trainer = ours.built(config, overrides)
    torch.manual_seed(0)
    if recipe == "trec":
        model, train, dev = textbook.classifier(task)
        training = {"adamw": {"lr": 3e-3, "weight_decay": 0.05}, "decay": "cosine"}
    else:
        model, train, dev = textbook.tagger(task)
        training = {"adamw": {"lr": 6e-3, "weight_decay": 0.05}, "decay": "linear", "clip": 1.0}
    steps, num_laps = 2 if settings.quick else 50, settings.rounds + 1
    if not settings.quick and (recipe == "trec" or settings.full):
        steps, num_laps = trainer.steps_per_epoch, max(trainer.options.epochs, num_laps)
    sizes = trainer.batching.batch_size, steps, num_laps
    work = Work(model, model.loss, train, dev, *sizes, settings.device, model.tally, True, textbook.pad, **training)
    return work, partial(ours.with_config, config, [*overrides, f"trainer.validate_every={steps} steps"], *sizes[1:])


def run(recipe: str, settings: Settings) -> list[Target]:
    work, own = prepare(recipe, settings)
    contestants: dict[str, Contestant] = {
        _LIGHTNING: partial(peers.lightning, work, tuned=False),
        _TUNED: partial(peers.lightning, work, tuned=True),
        "trainkit, textbook model": partial(ours.with_objects, work),
        _OURS: own,
    }
    with_options = f"trainkit with `{' '.join(OPTIONS[recipe])}`"
    if OPTIONS[recipe]:
        config, overrides, *sizes = own.args
        contestants[with_options] = partial(own.func, config, [*overrides, *OPTIONS[recipe]], *sizes)
    results = race(contestants, work.num_laps, settings)

    (score, goal), rounds_in_epoch = _SCORES[recipe], -(-len(work.train) // work.batch_size) / work.steps
    training = {name: [lap.training * rounds_in_epoch for lap in one.laps[1:]] for name, one in results.items()}
    epochs = {
        name: [lap.seconds + lap.training * (rounds_in_epoch - 1) for lap in one.laps[1:]]
        for name, one in results.items()
    }
    speedups = {name: ratios(epochs[_LIGHTNING], times) for name, times in epochs.items()}
    best = {name: max(lap.score for lap in one.laps) for name, one in results.items()}
    show(
        f"{recipe}, batch {work.batch_size}; {work.num_laps - 1} rounds of {work.steps} steps,"
        f" {work.num_laps / rounds_in_epoch:.2g} epochs with the warm-up",
        ("", "s an epoch", "of that, training", "× faster", f"best dev {score}", f"s to {goal}", "s in all", "peak MB"),
        [
            (
                *(name, spread(epochs[name]), spread(training[name]), spread(speedups[name]), f"{best[name]:.4f}"),
                *(_time_to(goal, one), f"{sum(lap.seconds for lap in one.laps):.1f}", memory(one)),
            )
            for name, one in results.items()
        ],
    )
    peak = results[_OURS].megabytes / min(results[name].megabytes for name in (_LIGHTNING, _TUNED))
    gain = best[_OURS] - max(best[_LIGHTNING], best[_TUNED])
    targets = [
        Target(f"{recipe} epoch: × faster than Lightning", speedups[_OURS], "at least", _SPEEDUPS[recipe]),
        Target(f"{recipe}, dev {score}: above Lightning's", [gain], "at least", 0),
        Target(f"{recipe}, peak memory: × Lightning's", [peak], "below", 1),
    ]
    if OPTIONS[recipe]:
        targets.append(Target(f"{recipe} epoch with options: × faster", speedups[with_options], "at least", 3.5))
    return targets


def _time_to(goal: float, result: Result) -> str:
    """Up to the end of the first round that reaches it, the warm-up included."""
    ends = itertools.accumulate(lap.seconds for lap in result.laps)
    return next((f"{end:.1f}" for end, lap in zip(ends, result.laps, strict=True) if lap.score >= goal), "not reached")
