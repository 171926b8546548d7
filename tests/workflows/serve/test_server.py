"""Limits, the key, overload and stopping."""

import os
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

import trainkit
from tests.forks import Python
from tests.test_docs import assert_shown, blocks, commands, run_all, write_reviews
from tests.workflows.serve.serving import count, held, refusal, served, wait_until
from trainkit.workflows.serve import gate
from trainkit.workflows.serve.server import Server, url_of

FRUIT = {"weight": 150, "colour": "green", "age": 3}
SLOW = """
import pathlib, time, torch

class Slow(torch.nn.Linear):
    def __init__(self, num_features, num_classes):
        super().__init__(num_features, num_classes)

    def forward(self, inputs):
        while pathlib.Path("hold").exists():
            time.sleep(0.02)
        return super().forward(inputs)
"""


def test_limits_and_mistakes(run_of, monkeypatch):
    with served(trainkit.load(run_of("tabular")), body_mib=1, rows=3, characters=50) as client:
        for body, expected in {
            b"": (400, None, None),
            b"\xff": (400, None, None),
            b'{"colour": "\\ud800"}': (400, None, None),
            b"[" * 10_000: (400, None, None),
            b" " * (2**20 + 1): (413, None, None),
            b'[{"age": 1}, 2]': (422, 1, None),
            b"null": (422, 0, None),
            b'{"colour": "%b"}' % (b"a" * 51): (413, 0, "colour"),
            b'{"age": 1, "%b": 1}' % (b"a" * 1001): (413, 0, None),
            b'{"age": 1e999}': (422, 0, "age"),
        }.items():
            assert refusal(client.post("/predict", content=body)) == expected, body[:30]
        assert client.post("/predict", content=iter([b" " * 2**19] * 3)).status_code == 413
        assert client.post("/predict", json=[FRUIT] * 4).status_code == 413
        assert client.post("/predict?probabilities=maybe", json=FRUIT).status_code == 422
        assert client.get("/predict").status_code == 405 and client.get("/nothing").status_code == 404
        assert "does not chat" in client.post("/v1/chat/completions", json={}).text
        assert client.post("/predict", json=[FRUIT] * 3).is_success

        monkeypatch.setattr(gate, "BODY_SECONDS", 0.05)
        with socket.create_connection((client.base_url.host, client.base_url.port)) as slow:
            slow.sendall(b"POST /predict HTTP/1.1\r\nHost: here\r\nContent-Length: 9\r\n\r\n{")
            assert slow.recv(100).startswith(b"HTTP/1.1 408")
        assert count(client, "queued_requests") == 0


def test_the_key_guards_all_that_tells_of_the_model(run_of):
    with served(trainkit.load(run_of("chat")), key="sesame") as client:
        paths = client.get("/openapi.json", headers={"Authorization": "bearer sesame"}).json()["paths"]
        routes = [(method, path) for path in paths.keys() - {"/health"} for method in paths[path]]
        assert len(routes) == 5
        for method, path in [*routes, ("get", "/openapi.json")]:
            for header in (b"", b"Bearer sesam", b"Basic sesame", "Bearer sésame".encode()):
                assert client.request(method, path, headers={b"Authorization": header}).status_code == 401
        assert client.get("/health").json() == {"status": "ok"} and client.get("/").is_success


def test_a_full_queue_answers_503_and_the_rest_goes_on(run_of):
    trained = trainkit.load(run_of("tabular"))
    with served(trained, queue=3) as client, ThreadPoolExecutor(8) as pool:
        with held(trained.model):
            sent = [pool.submit(client.post, "/predict", json=FRUIT) for _ in range(8)]
            wait_until(lambda: sum(one.done() for one in sent) == 5)
            assert client.get("/health").is_success
        assert sorted(one.result().status_code for one in sent) == [200] * 3 + [503] * 5
        assert sum("Retry-After" in one.result().headers for one in sent) == 5
        assert client.post("/predict", json=FRUIT).is_success


def test_a_model_that_fails_logs_no_input(run_of, capfd):
    trained = trainkit.load(run_of("tabular"))
    with served(trained) as client:
        capfd.readouterr()
        hook = trained.model.register_forward_pre_hook(lambda *_: {}["a " + "secret".upper()])
        assert client.post("/predict", json=FRUIT).status_code == 500
        hook.remove()
        assert client.post("/predict", json=FRUIT).is_success
    assert "KeyError" in (printed := capfd.readouterr().err) and "SECRET" not in printed


def test_sigterm_finishes_what_was_accepted(config, monkeypatch):
    Path("slow.py").write_text(SLOW)
    trainkit.train(config(model="./slow.py:Slow"), ["trainer.epochs=1"])
    row = {"inputs": [0.5] * trainkit.load("run", trust_code=True).model.in_features, "name": "SECRET"}
    monkeypatch.setenv("TRAINKIT_API_KEY", "sesame")
    command = Python("trainkit", "serve", "run", "--trust-code", "--port", 0)
    try:
        wait_until(lambda: "http://" in command.errors())
        url = re.search(r"http://\S+", command.errors())[0]
        client = httpx.Client(base_url=url, headers={"Authorization": "Bearer sesame"}, timeout=120, trust_env=False)
        with client, ThreadPoolExecutor(6) as pool:
            assert client.get("/info", headers={"Authorization": ""}).status_code == 401
            Path("hold").touch()
            sent = [pool.submit(client.post, "/predict", json=row) for _ in range(6)]
            wait_until(lambda: count(client, "queued_requests") == 6)
            os.kill(command.process.pid, signal.SIGTERM)
            with pytest.raises(httpx.TransportError):
                wait_until(lambda: client.get("/health") is None)
            Path("hold").unlink()
            assert [one.result().json()["name"] for one in sent] == ["SECRET"] * 6
    finally:
        result = command.finish(30)
    assert result.status == 0 and "SECRET" not in result.err + result.out


def test_what_cannot_be_served_is_refused_before_the_model_loads(cli, monkeypatch):
    monkeypatch.setenv("TRAINKIT_API_KEY", "")
    cli("serve", "gone", "--host", "0.0.0.0").assert_refused("TRAINKIT_API_KEY", "--no-auth")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        cli("serve", "gone", "--port", taken.getsockname()[1]).assert_refused("in use", "--port")
    cli("serve", "gone", "--port", 0).assert_refused("gone")


def test_the_readmes_three_commands_and_the_manuals_request(cli, monkeypatch):
    write_reviews()
    (body,) = re.findall(r"--json '(.*)'", shown := blocks("docs/serving.md", "console")[0])
    run, answers = Server.run, []

    def ask_once(server, sockets):
        with ThreadPoolExecutor(1) as pool:
            url = f"{url_of(sockets[0])}/predict?probabilities=true"
            answers.append(pool.submit(httpx.post, url, content=body, timeout=120, trust_env=False, verify=False))
            answers[0].add_done_callback(lambda _: setattr(server, "should_exit", True))
            run(server, sockets)

    monkeypatch.setattr(Server, "run", ask_once)
    init, train, serve = commands(next(block for block in blocks("README.md", "sh") if "trainkit serve" in block))
    run_all(cli, [init, [*train, "trainer.epochs=5"], [*serve, "--port", "0"]])
    assert_shown(shown.splitlines()[1], answers[0].result().text)
