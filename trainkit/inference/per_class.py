"""Scores per class, and the commonest confusions."""

from collections import Counter
from typing import Any

from trainkit.heads.head import Pair

_MOST_CONFUSIONS = 10


def per_class(pairs: Counter[Pair]) -> dict[str, Any]:
    actual, predicted = Counter[str | None](), Counter[str | None]()
    for (true, guess), count in pairs.items():
        actual[true] += count
        predicted[guess] += count
    classes = {
        name: {
            "precision": pairs[name, name] / predicted[name] if predicted[name] else None,
            "recall": pairs[name, name] / actual[name] if actual[name] else None,
            "f1": 2 * pairs[name, name] / (actual[name] + predicted[name]),
            "support": actual[name],
        }
        for name in sorted(name for name in actual + predicted if name is not None)
    }
    wrong = [
        {"true": true, "predicted": guess, "count": n} for (true, guess), n in pairs.most_common() if true != guess
    ]
    return {"classes": classes, "confusions": wrong[:_MOST_CONFUSIONS]}
