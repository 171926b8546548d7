"""The page's commands and code, as they are written."""

import runpy
import shutil
import sys
from pathlib import Path

import yaml

from tests.pretrained import tiny
from tests.support import ROOT
from tests.test_docs import REVIEWS, blocks, commands


def test_the_page(cli, capfd, monkeypatch, quick_tracing):
    Path("reviews.csv").write_text(REVIEWS)
    for name, model in {"reviews": "ngram_bag", "tuned": tiny.write("bert")}.items():
        data = {"type": "text_classification", "train": "reviews.csv"}
        Path(f"{name}.yaml").write_text(yaml.safe_dump({"data": data, "model": model}))
        assert cli("train", f"{name}.yaml").status == 0
    built_in, (raw, raw_script), (script,), mlflow, tuned = map(commands, blocks("docs/export.md", "sh"))
    assert [cli(*command).status for command in [*built_in, raw, *mlflow, *tuned]] == [0] * 5

    shutil.copy(ROOT / "docs" / script[0], ".")
    monkeypatch.setattr(sys, "argv", script)
    runpy.run_path(script[0], run_name="__main__")
    assert capfd.readouterr().out == "5\n"
    monkeypatch.setattr(sys, "argv", raw_script)
    runpy.run_path(raw_script[0], run_name="__main__")
    assert capfd.readouterr().out.startswith('{"prediction": "5", "probabilities": {')
    exec(blocks("docs/export.md", "python")[0])
    assert capfd.readouterr().out.startswith(("[{'label': '5'", "[{'label': '1'"))
