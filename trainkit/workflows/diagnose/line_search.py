"""Finds the best rate along one direction by fitting parabolas."""

import math
from collections.abc import Callable

LineSearch = Callable[[Callable[[float], float], float, float, float], float]
"""From the loss as a function of the rate, the loss and the slope at rate 0, and a first guess, to a rate."""

_MOST_PASSES = 8


def quadratic_search(loss_at: Callable[[float], float], loss: float, slope: float, start: float) -> float:
    """Each parabola has the loss and slope at 0, and goes through the latest trial. On a quadratic, one is exact."""
    tried, rate, too_far = {0.0: loss}, start, math.inf
    for number in range(_MOST_PASSES):
        tried[rate] = found if math.isfinite(found := loss_at(rate)) else math.inf
        rise = tried[rate] - loss - slope * rate
        fitted = -slope * rate**2 / (2 * rise) if rise > 0 else math.inf
        if number and abs(fitted - rate) < 0.02 * rate:
            # A start that is this close may win by rounding alone, and the fit is the more exact.
            return rate if loss - tried[rate] >= 0.999 * (loss - min(tried.values())) else _lowest(tried)
        if tried[rate] > min(tried.values()) and rate > _lowest(tried):
            too_far = min(too_far, rate)
        fitted = min(max(fitted, rate / 30), rate * 30)
        rate = fitted if fitted < too_far else (_lowest(tried) + too_far) / 2
    return _lowest(tried)


def _lowest(tried: dict[float, float]) -> float:
    return min(tried, key=tried.__getitem__)
