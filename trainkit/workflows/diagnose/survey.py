"""Measures every layer on one batch after another."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from torch import nn

from trainkit.engine.batches.loader import make_loader
from trainkit.engine.batches.loading import Loaded
from trainkit.engine.devices.randomness import isolated
from trainkit.errors import RunError
from trainkit.training.trainer import Trainer
from trainkit.workflows.diagnose.curvature import bend_along, detached_outputs, gauss_newton_rate, rate_to_move
from trainkit.workflows.diagnose.directions import Direction
from trainkit.workflows.diagnose.line_search import LineSearch
from trainkit.workflows.diagnose.surface import Surface, Vector, dot, norm

Layers = Mapping[str, Mapping[str, nn.Parameter]]

MOST_DRAWS = 10
_MEASURES = ("gradient_norm", "h_norm", "cosine", "estimate", "gauss_newton", "rate", "loss_drop")


class Readings:
    """One layer's numbers from every iteration, and how often there was none, by reason."""

    def __init__(self) -> None:
        self.values: dict[str, list[float]] = defaultdict(list)
        self.flags: Counter[str] = Counter()

    def add(self, name: str, value: float | str | None) -> None:
        if isinstance(value, str):
            self.flags[value] += 1
        elif value is not None and math.isfinite(value):
            self.values[name].append(value)

    def median(self, name: str) -> float | None:
        return statistics.median(self.values[name]) if self.values[name] else None

    def summary(self) -> dict[str, Any]:
        spread = {name: _quartiles(self.values[name]) for name in _MEASURES if self.values[name]}
        return {name: self.median(name) for name in _MEASURES} | {"spread": spread, "flags": dict(self.flags)}


def _quartiles(values: list[float]) -> list[float]:
    return statistics.quantiles(values, method="inclusive")[::2] if len(values) > 1 else values * 2


def batches(trainer: Trainer, seed: int) -> Generator[Loaded, None, None]:
    """Training batches without end, apart from the trainer's own place in its data."""
    batching = replace(trainer.batching, workers=0)
    with closing(make_loader(trainer.train_set, batching, seed, trainer.options.micro_batch_size)) as loader:
        while True:
            yield (loaded := loader.read())
            loader.advance(loaded)


@dataclass
class Survey:
    trainer: Trainer
    layers: Layers
    direction: Direction
    should_stop: Callable[[], bool]

    def __post_init__(self) -> None:
        self.parameters = {name: parameter for layer in self.layers.values() for name, parameter in layer.items()}
        self.readings, self.overall = {name: Readings() for name in self.layers}, Readings()
        self._batches = enumerate(batches(self.trainer, self.trainer.seed))

    def draw(self) -> Surface:
        for _ in range(MOST_DRAWS):
            number, loaded = next(self._batches)
            with isolated(self.trainer.seed, "diagnose", number, device=self.trainer.device):
                surface = Surface(self.trainer.train_step, self.parameters, loaded)
            loss, gradient = surface.gradient()
            if math.isfinite(loss + norm(gradient)):
                return surface
        raise RunError(
            f"the loss or its gradient was not finite on {MOST_DRAWS} batches in a row; `trainkit check` may tell why"
        )

    def estimate(self, surface: Surface, with_bend: bool = True) -> dict[str, float | None]:
        """Records what curvature says, and returns each layer's best first guess at a rate."""
        gradient = surface.gradient()[1]
        direction = self.direction(gradient, self.parameters)
        bend = bend_along(surface, gradient, direction) if with_bend and norm(gradient) * norm(direction) else None
        self.overall.add("estimate", bend.estimate(gradient, direction) if bend else None)
        outputs, guesses = detached_outputs(surface), dict[str, float | None]()
        for name, layer in self.layers.items():
            if self.should_stop():
                break
            readings, own, step = self.readings[name], _part(gradient, layer), _part(direction, layer)
            readings.add("gradient_norm", norm(own))
            slope = dot(step, gradient)
            guesses[name] = gauss_newton_rate(surface, outputs, step, slope) if slope < 0 else None
            readings.add("gauss_newton", guesses[name])
            readings.add("whole_move", rate_to_move(surface, step, 1) if slope < 0 else None)
            if bend and norm(own):
                size, estimate = norm(_part(bend.h, layer)), bend.estimate(gradient, step)
                readings.add("h_norm", size)
                readings.add("cosine", dot(own, bend.h) / (norm(own) * size) if size else None)
                readings.add("estimate", estimate)
                guesses[name] = guesses[name] or (estimate if isinstance(estimate, float) else None)
        return guesses

    def measure(self, surface: Surface, guesses: Mapping[str, float | None], search: LineSearch, strict: bool) -> None:
        """Keeps every layer's step, or with `strict` the one that gives the lowest loss."""
        point: tuple[float, Vector, Vector] | None = None
        best: tuple[float, Vector, float] = (0.0, {}, 0.0)
        for name, layer in self.layers.items():
            if self.should_stop():
                break
            if point is None:
                loss, found = surface.gradient()
                point = (loss, found, self.direction(found, self.parameters))
            loss, gradient, direction = point
            step = _part(direction, layer)
            if not (slope := dot(step, gradient)) < 0:
                self.readings[name].add("rate", "no_descent" if norm(_part(gradient, layer)) else "zero_derivative")
                continue
            loss_at = cache(partial(surface.loss_at, step))
            rate = float(search(loss_at, loss, slope, guesses.get(name) or 0.1 * (abs(loss) or 1) / -slope))
            if not (drop := loss - loss_at(rate) if rate else 0.0) > 0:
                self.readings[name].add("rate", "no_descent")
                continue
            self.readings[name].add("rate", rate)
            self.readings[name].add("loss_drop", drop)
            if not strict:
                surface.move(step, rate)
                point = None
            elif drop > best[0]:
                best = (drop, step, rate)
        surface.move(*best[1:])


def _part(vector: Vector, layer: Mapping[str, Any]) -> Vector:
    return {name: vector[name] for name in layer if name in vector}
