"""A run folder that format 1 wrote. It stays as it is for good: when a test here fails, add a migration."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from tests.support import ROOT, rows

FIXTURE = ROOT / "tests/fixtures/format1"
EXPECTED = json.loads((FIXTURE / "expected.json").read_text())


@pytest.fixture(autouse=True)
def _copy(_clean_slate):
    shutil.copytree(FIXTURE, Path(), dirs_exist_ok=True)


def test_it_scores_and_predicts_as_it_did(cli):
    assert torch.load("run/best.pt", weights_only=True)["format"] == 1
    for split in ("dev", "test"):
        scores = cli("eval", "run", "--data", f"{split}.csv", "--json").json["metrics"]
        assert scores == pytest.approx(EXPECTED[split], abs=1e-5)
    predictions = [json.loads(line)["prediction"] for line in cli("predict", "run", "test.csv").out.splitlines()]
    assert predictions == EXPECTED["predictions"]


def test_it_resumes(cli):
    before = rows("run")
    moved = [f"data.{split}={split}.csv" for split in ("train", "dev", "test")]
    result = cli("train", "run", "--resume", *moved, "trainer.epochs=4", "trainer.device=cpu", "--json").json
    assert result["best"]["metrics"] == pytest.approx(EXPECTED["dev_after_one_more_epoch"], abs=1e-4)
    assert rows("run")[: len(before)] == before
