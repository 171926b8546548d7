"""What a command must not write over, and what it outlasts."""

import os
import sys
from pathlib import Path

import pytest

from tests.support import contents, rows, summary
from trainkit.workflows.comparison.sweep_record import goes_on

TABLE = "x,label\n" + "".join(f"{n},{'ab'[n % 2]}\n" for n in range(30))


def trained_on(cli, name):
    Path(name).write_text(TABLE)
    Path("run.yaml").write_text(f"data: {{type: tabular, train: {name}, dev: 0.2, format: csv}}")
    assert cli("train", "run.yaml", "trainer.out=run").status == 0


def test_predict_replaces_no_data_under_any_name(cli):
    trained_on(cli, "train.csv")
    Path("soft.csv").symlink_to("train.csv")
    Path("hard.csv").hardlink_to("train.csv")
    Path("moved.csv").write_text(TABLE)
    before = contents(".")
    for name in ("train.csv", "soft.csv", "hard.csv", "run/../train.csv", "moved.csv"):
        result = cli("predict", "run", "--split", "dev", "data.train=moved.csv", "--output", name)
        result.assert_refused("is the run's data.train")
    cli("predict", "run", "train.csv", "--output", "run/metrics.jsonl").assert_refused("a file of the run")
    assert contents(".") == before
    assert [cli("predict", "run", "train.csv", "--output", "run/out.csv").status for _ in range(2)] == [0, 0]


def test_predict_replaces_no_data_of_earlier_runs(cli):
    trained_on(cli, "january.csv")
    for month, start in [("february", "run"), ("march", "{path: february/last.pt}")]:
        Path(f"{month}.csv").write_text(TABLE)
        changes = f"data.train={month}.csv", f"trainer.init_from={start}", f"trainer.out={month}", "trainer.max_steps=1"
        assert cli("train", "run.yaml", *changes).status == 0
    for name in ("january.csv", "february.csv"):
        cli("predict", "march", "march.csv", "--output", name).assert_refused("is an earlier run's data.train")
        assert Path(name).read_text() == TABLE


@pytest.mark.parametrize(
    ("train", "refused", "allowed"),
    [
        ("data/a/part-*.csv", "data/a/part-new.csv", "data/a/new.csv"),
        ("data/**/*.csv", "data/new.csv", "data/a/new.jsonl"),
        ("data/*", "data/a/new.jsonl", "new.csv"),
        ("data/a", "data/a/new.jsonl", "data/new.csv"),
    ],
)
def test_predictions_do_not_become_a_shard(cli, train, refused, allowed):
    Path("data/a").mkdir(parents=True)
    Path("data/a/part-1.csv").write_text(TABLE)
    Path("run.yaml").write_text(f"data: {{type: tabular, train: '{train}', dev: 0.2}}\nmodel: tabular_mlp")
    assert cli("train", "run.yaml", "trainer.out=run").status == 0
    cli("predict", "run", "--split", "dev", "--output", refused).assert_refused("would become a shard")
    assert cli("predict", "run", "--split", "dev", "--output", allowed).status == 0
    assert cli("eval", "run").status == 0


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("page.html", "report run --output page.html"),
        ("a.safetensors.json", "export run --format safetensors --output a.safetensors --overwrite"),
    ],
)
def test_other_outputs_replace_no_data(cli, name, command):
    trained_on(cli, name)
    cli(*command.split()).assert_refused("is the run's data.train")
    assert Path(name).read_text() == TABLE


def test_overwrite_spares_data_and_other_files_in_the_folder(cli):
    trained_on(cli, "train.csv")
    Path("run/mine.pt").write_text("mine")
    Path("run/train.log").write_text(TABLE)
    before = contents("run")
    again = ("train", "run.yaml", "trainer.out=run", "--overwrite")
    cli(*again, "trainer.best_name=mine.pt").assert_refused("no file of the run")
    cli(*again, "data.train=run/train.log").assert_refused("is the run's data.train")
    assert contents("run") == before
    cli("train", "run").assert_refused("runs any code that it names")


@pytest.mark.parametrize("names", [["stdout"], ["stdout", "stderr"]])
def test_training_goes_on_when_its_reader_has_left(cli, config, monkeypatch, names):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as closed, monkeypatch.context() as patch:
        for name in names:
            patch.setattr(sys, name, closed)
        assert cli("train", config(), "--resume", "trainer.strategy=fsdp").status == 0  # which gives a note
    assert (summary("run")["status"], rows("run")[-1]["step"]) == ("finished", 15)
    assert "step 14" in Path("run/train.log").read_text()


def test_a_sweep_goes_on_after_a_failure_to_write_alone():
    assert goes_on("failed", "cannot write sw/trial-1-seed-0/last.pt: File too large. What was saved before is whole")
    assert not goes_on("failed", "the loss is not finite") and not goes_on("finished", None)


@pytest.mark.parametrize(
    "words", [["a=1", "b=2"], ["model=./my.py:Net"], ["model=./slip.py:Net"], ["a=1", "--debug"], ["--nothing"]]
)
def test_every_error_starts_with_the_word(cli, config, words):
    Path("my.py").write_text("def Net():\n    return 1 / 0\n")
    Path("slip.py").write_text("def Net(:\n")
    result = cli("train", config(), *words)
    assert result.status and result.err.startswith("error: ")
