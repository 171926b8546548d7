import json
from pathlib import Path

import pytest
import torch

from trainkit.errors import InputError
from trainkit.models.text.esim import Esim
from trainkit.tasks.sentence_pair.task import SentencePair

PAIRS = [("A dog runs", "a dog moves", "yes"), ("A cat", "No cat sits here", "no"), ("Hm", "Well", "-")] * 2


def fitted(name="pairs.jsonl", rows=PAIRS, header=("sentence1", "sentence2", "gold_label"), **options):
    if name.endswith(".jsonl"):
        lines = [json.dumps({"votes": ["yes"], **dict(zip(header, row, strict=True))}) for row in rows]
    else:
        lines = ["\t".join(row) for row in (header, *rows)]
    Path(name).write_text("\n".join(lines))
    task = SentencePair(Path(name), **options)
    task.fit()
    return task


def inputs(task, pairs):
    return task.collate([((tuple(first.split()), tuple(second.split())), None) for first, second in pairs])[0]


@pytest.mark.parametrize("name", ["pairs.jsonl", "pairs.txt"])
def test_a_gold_label_of_a_dash_is_no_label(name, capsys):
    task = fitted(name)
    assert task.dataset("train").targets == [1, 0, 1, 0]
    assert "dropped 2 rows" in capsys.readouterr().err
    assert len(list(task.records(Path(name)))) == 6


def test_a_dash_in_another_column_is_a_label():
    task = fitted("pairs.tsv", header=("a", "b", "sign"), text="a", text_pair="b", label="sign")
    assert task.facts()["labels"] == ["-", "no", "yes"]


def test_tokens_match_by_spelling_even_if_unknown():
    batch = inputs(fitted(), [("Oslo Rome", "Bern oslo dog"), ("", "dog")])
    assert batch["tokens"].shape == (2, 2, 3)
    assert batch["matches"].nonzero().tolist() == [[0, 0, 1]]


def test_a_prediction_depends_on_neither_padding_nor_the_batch():
    task, pairs = fitted(), [("", ""), ("a dog", ""), ("cat", "a cat sits here a dog runs"), ("a dog runs", "dog")]
    torch.manual_seed(0)
    model = Esim(task.facts()["vocab_size"], task.facts()["num_subwords"], 2, 8, 8).eval()
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    alone = torch.cat([model(**inputs(task, [pair])) for pair in pairs])
    torch.testing.assert_close(model(**inputs(task, pairs)), alone, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text_pair": "Sentence 1"}, r"^data\.text_pair: .*column of data\.text too"),
        ({"text_pair": "hypothesis"}, r"^data\.text_pair: .*no column 'hypothesis'"),
        ({"name": "pairs.txt", "header": ("a", "b", "c")}, r"^data\.text: .*no column 'sentence1'"),
        ({"rows": [("a", "", "yes"), ("b", "", "no")]}, r"^data\.text_pair: .*empty in every row"),
        ({"format": "lines"}, r"^data\.format: .*only one text"),
    ],
)
def test_mistakes_blame_their_key(options, message):
    with pytest.raises(InputError, match=message):
        fitted(**options)
