import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trainkit.data.cache import Entry, Writer
from trainkit.data.columns.text import tokens
from trainkit.data.columns.text.encoder import TextEncoder, TokenOptions
from trainkit.data.columns.text.tokens import TokenizedTexts, TokenWriter

ENCODER = TextEncoder(TokenOptions(6, True, 1, 100, None))
TEXTS = st.text("aAß1_.'<\u0338\u0d4e \t\n\0\x1c\x85\xa0\u0301\u200d\u0600\u2028\u3000´ﬁ東ก🙂🇩🇪\ud800", max_size=14)


def tokenized(*batches):
    writer = TokenWriter(out := Writer(None))
    for rows in batches:
        writer.add_texts([text for row in rows for text in row], len(rows[0]), ENCODER.max_length)
    return TokenizedTexts.of(Entry(out.arrays_in_memory(), None), len(batches[0][0]))


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.tuples(TEXTS, TEXTS), min_size=2, max_size=6))
def test_in_bulk_the_tokens_are_those_of_each_text_alone(rows):
    found = tokenized(rows[:1], rows[1:])
    assert list(zip(found, found.num_cut, strict=True)) == list(map(ENCODER.split, rows))


@pytest.mark.parametrize("lowercase", [True, False])
def test_counts_stay_exact_in_little_memory(monkeypatch, lowercase):
    monkeypatch.setattr(tokens, "_MOST_REMEMBERED_BYTES", 3000)
    monkeypatch.setattr(tokens, "MOST_COUNTED", 20)
    monkeypatch.setattr(tokens, "_ROWS_AT_ONCE", 64)
    numbers = np.random.default_rng(0).zipf(1.3, (500, 8))
    rows = [(" ".join(f"{'wW'[place % 2]}{number}" for place, number in enumerate(row)),) for row in numbers]
    counts = Counter(word for (text,) in rows[::3] for word in (text.lower() if lowercase else text).split()[:6])
    part = pickle.loads(pickle.dumps(tokenized(rows[:200], rows[200:])[::3]))
    assert part.counts(lowercase, 20) == dict(sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))[:20])
    assert part.counts(lowercase, most=10_000) == counts
