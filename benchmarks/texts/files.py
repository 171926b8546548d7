"""Made-up prose: words whose frequencies follow Zipf's law, some with a capital, an accent or punctuation."""

import csv
from collections.abc import Iterator
from pathlib import Path

import numpy as np

_NUM_WORDS, _AT_ONCE = 200_000, 10_000


def sentences(count: int, seed: int = 0) -> Iterator[str]:
    """Of 5 to 25 words."""
    draw = np.random.default_rng(0)
    letters = "".join(draw.choice([*"etaoinshrdlucmfwypvbgk" * 20, "é"], 12 * _NUM_WORDS))
    words = [letters[12 * rank : 12 * rank + min(2 + rank.bit_length() // 2, 12)] for rank in range(_NUM_WORDS)]
    forms = np.array(
        [words, [word.title() for word in words], *([word + mark for word in words] for mark in ",.")], object
    )
    shares, draw = np.cumsum(1 / np.arange(1, _NUM_WORDS + 1) ** 1.1), np.random.default_rng(seed + 1)
    for start in range(0, count, _AT_ONCE):
        size = min(_AT_ONCE, count - start)
        ranks = np.searchsorted(shares, draw.random((size, 25)) * shares[-1])
        rows = forms[draw.choice(4, ranks.shape, p=[0.8, 0.1, 0.05, 0.05]), ranks].tolist()
        yield from (" ".join(row[:length]) for row, length in zip(rows, draw.integers(5, 26, size), strict=True))


def write_labeled(path: Path, count: int, seed: int = 0) -> None:
    """A CSV, or else lines of `label text`."""
    rows = ((len(text) % 4, text) for text in sentences(count, seed))
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".csv":
            csv.writer(file).writerow(["label", "text"])
            csv.writer(file).writerows(rows)
        else:
            file.writelines(f"{label} {text}\n" for label, text in rows)


def write_corpus(path: Path, size: int) -> None:
    """At least `size` bytes. Its sentences recur, and its lines do not."""
    some, draw = np.array([text.encode() for text in sentences(100_000)], object), np.random.default_rng(0)
    with path.open("wb") as file:
        while file.tell() < size:
            file.writelines(b" ".join(row) + b"\n" for row in draw.choice(some, (_AT_ONCE, 2)).tolist())
