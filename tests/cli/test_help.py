import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.test_docs import blocks, run_all, write_reviews
from trainkit.cli import COMMANDS


def examples(cli, *command):
    lines = re.findall(r"^    trainkit ([^>\n]*)", cli(*command, "--help").out, re.MULTILINE)
    assert lines, f"the help of {command} has no example"
    return [shlex.split(line) for line in lines]


def test_every_commands_examples_run(cli, monkeypatch):
    monkeypatch.setattr("trainkit.workflows.serve.server.Server.run", lambda *_: None)
    write_reviews()
    run_all(cli, examples(cli, "init"))
    assert examples(cli) == [*examples(cli, "init"), examples(cli, "train")[0][:2]]
    small = "model: {type: ngram_bag, embedding_dim: 4}\ntrainer: {epochs: 1}\n"
    Path("reviews.yaml").write_text(Path("reviews.yaml").read_text().partition("trainer:")[0] + small)
    for name in list(COMMANDS)[1:]:
        fewer = ["--seeds", "1", "--trials", "1"] * (name == "sweep") + ["--port", "0"] * (name == "serve")
        run_all(cli, [[*example, *fewer] for example in examples(cli, name)])


def test_the_usage_reads_as_the_manual_does(cli):
    assert cli("train", "--help").out.startswith("Usage: trainkit train CONFIG [KEY=VALUE]... [OPTIONS]\n")
    assert cli().out == cli("--help").out and "..." not in cli().out.partition("Commands:")[2]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("trian", "Did you mean 'train'?"),
        ("train", "missing argument"),
        ("train run.yaml --resum", "--resume"),
        ("train run.yaml --lr 0.1", "--lr; a config's key is set as in optimizer.lr=3e-4"),
        ("export run --format onx --output out", "'onnx'"),
    ],
)
def test_a_mistake_on_the_command_line_reads_like_any_other(cli, line, words):
    result = cli(*line.split())
    result.assert_refused(words, "--help")
    assert result.err.startswith("error: ")


def test_bash_completes_without_torch():
    """Where nothing is offered, bash falls back to file names."""
    offered = {"tr": "train", "train run.yaml --res": "--resume", "export run --format o": "onnx", "list mo": "model"}
    offered["train ru"] = ""
    asking = [
        f"COMP_WORDS=(trainkit {line}) COMP_CWORD={len(line.split())}; _trainkit_completion trainkit; echo $COMPREPLY"
        for line in offered
    ]
    script = "\n".join([blocks("docs/commands.md", "bash")[0], *asking, "complete -p trainkit"])
    variables = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run(["bash", "-c", script], env=os.environ | variables, capture_output=True, text=True)
    assert done.stdout.splitlines() == [*offered.values(), "complete -o default -F _trainkit_completion trainkit"]
    imported = re.findall(r"\| +([\w.]+)$", done.stderr, re.MULTILINE)
    assert "typer" in imported and {"torch", "numpy", "pyarrow"}.isdisjoint(imported)
