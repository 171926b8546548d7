"""Tasks that a user wrote for the release go through every command."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

WORDS = {"banana": "a", "Papaya": "a", "moon": "o", "lava": "a", "cocoon": "o", "Solo": "o", "mama": "a"}
TRUST = "--trust-code"


@pytest.fixture(autouse=True)
def _files(_clean_slate):
    shutil.copy(Path(__file__).parents[1] / "fixtures" / "release_tasks.py", "my_tasks.py")
    Path("words.txt").write_text("".join(f"{word} {label}\n" for word, label in WORDS.items()) * 4)


def train(cli, **sections):
    config = {"imports": ["./my_tasks.py"], "trainer": {"epochs": 12, "out": "run"}} | sections
    Path("run.yaml").write_text(yaml.safe_dump(config))
    assert cli("check", "run.yaml", "--json").json["ok"]
    best = cli("train", "run.yaml", "--json").json["best"]["metrics"]
    assert best["accuracy"] == 1
    assert cli("eval", "run", TRUST, "--json").json["metrics"] == pytest.approx(best)
    return yaml.safe_load(Path("run/config.yaml").read_text())


def predict(cli, *arguments):
    result = cli("predict", "run", *arguments, TRUST)
    assert result.status == 0, result.err
    return [json.loads(line) for line in result.out.splitlines()]


def export(cli, format):
    result = cli("export", "run", "--format", format, "--output", format, TRUST)
    assert result.status == 0, result.err
    return json.loads(Path(format, f"model.{format}.json").read_text())


def test_a_task_with_only_the_required_members(cli):
    model, optimizer = {"type": "mlp", "hidden": []}, {"type": "sgd", "lr": 5}
    train(cli, data="signs", model=model, optimizer=optimizer, loss="cross_entropy", metrics=["accuracy"])
    assert cli("train", "run", "--resume", "trainer.epochs=13", TRUST, "--json").json["steps"] == 13
    cli("predict", "run", "words.txt", TRUST).assert_refused("predict")
    assert export(cli, "safetensors")["data"]["state"] == {"scale": 32}


def test_a_task_with_every_optional_member(cli):
    config = train(cli, data={"type": "words", "train": "words.txt"})
    assert (config["model"]["hidden"], config["optimizer"]["lr"]) == ([4], 0.1)
    by_class = cli("eval", "run", "--data", "words.txt", "--by-class", TRUST, "--json").json["classes"]
    assert {label: scores["support"] for label, scores in by_class.items()} == {"a": 16, "o": 12}
    rows = predict(cli, "--split", "dev", "--probabilities")
    assert {row["word"]: row["prediction"] for row in rows} == WORDS and len(rows) == 7
    assert all(row["probabilities"][row["label"]] > 0.5 for row in rows)
    assert export(cli, "onnx")["encoding"]["state"]["labels"] == ["a", "o"]
    assert cli("report", "run", "--output", "report.html", TRUST).status == 0

    Path("words.txt").rename("new.txt")
    assert [row["prediction"] for row in predict(cli, "new.txt")] == [*WORDS.values()] * 4


def test_a_model_brings_its_own_encoder_to_it(cli):
    config = train(cli, data={"type": "words", "train": "words.txt"}, model="vowel_net")
    assert config["optimizer"]["type"] == "sgd"
    assert export(cli, "safetensors")["data"]["state"]["letters"] == "aeiou"
    assert {row["word"]: row["prediction"] for row in predict(cli, "words.txt")} == WORDS
