import gzip
import math
from pathlib import Path

import pytest
import torch
import yaml

import trainkit
from tests.samples.language_modeling import MODELS, write
from trainkit.data.columns.text import corpus
from trainkit.errors import InputError
from trainkit.models.text.gpt import Gpt
from trainkit.tasks.language_modeling.task import LanguageModeling

TEXT = "one line\n\n\n  東京 и 🙂\t.\nthe end, unended"


def fitted(content=TEXT, name="train.txt", **options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    task = LanguageModeling(Path(name), **options)
    task.fit()
    return task


def targets(task, dataset):
    return "".join(("?" + task.encoder.characters)[number] for _, target in dataset for number in target)


def runner(task):
    torch.manual_seed(0)
    model = Gpt(task.facts()["vocab_size"], 8, 1, 2)
    return torch.no_grad()(lambda samples: model(**task.collate(samples)[0]))


@pytest.mark.parametrize(
    ("content", "name", "encoding"),
    [
        (TEXT, "a.txt", "utf-8"),
        ("\ufeff" + TEXT.replace("\n", "\r\n"), "a.txt", "utf-8"),
        (gzip.compress(TEXT.encode(), mtime=0), "a.txt.gz", "utf-8"),
        (TEXT.encode("utf-16"), "a.txt", "utf-16"),
    ],
)
def test_every_character_is_a_target_once(content, name, encoding):
    task = fitted(content, name, encoding=encoding, context_length=7)
    assert targets(task, task.read(Path(name))) == TEXT


def test_shares_are_the_tail_and_teach_no_character(capsys):
    task = fitted("ab\nab\nab\nab\nab\nb\nxab", dev=0.2, test=0.1)
    assert task.encoder.characters == "\nab"
    assert [targets(task, task.dataset(split)) for split in ("dev", "test")] == ["\nb\n?", "ab"]
    assert "train.txt:7: train lacks 1 character ('x')" in capsys.readouterr().err
    assert [task.places(split)[1] for split in task.splits] == [{1, 2, 3, 4, 5}, {5, 6, 7}, {7}]


def test_training_windows_move_and_stay_inside_train():
    task = fitted("abcdefghijklmnopqrst", dev=0.2, context_length=4)
    torch.manual_seed(0)
    seen = {targets(task, [window]) for _ in range(50) for window in task.dataset("train")}
    assert seen == {"abcdefghijklmnop"[start : start + 4] for start in range(13)}


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "data.train: train.txt is empty"),
        ("a", {"dev": 0.1}, "data.dev: cannot hold out 0.1 of 1 character"),
        ("abcd", {"dev": 0.5, "test": 0.5}, "nothing to train on"),
        ("a\nb\né".encode("latin-1"), {}, "data.encoding: train.txt:3"),
        ("abc".encode("utf-16-le"), {}, "data.encoding: train.txt:1"),
        ('{"text": "a"}', {"name": "train.jsonl"}, "is a table"),
    ],
)
def test_a_mistake_is_named(content, options, message):
    with pytest.raises(InputError, match=message):
        fitted(content, **options)


def test_a_continuation_depends_on_its_record_alone():
    task = fitted(context_length=5, continuation_length=12)
    records = [{"text": "one"}, {"text": "one "}, {"Text": "Ω" * 20}, {"text": None}, {}]
    found = [result["prediction"] for result in task.predict(records, runner(task))]
    assert found == [task.predict([record], runner(task))[0]["prediction"] for record in records]
    assert len(set(found)) == 4 and all(len(text) == 12 and set(text) <= set(TEXT) for text in found)
    with pytest.raises(InputError, match="record 1: no column 'text'"):
        task.predict([{"prompt": "one"}], runner(task))


@pytest.mark.parametrize(("temperature", "share"), [(0, 1), (0.5, 0.9), (1, 0.75)])
def test_temperature_sharpens_the_draw(temperature, share):
    task = fitted("a", continuation_length=1000, temperature=temperature)
    (result,) = task.predict([{"text": ""}], lambda _: torch.tensor([[[99.0, 0.25, 0.75]]]).log())
    assert result["prediction"].count("a") / 1000 == pytest.approx(share, abs=0.04)


def test_prompts_are_lines_or_rows():
    task = fitted()
    Path("new.txt").write_text("a \n\nb")
    Path("piped").write_text('{"id": 1, "text": "a "}\n')
    assert list(task.records(Path("new.txt"))) == [(1, {"text": "a "}), (2, {"text": ""}), (3, {"text": "b"})]
    assert list(task.records(Path("piped"))) == [(1, {"id": 1, "text": "a "})]


def test_dev_loss_is_per_character_at_any_batch_size(cli, tmp_path):
    data = write(tmp_path) | {"context_length": 14}  # as many as there are tokens, and the last window is short
    config = {"data": data, "model": MODELS[0], "optimizer": {"lr": 0.02}, "trainer": {"epochs": 2, "out": "run"}}
    Path("run.yaml").write_text(yaml.safe_dump(config))
    scores = cli("train", "run.yaml", "--json").json["best"]["metrics"]
    characters = torch.load("run/best.pt", weights_only=True)["data"]["state"]["characters"]
    stream = torch.tensor([characters.index(one) + 1 for one in "\n" + Path(data["dev"]).read_text()])
    model = trainkit.load("run").model
    logits = torch.cat([model(window[None])[0] for window in stream[:-1].split(14)])
    expected = torch.nn.functional.cross_entropy(logits, stream[1:]).item()
    assert expected < 1.2
    assert scores == pytest.approx({"loss": expected, "perplexity": math.exp(expected)}, rel=1e-5)
    assert trainkit.load("run", ["data.eval_batch_size=3"]).evaluate()["metrics"] == pytest.approx(scores, rel=1e-5)


@pytest.mark.parametrize("suffix", [".tsv", ".tab"])
def test_a_table_has_the_suffixes_that_it_has_for_other_tasks(suffix):
    path = Path(f"pairs{suffix}")
    path.write_text("prompt\tresponse\nhi\tthere\n")
    assert LanguageModeling(path).files.samples("train") == [(2, "hi", "there")]


def test_a_corpus_is_the_same_in_small_blocks_and_from_the_cache(cache, monkeypatch, capsys):
    monkeypatch.setattr(corpus, "_BLOCK", 50)
    text = TEXT + "".join(chr(0x4E00 + n) + "\n" * (n % 9 == 0) for n in range(300)) + "\n" + "x" * 120 + "\nΩ."
    notes = []
    for _ in ("cold", "warm"):
        task = fitted(text, dev=0.01, context_length=7)
        assert targets(task, task.read(Path("train.txt"))) == text.replace("Ω", "?")
        passage = task.files.samples("train").passage
        assert passage.codes.dtype == "uint16"
        assert [line for lines in passage.lines() for line in lines] == [n[:50] for n in text[:-5].splitlines(True)]
        notes.append((capsys.readouterr().err, task.state_dict()["seen"]["filters"][0][1].tolist()))
        monkeypatch.setattr(corpus, "read_blocks", None)
    assert notes[0] == notes[1]
    assert f"train.txt:{text.count(chr(10)) + 1}: train lacks 1 character ('Ω')" in notes[0][0]
