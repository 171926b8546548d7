import gzip
from pathlib import Path

import pytest
import torch
import yaml

import trainkit
from tests.samples import text_classification
from tests.support import assert_same_weights
from trainkit.data.columns.text.vectors import WordVectors, read_vectors
from trainkit.errors import InputError

GLOVE = "the 0.5 -1\n. . . 2 3e-1\n7 4 5\ncafé 6 7\n"
EXPECTED = {"the": [0.5, -1], ". . .": [2, 0.3], "7": [4, 5], "café": [6, 7]}


def read(content, tokens=EXPECTED, name="v.txt", lowercase=True):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    found = read_vectors(Path(name), tokens, lowercase)
    return {token: [round(value, 4) for value in vector.tolist()] for token, vector in found.items()}


@pytest.mark.parametrize(
    "content",
    [
        GLOVE,
        "4 2\n" + GLOVE.replace("\n", " \n"),
        "\ufeff" + GLOVE.replace("\n", "\r\n\r\n"),
        GLOVE.replace(" ", "\t"),
        GLOVE.replace(" ", "  "),
        GLOVE.replace("é", "e\u0301"),
        "New York 0 0\n10 000 0 0\n\u00a0 0 0\n 0 0\n" + GLOVE + "the 9 9\n",
    ],
)
def test_the_ways_to_write_a_file(content):
    assert read(content) == EXPECTED


def test_a_gzipped_file_gives_only_what_is_asked_for():
    assert read(gzip.compress(GLOVE.encode()), ["the", "absent"], "v.txt.gz") == {"the": [0.5, -1]}


def test_a_token_prefers_its_own_letter_case():
    content = "The 1 1\nthe 2 2\nOslo 3 3\nOSLO 4 4\n"
    assert read(content, ["the", "oslo"]) == {"the": [2, 2], "oslo": [3, 3]}
    assert read(content, ["THE", "the", "OSLO"], lowercase=False) == {"THE": [1, 1], "the": [2, 2], "OSLO": [4, 4]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("the,0.5,1\n", ":1: .* is no word vector"),
        (GLOVE + "cut 1\n", ":5: 1 value after 'cut', where the first line says 2"),
        (GLOVE + "long 0.1 0.2 0.3\n", ":5: 3 values after 'long'"),
        ("9 2\n" + GLOVE, ":1: announces 9 vectors, and the file has 4"),
        ("the 0,5 1,5\n", ":1: .*'0,5'"),
        ("a 1 2\nthe 1 nan\n", ":2: 'nan' is no finite number"),
        ("the 1 1e60\n", ":1: '1e60' is no finite number"),
        (b"1 2\nthe \xff\xfe\x80?\n", ":2: not UTF-8"),
    ],
)
def test_a_fault_names_its_line(content, message):
    with pytest.raises(InputError, match=rf"^data\.vectors: v\.txt.*{message}"):
        read(content)


def test_a_rare_token_stays_if_it_has_a_vector(capsys):
    Path("v.txt").write_text(GLOVE, encoding="utf-8")
    vectors = WordVectors(Path("v.txt"))
    assert vectors.fit({"the": 5, "cat": 3, "café": 1, "dog": 1}, True, 2, 9).tokens[-3:] == ["the", "cat", "café"]
    assert "2 numbers for 2 of the vocabulary's 3 tokens, which make up 60%" in capsys.readouterr().err
    with pytest.raises(InputError, match="none of train's tokens, such as 'cat'"):
        vectors.fit({"cat": 3}, True, 2, 9)


@pytest.fixture
def run(tmp_path):
    Path("v.txt").write_text("great 1 2 3\nawful -1 -2 -3\nunused 0 0 0\n")
    data = text_classification.write(tmp_path) | {"vectors": "v.txt", "batch_size": 20}
    Path("run.yaml").write_text(yaml.safe_dump({"data": data, "scheduler": "constant", "trainer": {"out": "run"}}))
    return "run.yaml"


@pytest.mark.parametrize("model", [model["type"] for model in text_classification.MODELS])
def test_the_embedding_starts_from_the_vectors_and_they_are_stored_once(run, model):
    trainkit.train(run, [f"model={model}", "trainer.freeze=encoder.embedding"])
    stored = torch.load("run/best.pt", weights_only=True)
    rows = stored["model"]["encoder.embedding.weight"]
    assert rows[stored["data"]["state"]["vocabulary"].index("great")].tolist() == [1, 2, 3]
    assert stored["data"]["facts"]["vectors"].untyped_storage().nbytes() == 0


def test_a_run_goes_on_without_the_file(run):
    trainkit.train(run, ["trainer.epochs=2", "trainer.out=whole"])
    best = trainkit.train(run, ["trainer.epochs=1"])["best"]
    Path("v.txt").unlink()
    trained = trainkit.load("run")
    assert trained.evaluate()["metrics"] == best["metrics"]
    assert trained.predict([{"text": "great"}])[0]["prediction"] in ("good", "bad")
    trainkit.train(run, ["trainer.epochs=2"], resume=True)
    assert_same_weights(Path("run/last.pt"), Path("whole/last.pt"))


def test_another_width_is_refused(cli, run):
    cli("train", run, "model.embedding_dim=8").assert_refused("model.embedding_dim", "have 3 numbers")
