"""What many tests share."""

import json
from dataclasses import dataclass
from pathlib import Path

import torch

import trainkit
from tests.fixtures.toy import Blobs, Net
from trainkit.engine.storage.run_folder import read_run

ROOT = Path(__file__).parent.parent
TOY = ROOT / "tests" / "fixtures" / "toy.py"


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def assert_refused(self, *words, status=2):
        """A short message, with no traceback, that has all these words."""
        assert self.status == status, self.out + self.err
        lines = [line for line in self.err.splitlines() if not line.startswith("note:")]
        assert 0 < len(lines) <= 8 and "Traceback" not in self.err, self.err
        for word in words:
            assert word in self.err


def toy_config():
    """40 samples in batches of 8: five steps an epoch."""
    return {
        "data": {
            "type": "dataset",
            "train": {"type": f"{TOY}:Blobs", "augment": True},
            "dev": {"type": f"{TOY}:Blobs", "size": 20, "seed": 1},
            "batch_size": 8,
        },
        "model": {"type": f"{TOY}:Net"},
        "loss": "cross_entropy",
        "optimizer": {"type": "adam", "lr": 0.02},
        "metrics": ["accuracy"],
        "trainer": {"epochs": 3, "print_every_step": 2, "out": "run"},
    }


def toy_trainer(model=None, train=None, optimizer=None, **options):
    if model is None:
        torch.manual_seed(0)
        model = Net()
    optimizer = optimizer or torch.optim.Adam(model.parameters(), lr=0.02)
    defaults = {"loss": None if hasattr(model, "loss") else "cross_entropy", "batch_size": 8, "seed": 0}
    return trainkit.Trainer(model, optimizer, Blobs() if train is None else train, **defaults | options)


def weights(source):
    if isinstance(source, torch.nn.Module):
        return source.state_dict()
    if isinstance(source, dict):
        return source
    stored = torch.load(source, weights_only=True)
    return (read_run(Path(source))[1] if "shards" in stored else stored)["model"]


def assert_same_weights(first, second, tolerance=0.0):
    torch.testing.assert_close(weights(first), weights(second), rtol=0, atol=tolerance)


def rows(folder):
    """`metrics.jsonl`, without times."""
    lines = Path(folder, "metrics.jsonl").read_text().splitlines()
    return [{key: value for key, value in json.loads(line).items() if key != "elapsed"} for line in lines]


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_text())


def assert_same_run(first, second):
    for name in ("last.pt", "best.pt"):
        assert_same_weights(Path(first, name), Path(second, name))
    assert rows(first) == rows(second)
    for key in ("status", "steps", "best", "test"):
        assert summary(first)[key] == summary(second)[key]


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
