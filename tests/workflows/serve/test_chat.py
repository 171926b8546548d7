"""With OpenAI's own client."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import openai
import pytest

import trainkit
from tests.workflows.serve.serving import count, served, wait_until
from trainkit.inference.trained import parts_of_trained


def asking(text):
    return [{"role": "user", "content": text}]


@contextmanager
def chatting(trained, **options):
    """Yields a function that asks both ways, and gives the text and why it ended; and a plain client."""
    with served(trained, "sesame", **options) as client:
        client.headers["Authorization"] = "Bearer sesame"
        direct = openai.DefaultHttpxClient(trust_env=False, verify=False)
        with openai.OpenAI(base_url=f"{client.base_url}/v1", api_key="sesame", http_client=direct) as official:
            (model,) = official.models.list()

            def ask(text, **options):
                options |= {"model": model.id, "messages": asking(text)}
                whole = official.chat.completions.create(**options)
                *chunks, last = official.chat.completions.create(
                    **options, stream=True, stream_options={"include_usage": True}
                )
                (choice,), pieces = whole.choices, [chunk.choices[0].delta.content or "" for chunk in chunks]
                assert "".join(pieces) == choice.message.content
                assert chunks[-1].choices[0].finish_reason == choice.finish_reason
                assert last.usage.prompt_tokens == whole.usage.prompt_tokens > len(text)
                return choice.message.content, choice.finish_reason

            yield ask, client


def endless(run, monkeypatch, *overrides):
    """A model that never ends its turn."""
    trained = trainkit.load(run, overrides)
    task = parts_of_trained(trained).task
    decoding = replace(task.decoding(), stops=())
    monkeypatch.setattr(task, "decoding", lambda: decoding)
    return trained


def test_it_chats_as_predict_does(run_of):
    trained = trainkit.load(run_of("chat"))
    questions = ["1 tick", "22 ding", "3 up", "a longer question"]
    answers = [row["prediction"] for row in trained.predict([{"messages": asking(text)} for text in questions])]
    assert answers[0] == "tock"
    with chatting(trained, tokens=50) as (ask, client), ThreadPoolExecutor(4) as pool:
        assert [text for text, _ in pool.map(ask, questions)] == answers
        assert ask("1 tick") == ("tock", "stop") and ask("1 tick", max_completion_tokens=2) == ("to", "length")
        assert ask("1 tick", stop=["x", "ck"]) == ("to", "stop") and ask("1 tick", stop="kx") == ("tock", "stop")

        drawn = trainkit.load(run_of("chat"), ["data.temperature=2", "data.sample_seed=7"])
        assert ask("hm", temperature=2, seed=7)[0] == drawn.predict({"messages": asking("hm")})[0]["prediction"]
        body = {"messages": asking("hm"), "temperature": 2}
        assert len({str(client.post("/v1/chat/completions", json=body).json()["choices"]) for _ in range(8)}) > 1

        for options in (
            {"max_tokens": 51},
            {"n": 2},
            {"temperature": -1},
            {"response_format": {"type": "json_object"}},
        ):
            with pytest.raises(openai.UnprocessableEntityError, match=next(iter(options))):
                ask("1 tick", **options)
        with pytest.raises(openai.UnprocessableEntityError, match="leave out earlier turns"):
            ask("tick " * 200)


@pytest.mark.parametrize(
    ("path", "options", "overrides"),
    [
        ("/v1/chat/completions", {"stream": True}, []),
        ("/v1/chat/completions", {}, ["data.num_beams=2"]),
        ("/predict", {}, []),
    ],
)
def test_a_client_that_leaves_stops_its_generation(run_of, monkeypatch, path, options, overrides):
    """Or the server would write a million tokens, and never stop."""
    trained = endless(run_of("chat"), monkeypatch, "data.max_new_tokens=1000000", *overrides)
    body = json.dumps({"messages": asking("1 tick"), **options})
    with served(trained) as client:
        with socket.create_connection((client.base_url.host, client.base_url.port)) as leaving:
            leaving.sendall(f"POST {path} HTTP/1.1\r\nHost: here\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
            wait_until(lambda: count(client, "batch_size_count"))
            if not overrides:  # a beam search gives way to others only when it is done
                other = client.post("/v1/chat/completions", json={"messages": asking("1 tick"), "max_tokens": 3})
                assert other.json()["choices"][0]["message"]["content"] == "toc"
        wait_until(lambda: not count(client, "queued_requests"))
