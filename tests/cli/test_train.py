import os
import pty
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import trainkit
from tests.forks import Python
from tests.support import TOY, assert_same_weights, contents, rows, summary


def test_a_run_writes_its_folder_and_prints_plain_lines(cli, config):
    result = cli("train", config())
    assert result.status == 0
    assert re.search(r"^epoch 1  step 2  loss \d\.\d{4}  lr 0.02  elapsed 0:00:\d\d$", result.out, re.MULTILINE)
    assert "\x1b" not in result.out and "\r" not in result.out
    printed = [line for line in result.out.splitlines() if line.startswith("epoch")]
    assert printed == [line for line in Path("run/train.log").read_text().splitlines() if line.startswith("epoch")]
    assert [row["step"] for row in rows("run")] == [2, 4, 5, 6, 8, 10, 12, 14, 15]
    assert summary("run")["status"] == "finished" and summary("run")["versions"]["torch"] == torch.__version__
    assert {"format", "model", "config", "data"} <= torch.load("run/best.pt", weights_only=True).keys()


def test_json_is_all_that_stdout_holds(cli, config):
    Path("noisy.py").write_text("import os\nprint('hello')\nos.write(1, b'there')")
    result = cli("train", config(imports=["./noisy.py"]), "data.test=0.2", "--json")
    assert list(result.json) == ["out", "steps", "best", "test"]
    assert result.json["test"]["samples"] == 8
    assert list(result.json["best"]["metrics"]) == list(result.json["test"]["metrics"]) == ["loss", "accuracy"]
    assert result.json.items() <= summary("run").items()
    assert "hello" in result.err and "there" in result.err


def test_tensorboard_reads_the_same_scalars(cli, config):
    cli("train", config())
    events = EventAccumulator("run/tensorboard").Reload()
    for key in ("train/loss", "dev/accuracy", "lr"):
        expected = [(row["step"], pytest.approx(row[key])) for row in rows("run") if key in row]
        assert [(event.step, event.value) for event in events.Scalars(key)] == expected


def test_the_saved_config_reproduces_the_run(cli, config):
    groups = "optimizer.groups=[{params: '*.bias', lr: 1e-3}]"
    cli("train", config(), "seed=3", groups, "scheduler=cosine", "extensions+=ema", "loss.weight=2")
    saved = yaml.safe_load(Path("run/config.yaml").read_text())
    assert saved["model"]["width"] == 8 and "out" not in saved["trainer"]
    assert cli("train", "run/config.yaml", "trainer.out=again").status == 0
    assert_same_weights("run/last.pt", "again/last.pt")
    assert Path("run/config.yaml").read_text() == Path("again/config.yaml").read_text()


def test_another_seed_gives_other_weights(cli, config):
    first = cli("train", config(), "--json").json
    assert cli("train", "run.yaml", "seed=1", "--overwrite", "--json").json["best"] != first["best"]


def test_runs_are_numbered_and_the_printed_command_scores_one(cli, config):
    name = config("toy.yaml", trainer={"best_name": "model.pt"})
    best = cli("train", name, "--json").json["best"]
    result = cli("train", name)
    command = shlex.split(result.out.splitlines()[-1])
    assert command == ["trainkit", "eval", "runs/toy/2/model.pt", "--trust-code"]
    assert cli(*command[1:], "--json").json["metrics"] == best["metrics"]
    assert "model.pt" in cli("eval", "runs/toy/2", "--trust-code").err


def test_test_sets_are_scored_with_the_best_weights(cli, config):
    tests = f"data.test={{same: {{type: '{TOY}:Blobs', size: 20, seed: 1}}, other: '{TOY}:Blobs'}}"
    result = cli("train", config(), tests, "trainer.monitor={key: loss, mode: max}", "--json").json
    assert result["best"]["step"] < result["steps"]
    assert result["test"]["same"]["metrics"] == result["best"]["metrics"]
    assert cli("eval", "run", "--split", "other", "--trust-code", "--json").json == result["test"]["other"]


def test_without_dev_there_is_no_best(cli, config):
    result = cli("train", config(), "~data.dev")
    assert summary("run")["best"] is None and not Path("run/best.pt").exists()
    assert cli(*shlex.split(result.out.splitlines()[-1])[1:]).status == 0


def test_a_used_folder_needs_a_flag_and_overwrite_spares_other_files(cli, config):
    cli("train", config())
    Path("run/notes.txt").write_text("mine")
    before = contents("run")
    cli("train", "run.yaml").assert_refused("--resume", "--overwrite")
    cli("train", "run.yaml", "trainer.monitor=nothing", "--overwrite").assert_refused("monitor")
    assert contents("run") == before
    assert cli("train", "run.yaml", "~data.dev", "--overwrite").status == 0
    assert Path("run/notes.txt").read_text() == "mine" and not Path("run/best.pt").exists()


def test_a_folder_with_somebody_elses_files_is_not_overwritten(cli, config):
    Path("run").mkdir()
    Path("run/config.yaml").write_text("mine")
    cli("train", config(), "--overwrite").assert_refused("holds no run")
    assert Path("run/config.yaml").read_text() == "mine"


def test_a_moved_checkpoint_scores_as_recorded_with_all_else_deleted(cli, config, monkeypatch):
    best = cli("train", config(), "--json").json["best"]
    Path("elsewhere").mkdir()
    Path("run/best.pt").rename("elsewhere/moved.pt")
    shutil.rmtree("run")
    Path("run.yaml").unlink()
    monkeypatch.chdir("elsewhere")
    assert cli("eval", "moved.pt", "--trust-code", "--json").json == {"samples": 20, "metrics": best["metrics"]}


def test_eval_takes_overrides_that_matter_and_refuses_the_rest(cli, config):
    cli("train", config())
    scored = cli("eval", "run", "metrics+=macro_f1", "data.dev.size=7", "--trust-code", "--json").json
    assert scored["samples"] == 7 and "macro_f1" in scored["metrics"]
    cli("eval", "run", "optimizer.lr=1", "--trust-code").assert_refused("has no effect")
    cli("eval", "run", "model.width=3", "--trust-code").assert_refused("do not fit")
    cli("eval", "run", "--split", "test", "--trust-code").assert_refused("no test split")


def test_the_python_functions_match_the_commands(config):
    result = trainkit.train(config(), overrides=["optimizer.lr=3e-4"])
    trained = trainkit.load(result["out"], trust_code=True)
    assert trained.config["optimizer"]["lr"] == 3e-4 and not trained.model.training
    assert trained.evaluate()["metrics"] == result["best"]["metrics"]


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"], ["train", "broken.yaml"]])
def test_help_and_a_syntax_error_import_no_torch(arguments):
    Path("broken.yaml").write_text("a: [")
    command = [sys.executable, "-X", "importtime", "-m", "trainkit", *arguments]
    imported = re.findall(
        r"\| +([\w.]+)$", subprocess.run(command, capture_output=True, text=True).stderr, re.MULTILINE
    )
    assert "typer" in imported and "torch" not in imported


def test_a_terminal_gets_a_bar_and_a_table_that_marks_the_best(config, monkeypatch):
    ours, theirs = pty.openpty()
    monkeypatch.setenv("TERM", "xterm")
    process = Python("trainkit", "train", config(), terminal=theirs)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, pytest.raises((OSError, EOFError)):  # noqa: PTH123
        while chunk := terminal.read(4096):
            shown += chunk
        raise EOFError
    assert process.finish().status == 0
    text = re.sub(r"\x1b\[[0-9;?]*\w", "", shown.decode())
    assert "samples/s" in text and " left" in text and "dev accuracy" in text
    assert re.search(rf" {summary('run')['best']['step']} +[\d.]+ +[\d.]+ +best", text)
