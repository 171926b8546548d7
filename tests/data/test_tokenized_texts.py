import pickle
import zlib
from collections import Counter

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from trainkit.data.cache import Entry, Writer
from trainkit.data.columns.text import tokens
from trainkit.data.columns.text.encoder import TextEncoder, TokenOptions, split_in_bulk
from trainkit.data.columns.text.subwords import hashed_subwords
from trainkit.data.columns.text.tokens import TokenizedTexts, TokenWriter
from trainkit.data.columns.text.vocabulary import shape_of

ENCODER = TextEncoder(TokenOptions(6, True, 1, 100, None))
TEXTS = st.text("aAß1_.'<\u0338\u0d4e \t\n\0\x1c\x85\xa0\u0301\u200d\u0600\u2028\u3000´ﬁ東ก🙂🇩🇪\ud800", max_size=14)


def tokenized(*batches):
    writer = TokenWriter(out := Writer(None), len(batches[0][0]), ENCODER.max_length)
    for rows in batches:
        writer.add_texts([text for row in rows for text in row])
    writer.flush()
    return TokenizedTexts.of(Entry(out.arrays_in_memory(), None), len(batches[0][0]))


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.tuples(TEXTS, TEXTS), min_size=2, max_size=6))
def test_in_bulk_the_tokens_are_those_of_each_text_alone(rows):
    found = tokenized(rows[:1], rows[1:])
    assert list(zip(found, found.num_cut, strict=True)) == list(map(ENCODER.split, rows))
    assert split_in_bulk(ENCODER, list(zip(*rows, strict=True))) == (list(found), found.num_cut.sum())


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.text("aAß1é東🙂\ud800", min_size=1, max_size=30), min_size=1, max_size=4), st.booleans())
@example(["Cat", "a" * 22, "b" * 23, "abcdefghijklmnopqrstuvwxyz"], True)
def test_subwords_are_the_checksums_of_a_shape_and_of_runs(words, lowercase):
    for word, found in zip(words, hashed_subwords(words, lowercase, 9973).tolist(), strict=True):
        marked = f"<{word.casefold() if lowercase else word}>"
        runs = [marked[start : start + size] for size in (3, 4, 5) for start in range(len(marked) - size + 1)]
        numbers = [1 + zlib.crc32(piece.encode(errors="surrogatepass")) % 9972 for piece in (shape_of(word), *runs)]
        assert found == (numbers + [0] * 24)[:24]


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
