"""Compares a result with the one that the release gave."""

import math


def differences(expected, found, where=""):
    """A dict may have gained keys. Numbers may differ by rounding, since processors do."""
    if isinstance(expected, dict) and isinstance(found, dict):
        missing = [f"{where}/{key} is gone" for key in expected if key not in found]
        kept = (differences(expected[key], found[key], f"{where}/{key}") for key in expected if key in found)
        return missing + [line for lines in kept for line in lines]
    if isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        pairs = enumerate(zip(expected, found, strict=True))
        return [line for place, pair in pairs for line in differences(*pair, f"{where}/{place}")]
    if isinstance(expected, float) and isinstance(found, int | float):
        # The release rounds a prediction to seven digits. A wider bound would pass any for a target like a timestamp.
        relative, absolute = (5e-7, 1e-3) if where.endswith("/prediction") else (1e-4, 1e-5)
        is_same = math.isclose(expected, found, rel_tol=relative, abs_tol=1e-12 if "/lr" in where else absolute)
    else:
        is_same = expected == found
    return [] if is_same else [f"{where} was {expected!r} and is {found!r}"]
