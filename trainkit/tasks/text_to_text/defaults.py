"""The defaults that follow from the training rows."""

from collections.abc import Sequence
from typing import Any

from trainkit.tasks.text_to_text.samples import Row

_PROSE_WORDS, _PROSE_VOCABULARY = 4, 200
_MANY_ROWS = 50_000


def metrics_for(rows: Sequence[Row]) -> list[Any]:
    """A sentence can be put in many ways. Anything else is right or wrong, token by token."""
    texts = [row.target.split() for row in rows]
    words = sum(map(len, texts)) / len(texts)
    if words >= _PROSE_WORDS and len(set().union(*texts)) > _PROSE_VOCABULARY:
        return ["chrf", "bleu"]
    return [{"type": "token_error_rate", "characters": words < 1.5}, "exact_match"]


def sized_defaults(num_rows: int, num_tokens: int) -> dict[str, Any]:
    """A small set gets small batches, or its run would end after too few steps to learn."""
    batch_tokens = max(min(num_tokens // 100, 1024), 8 * num_tokens // num_rows)
    return {
        "data": {"batch_tokens": batch_tokens},
        "model": {"type": "seq2seq", "dropout": 0.0 if num_rows > _MANY_ROWS else 0.1},
    }


def epochs_for(num_rows: int) -> int:
    return int(min(max(round(1400 / num_rows**0.5), 3), 40))
