"""How large a lead chance alone can give: the half-width of a 95% interval for a difference of two scores."""

import math
import statistics
from collections.abc import Sequence

_FEW_DEGREES = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776}


def margin_over_seeds(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Of two means, whose seeds are taken to scatter alike. None with one seed each."""
    if (degrees := len(first) + len(second) - 2) < 1:
        return None
    squares = sum(statistics.pvariance(scores) * len(scores) for scores in (first, second))
    return student(degrees) * math.sqrt(squares / degrees * (1 / len(first) + 1 / len(second)))


def margin_over_samples(first: Sequence[float], second: Sequence[float]) -> float:
    """The jackknife: each has the scores of one model on the same data, less each of its parts in turn."""
    differences = [one - other for one, other in zip(first, second, strict=True)]
    degrees = len(differences) - 1
    return student(degrees) * math.sqrt(degrees * statistics.pvariance(differences))


def margin_over_folds(first: Sequence[float], second: Sequence[float]) -> float:
    """Fold by fold, and widened for the training rows that folds share, as in Nadeau and Bengio (2003)."""
    differences = [one - other for one, other in zip(first, second, strict=True)]
    degrees = len(differences) - 1
    return student(degrees) * math.sqrt(statistics.variance(differences) * (1 / len(differences) + 1 / degrees))


def student(degrees: int) -> float:
    """The 97.5% quantile of Student's t, to three digits."""
    return _FEW_DEGREES.get(degrees) or 1.96 + 2.372 / degrees + 2.823 / degrees**2 + 2.9 / degrees**3
