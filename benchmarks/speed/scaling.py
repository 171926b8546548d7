"""Whole runs of the MLP, with ten times the samples and with ten times the epochs."""

import shutil
from functools import partial

from torch import nn

from benchmarks.speed import ours
from benchmarks.speed.mlp import mlp_work
from benchmarks.speed.race import Clock, Settings, race
from benchmarks.speed.tables import Target, memory, ratios, show, spread
from benchmarks.speed.work import Work


def _whole_runs(work: Work, epochs: int, clock: Clock) -> nn.Module:
    clock.start()
    for _ in range(work.num_laps):
        ours.of_objects(work, epochs=epochs).run()
        shutil.rmtree("run")
        clock.lap()
    return work.model


def run(settings: Settings) -> list[Target]:
    steps, num_laps = 10 if settings.quick else 1000, settings.rounds + 1
    small, large = (mlp_work(size, num_laps, settings.device) for size in (steps, 10 * steps))
    contestants = {
        f"one epoch of {steps:,} steps": partial(_whole_runs, small, 1),
        "ten times the samples": partial(_whole_runs, large, 1),
        "ten times the epochs": partial(_whole_runs, small, 10),
    }
    short, wide, long = (results := race(contestants, num_laps, settings)).values()
    rows = [(name, spread(one.times), memory(one)) for name, one in results.items()]
    show(f"Whole runs of the MLP; {settings.rounds} rounds", ("", "seconds", "peak MB"), rows)
    return [
        Target("ten times the samples: × the time", ratios(wide.times, short.times), "at most", 11),
        Target("ten times the steps: × the time", ratios(long.times, short.times), "at most", 11),
        Target("ten times the steps: × the peak memory", [long.megabytes / short.megabytes], "at most", 1.02),
    ]
