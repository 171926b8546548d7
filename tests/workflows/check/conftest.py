import importlib
from pathlib import Path

import pytest
import yaml

import trainkit
from tests.support import ROOT

FAULTY = ROOT / "tests" / "fixtures" / "faulty.py"


class Checked(dict):
    @property
    def codes(self):
        return {finding["code"] for finding in self["findings"]}

    def only(self, code, level="warning"):
        """The one finding with this code, as a line of text."""
        (finding,) = [finding for finding in self["findings"] if finding["code"] == code]
        assert finding["level"] == level and finding["fix"]
        assert self["ok"] == all(other["level"] == "warning" for other in self["findings"])
        return f"{finding['where']} {finding['message']}"


@pytest.fixture
def check():
    """Checks `run.yaml`. In an override, @Name stands for that class of the faulty ones."""
    return lambda *overrides: Checked(trainkit.check("run.yaml", [o.replace("@", f"{FAULTY}:") for o in overrides]))


@pytest.fixture
def own_code(config):
    data = {"type": "dataset", "train": {"type": f"{FAULTY}:Points"}, "batch_size": 8}
    return config(
        data=data | {"dev": {"type": f"{FAULTY}:Points", "size": 64, "seed": 1}}, model={"type": f"{FAULTY}:Net"}
    )


@pytest.fixture
def sample():
    """Writes a task's small data set and `run.yaml`, and returns the paths of the splits."""

    def write(task):
        module = importlib.import_module(f"tests.samples.{task}")
        data = module.write(Path.cwd())
        Path("run.yaml").write_text(yaml.safe_dump({"data": data | {"batch_size": 8}, "model": module.MODELS[0]}))
        return {split: Path(data[split]) for split in ("train", "dev", "test")}

    return write
