import functools
import gc
import multiprocessing
import os
import sys
from pathlib import Path

import pytest
import torch
import typer.main
import yaml

from tests.forks import Fork
from tests.support import Result, toy_config
from trainkit import registry
from trainkit.cli import main


def pytest_configure():
    os.environ["TRAINKIT_DEVICE"] = "cpu"  # beside a GPU too; the tests of devices take it away
    gc.set_threshold(100_000)  # the libraries' millions of objects stay, and are not worth looking through often
    typer.main.get_command = functools.cache(typer.main.get_command)  # or each call builds all the commands again
    if _is_roomy(memory := "/dev/shm"):  # each checkpoint waits for the disk
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", memory)


def _is_roomy(folder):
    """Whether tests can keep their files there, scripts included. A container's shared memory is often tiny."""
    if sys.platform != "linux" or not os.access(folder, os.W_OK):
        return False
    mount = os.statvfs(folder)
    return mount.f_bavail * mount.f_frsize > 2**31 and not mount.f_flag & os.ST_NOEXEC


def pytest_collection_modifyitems(items):
    """The longest tests go first, so that no worker is left with one at the end."""
    items.sort(key=lambda item: item.path.parent.name != "processes")


@pytest.fixture(autouse=True)
def _quick_processes(request, monkeypatch):
    if not request.node.get_closest_marker("cold"):
        monkeypatch.setattr(multiprocessing.get_context("spawn"), "Process", Fork)


@pytest.fixture(scope="session")
def _built_ins():
    return {kind: registry.components(kind) for kind in registry.KINDS}


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRAINKIT_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("TRAINKIT_CACHE_GB", raising=False)
        yield


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """The folder of an empty cache, which takes the smallest files too."""
    monkeypatch.setenv("TRAINKIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("trainkit.data.cache.entries.LEAST_BYTES", 0)
    monkeypatch.setattr("trainkit.data.cache.writer.LEAST_FREE_BYTES", 0)
    return tmp_path / "cache" / "encoded"


@pytest.fixture(autouse=True)
def _clean_slate(tmp_path, monkeypatch, _built_ins):
    """Each test works in an empty folder, and the code that it wrote there is forgotten afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(registry, "_registered", {kind: dict(names) for kind, names in _built_ins.items()})
    torch.set_num_threads(1)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # for the processes that a test starts, as bits depend on the count
    before = set(sys.modules)
    yield
    for name in sys.modules.keys() - before:
        if sys.modules[name] and str(vars(sys.modules[name]).get("__file__")).startswith(str(tmp_path)):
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
