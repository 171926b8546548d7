"""Many texts take other paths than a few do, which must give the same."""

from pathlib import Path

import pytest
import torch

import trainkit
from trainkit.inference.by_length import _batches

WORDS = ["good", "Bad,", "BAD", "café", "東京", "=1", 'a""b', "12", "unheard"]
TEXTS = [" ".join(WORDS[n * k % 9] + "s" * (n % 5 == k) for k in range(n % 11)) for n in range(60)]


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = (f'{n % 3},"{text}","{TEXTS[-n]}"\n' for n, text in enumerate(TEXTS))
    Path("rows.csv").write_text("label,text,other\n" + "".join(rows), encoding="utf-8")
    Path("run.yaml").write_text("data: {type: text_classification, train: rows.csv, label: label, max_length: 9}")


def in_bulk(monkeypatch):
    monkeypatch.setattr("trainkit.data.readers.tables.batch.LEAST_FOR_ARROW", 1)
    monkeypatch.setattr("trainkit.data.columns.text.encoder.LEAST_IN_BULK", 0)


def trained(out, *overrides):
    trainkit.train("run.yaml", [f"trainer.out={out}", "trainer.max_steps=4", *overrides])
    return trainkit.load(out)


def test_cold_warm_and_no_cache_give_the_same_weights(cache, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TRAINKIT_CACHE", "off")
        expected = trained("none").model.state_dict()
    in_bulk(monkeypatch)
    for out in ("cold", "warm"):
        torch.testing.assert_close(trained(out).model.state_dict(), expected, rtol=0, atol=0)
        monkeypatch.setattr("trainkit.tasks.text_classification.rows.read_batches", None)


@pytest.mark.parametrize("overrides", [[], ["data.type=sentence_pair", "data.text=text", "data.text_pair=other"]])
def test_a_file_gets_the_predictions_of_its_records(overrides, monkeypatch, capsys):
    model = trained("run", *overrides)
    records = list(model.predict_file("rows.csv"))
    expected = model.predict([{"text": one["text"], "other": one["other"]} for one in records], probabilities=True)
    in_bulk(monkeypatch)
    monkeypatch.setattr("trainkit.inference.by_length._ROWS_AT_ONCE", 25)
    monkeypatch.setattr("trainkit.models.text.text_cnn.TextCNN.tokens_at_once", 40)
    monkeypatch.setattr("trainkit.models.text.token_encoder._LEAST_REPEATING", 1)
    monkeypatch.setattr("trainkit.tasks.text_classification.base.TextTask._texts_in", None)
    capsys.readouterr()
    found = list(trainkit.load("run").predict_file("rows.csv", probabilities=True))
    assert capsys.readouterr().err.count("long texts are cut") == 1
    assert [row["text"] for row in found] == [text.replace('""', '"') for text in TEXTS]
    assert [row["probabilities"] for row in found] == [pytest.approx(one["probabilities"], 1e-5) for one in expected]


def test_a_batch_size_that_was_set_holds():
    model, sizes = trained("run", "data.eval_batch_size=25"), []
    model.model.register_forward_hook(lambda _, __, output: sizes.append(len(output)))
    list(model.predict_file("rows.csv"))
    assert sizes == [25, 25, 10]


def test_batches_hold_so_many_tokens_with_their_padding_or_one_text():
    assert list(_batches([2, 30, 0, 5, 4, 2, 3], most=10)) == [[1], [3, 4], [6, 0, 5], [2]]
