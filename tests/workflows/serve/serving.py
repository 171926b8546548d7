"""A real server in a thread, on a free port of the loopback interface."""

import importlib
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

import trainkit
from tests.pretrained import tiny
from trainkit.workflows.serve.limits import Limits
from trainkit.workflows.serve.server import Server, bound_socket, url_of
from trainkit.workflows.serve.service import Service


def train(task, folder=".", *overrides):
    """The task's first sample model, or else its tiny pretrained one."""
    folder, samples = Path(folder).absolute(), importlib.import_module(f"tests.samples.{task}")
    model = samples.MODELS[0] if samples.MODELS else tiny.write(tiny.FOR_TASK[task], folder / "base")
    config = {"data": samples.write(folder), "model": model, "trainer": {"epochs": 1, "out": str(folder / "run")}}
    (folder / "run.yaml").write_text(yaml.safe_dump(config))
    trainkit.train(folder / "run.yaml", list(overrides))
    return folder / "run"


@contextmanager
def served(trained, key=None, **limits):
    """Yields a client."""
    server = Server(Service(trained, "run", key, Limits(**limits)))
    with bound_socket("127.0.0.1", 0, may_be_public=False) as bound:
        bound.listen()
        client = httpx.Client(base_url=url_of(bound), timeout=120, trust_env=False, verify=False)
        (thread := threading.Thread(target=server.run, args=[[bound]])).start()
        try:
            with client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


def count(client, name, **labels):
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = [one for family in families for one in family.samples if one.name == f"trainkit_{name}"]
    return sum(one.value for one in samples if labels.items() <= one.labels.items())


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def held(model):
    """Inside, the model waits. Yields an event that is set once it does."""
    waits, goes_on = threading.Event(), threading.Event()

    def wait(*_):
        waits.set()
        goes_on.wait(120)

    hook = model.register_forward_pre_hook(wait)
    try:
        yield waits
    finally:
        hook.remove()
        goes_on.set()


def about(value):
    """Equal but for rounding, at any depth."""
    if isinstance(value, dict):
        return {key: about(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(about, value))
    return pytest.approx(value, rel=1e-4, abs=1e-5) if isinstance(value, float) else value


def refusal(response):
    error = response.json()["error"]
    return response.status_code, error["row"], error["column"]
