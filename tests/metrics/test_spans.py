import math
import random

import pytest
import torch
from seqeval.metrics import f1_score
from seqeval.metrics.sequence_labeling import get_entities
from torch.nn.utils.rnn import pad_sequence

from trainkit.errors import InputError
from trainkit.heads.spans import spans_of
from trainkit.metrics.spans import SpanF1
from trainkit.tasks.sequence_labeling.tags import Tagset


def random_tags(prefixes, types, seed):
    """Without regard to any scheme, as a bad model gives them."""
    generator = random.Random(seed)
    tags = ["O", *(f"{prefix}-{kind}" for prefix in prefixes for kind in types)]
    return [generator.choices(tags, k=1 + number % 9) for number in range(200)]


def score(tagset, true, predicted):
    target = pad_sequence([torch.tensor(tagset.encode(tags)) for tags in true], True, -100)
    decided = pad_sequence([torch.tensor(tagset.encode(tags)) for tags in predicted], True)
    metric = SpanF1(tagset.labels)
    return metric.compute(metric.update(torch.nn.functional.one_hot(decided, len(tagset.labels)).float(), target))


@pytest.mark.parametrize("prefixes", ["BI", "IE", "BIES"])
def test_spans_agree_with_seqeval(prefixes):
    for tags in random_tags(prefixes, ["PER", "creative-work"], 0):
        assert [(kind, start, end - 1) for start, end, kind in spans_of(tags)] == get_entities(tags)


@pytest.mark.parametrize("prefixes", ["BI", "BIES"])
@pytest.mark.parametrize("unseen", [(), ("I-Z",), ("B-A", "B-Z", "I-Z", "E-Z", "S-Z")])
def test_f1_agrees_with_seqeval(prefixes, unseen):
    true = random_tags(prefixes, "AZ", 1)
    predicted = [[tag if tag not in unseen else "O" for tag in tags] for tags in random_tags(prefixes, "AZ", 2)]
    tagset = Tagset(sorted({tag for tags in predicted for tag in tags}), [True, False])
    found = score(tagset, true, predicted)
    if unseen:  # seqeval still credits the right span under other tags, such as I-A for B-A
        hits = sum(
            len({span for span in spans_of(one) if set(unseen).isdisjoint(one[span[0] : span[1]])} & {*spans_of(two)})
            for one, two in zip(true, predicted, strict=True)
        )
        assert found == pytest.approx(2 * hits / sum(len(get_entities(tags)) for tags in true + predicted))
    else:
        assert found == pytest.approx(f1_score(true, predicted))


def test_a_type_that_train_lacks_is_missed_as_in_seqeval():
    true, predicted = random_tags("BI", "AYZ", 3), random_tags("BI", "A", 4)
    assert score(Tagset(["B-A", "I-A", "O"], [True, False]), true, predicted) == pytest.approx(
        f1_score(true, predicted)
    )


def test_nan_scores_are_no_decision():
    metric = SpanF1(["B-A", "O"])
    assert math.isnan(metric.compute(metric.update(torch.full((1, 1, 2), torch.nan), torch.tensor([[0]]))))


def test_plain_tags_are_refused():
    with pytest.raises(InputError, match="use accuracy"):
        SpanF1(["NOUN", "VERB"])
