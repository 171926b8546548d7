import importlib
from pathlib import Path

import pytest
import yaml

from tests.pretrained import tiny


@pytest.fixture
def experiment():
    """Writes run.yaml, with a task's sample data and a tiny model, and returns the config."""

    def write(task, kind=None, data=None, **model):
        Path("data").mkdir(exist_ok=True)
        data = data or importlib.import_module(f"tests.samples.{task}").write(Path("data").absolute())
        config = {
            "data": {"type": task, "batch_size": 8} | data,
            "model": tiny.write(kind or tiny.FOR_TASK[task], "model") | model,
            "trainer": {"max_steps": 2, "out": "run"},
        }
        Path("run.yaml").write_text(yaml.safe_dump(config))
        return config

    return write
