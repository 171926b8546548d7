"""The commands without what only POSIX has. Each process here is a new Python, as on Windows."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, assert_same_weights, summary
from trainkit.files import writing

SCRIPT = """
import importlib, json, pkgutil, signal
from pathlib import Path
from tests.machines import windows

windows.install()

import trainkit
from trainkit.cli import main


def stop(trainer):
    if trainer.step == 2:
        signal.raise_signal(signal.SIGINT)


def status(line):
    try:
        main(line.split())
    except SystemExit as end:
        return end.code or 0


if __name__ == "__main__":
    from tests.samples import tabular

    for module in pkgutil.walk_packages(trainkit.__path__, "trainkit."):
        if ".pretrained" not in module.name and "__main__" not in module.name:
            importlib.import_module(module.name)
    trainkit.data.cache.entries.LEAST_BYTES = 0
    config = {"data": tabular.write(Path.cwd()) | {"batch_size": 16}, "model": tabular.MODELS[0]}
    Path("run.yaml").write_text(json.dumps(config | {"trainer": {"epochs": 2, "out": "run"}}))
    assert status("train run.yaml trainer.validate=false trainer.out=whole") == 0
    try:
        trainkit.train("run.yaml", ["trainer.validate=false"], extensions=[stop])
    except SystemExit as end:
        assert end.code == 130
    assert json.loads(Path("run/summary.json").read_text())["steps"] == 2
    assert status("train run.yaml data.workers=1 trainer.validate=false --resume") == 0
    assert status("train run.yaml data.workers=1 data.start_method=fork trainer.out=forked") == 2
    assert status("sweep run.yaml --grid optimizer.lr=0.01 trainer.out=swept") == 0
    for line in (
        "predict run test.csv --output scored.csv",
        "eval run",
        "check run.yaml",
        "compare run whole",
        "report run --output run.html",
        "export run --format safetensors --output out",
        "train run.yaml trainer.out=whole --overwrite",
    ):
        assert status(line) == 0, line
"""


def test_it_trains_resumes_sweeps_and_predicts():
    Path("script.py").write_text(SCRIPT)
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONIOENCODING": "cp1252"}
    done = subprocess.run([sys.executable, "script.py"], env=environment, capture_output=True, timeout=400)
    assert done.returncode == 0, done.stderr.decode("cp1252")[-3000:]
    assert b"this system has no fork" in done.stderr and b"it is open" not in done.stderr
    assert_same_weights("run/last.pt", "whole/last.pt")
    assert summary("swept/trial-1-seed-0")["status"] == "finished"
    assert len(Path("scored.csv").read_text().splitlines()) == 21


@pytest.mark.parametrize("number", [32, None])
def test_a_save_waits_for_a_reader_only_where_windows_says_that_there_is_one(monkeypatch, number):
    refusals, replace = [PermissionError(13, "in use")] * 2, os.replace
    refusals[0].winerror = number

    def refusing(*paths):
        if refusals:
            raise refusals.pop()
        replace(*paths)

    monkeypatch.setattr(os, "replace", refusing)
    if number:
        writing.write_text(Path("file"), "new")
        assert Path("file").read_text() == "new"
    else:
        with pytest.raises(writing.RunError, match="in use"):
            writing.write_text(Path("file"), "new")
