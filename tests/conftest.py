import json
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
import yaml

from tests.support import toy_config
from trainkit import registry
from trainkit.cli import main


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


@pytest.fixture(autouse=True)
def _clean_slate(tmp_path, monkeypatch):
    """Each test works in an empty folder, and the code that it wrote there is forgotten afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    registered = {kind: registry.components(kind) for kind in registry.KINDS}
    monkeypatch.setattr(registry, "_registered", registered)
    torch.set_num_threads(1)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # for the processes that a test starts, as bits depend on the count
    before = set(sys.modules)
    yield
    for name in sys.modules.keys() - before:
        if str(vars(sys.modules[name]).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def cli(capfd):
    """Runs the command in this process."""

    def run(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Result(stop.value.code or 0, *capfd.readouterr())

    return run


@pytest.fixture
def config():
    """Writes the toy config, with some sections replaced. A section set to ... is left out."""

    def write(name="run.yaml", **sections):
        merged = {key: value for key, value in (toy_config() | sections).items() if value is not ...}
        Path(name).write_text(yaml.safe_dump(merged, sort_keys=False))
        return name

    return write
