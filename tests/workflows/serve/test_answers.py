"""What comes over HTTP is what `predict` gives."""

import base64
import io
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jsonschema
import numpy as np
import pytest
from PIL import Image

import trainkit
from tests.support import ROOT
from tests.tasks.test_plugin import install, write_genes
from tests.workflows.serve.serving import about, count, held, refusal, served, wait_until
from tests.workflows.test_cv import write_table
from trainkit.registry import components

FRUIT = {"weight": 150, "colour": "green", "age": 3}


def encoded(contents):
    return base64.b64encode(contents).decode()


def together(client, model, bodies, path="/predict"):
    """The answers to requests of which all but the first wait for the model at the same time."""
    with ThreadPoolExecutor(len(bodies)) as pool:
        with held(model) as waits:
            sent = [pool.submit(client.post, path, json=bodies[0])]
            waits.wait(120)
            sent += [pool.submit(client.post, path, json=body) for body in bodies[1:]]
            wait_until(lambda: count(client, "queued_requests") == sum(not one.done() for one in sent))
        return [one.result() for one in sent]


@pytest.mark.parametrize("task", sorted(set(components("data")) - {"dataset"}))
def test_every_task_answers_as_predict_does_whatever_else_is_in_the_batch(run_of, task):
    trained = trainkit.load(run_of(task))
    rows = [json.loads(json.dumps(row)) for row, _ in zip(trained.predict_file(split="dev"), range(6), strict=False)]
    records = [{key: row[key] for key in row if key not in ("prediction", "spans")} for row in rows]
    with served(trained) as client:
        info, schema = client.get("/info").json(), client.get("/openapi.json").json()
        assert info["task"] == task and info["inputs"] and "loss" in info["scores"]
        images = [one["name"] for one in info["inputs"] if one["kind"] == "image"]
        sent = [record | {name: encoded(Path(record[name]).read_bytes()) for name in images} for record in records]
        alone = [trained.predict(record, probabilities=info["probabilities"])[0] for record in records]
        expected = about(
            [result | {name: row[name] for name in images} for result, row in zip(alone, sent, strict=True)]
        )

        def post(body):
            return client.post("/predict", json=body, params={"probabilities": info["probabilities"]})

        assert post(sent).json() == expected and post([]).json() == []
        with ThreadPoolExecutor(8) as pool:
            bad, *answers = pool.map(post, [[sent[0], sent[0] | {info["inputs"][0]["name"]: {"a": 1}}], *sent])
        assert [answer.json() for answer in answers] == expected
        assert refusal(bad) == (422, 1, info["inputs"][0]["name"])

        (example,) = schema["components"]["schemas"]["Row"]["examples"]
        for name, value in {"Row": example, "Result": post(example).json(), "Error": bad.json()}.items():
            jsonschema.validate(value, schema | {"$ref": f"#/components/schemas/{name}"})


def test_waiting_requests_share_a_batch_and_a_bad_row_fails_alone(run_of):
    trained = trainkit.load(run_of("text_classification"))
    good = [{"text": "fine " * size} for size in range(1, 7)]
    expected = trained.predict(good)
    with served(trained) as client:
        assert [one.json() for one in together(client, trained.model, good)] == expected
        assert count(client, "batch_size_sum") == 6 and count(client, "batch_size_count") < 4
        *answers, bad = together(client, trained.model, [*good, [*good, {"text": ["a list"]}]])
        assert [one.json() for one in answers] == expected and refusal(bad) == (422, 6, "text")
        assert bad.json()["error"]["message"].startswith("'text' holds a list")
        assert client.post("/predict", json=good * 100).json() == expected * 100


def test_a_slip_in_an_inputs_name_is_refused_and_other_fields_are_not(run_of):
    with served(trainkit.load(run_of("tabular"))) as client:
        assert refusal(client.post("/predict", json={"colour": "red", "wieght": 150})) == (422, 0, "weight")
        for others in ({"wieght": 150, "weight": None}, {"weight2": 150}, {"ago": 1}, {"customer": 7}):
            assert client.post("/predict", json={"colour": "red", **others}).status_code == 200


def test_a_long_text_is_not_the_size_that_all_are_padded_to(run_of):
    with served(trainkit.load(run_of("text_classification"))) as client:
        assert client.post("/predict", json=[{"text": "fine"}] * 20 + [{"text": "poor " * 30_000}]).is_success
        assert count(client, "batch_size_bucket", le="1.0") == 1 and count(client, "batch_size_count") == 2


def test_carried_state_goes_through_a_request_and_no_further():
    trainkit.train(ROOT / "configs/examples/recurrent.yaml", ["trainer.max_steps=2", "trainer.out=run"])
    trained = trainkit.load("run", ["data.eval_batch_size=1"], trust_code=True)
    rows = [{"inputs": [number % 12] * 20} for number in range(3)]
    alone, in_line = [trained.predict(row)[0] for row in rows], trained.predict(rows)
    assert alone != about(in_line)
    with served(trained) as client:
        assert [one.json() for one in together(client, trained.model, [*rows, rows])] == about([*alone, in_line])
        assert refusal(client.post("/predict", json=[rows[0], {"inputs": [99] * 20}])) == (422, 1, None)


def test_an_ensemble(cli):
    assert cli("cv", write_table(), "--folds", 2, "trainer.epochs=1").status == 0
    trained, rows = trainkit.load("cv"), [{"x": -1.5}, {"x": 0.25}]
    with served(trained) as client:
        answers = [client.post("/predict?probabilities=true", json=row).json() for row in rows]
    assert answers == about(trained.predict(rows, probabilities=True))


def test_several_label_columns():
    rows = [
        {"x": x / 7, "sign": ["low", "high"][x > 0], "twice": x / 3.5, "tags": ["a", "b"][: 1 + x % 2]}
        for x in range(-20, 20)
    ]
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    data = "{type: tabular, train: rows.jsonl, label: [sign, twice, tags]}"
    Path("run.yaml").write_text(f"data: {data}\ntrainer: {{epochs: 1, out: run}}")
    trainkit.train("run.yaml")
    with served(trained := trainkit.load("run")) as client:
        assert client.get("/info").json()["labels"] == {"sign": ["high", "low"], "twice": None, "tags": ["a", "b"]}
        answer = client.post("/predict?probabilities=true", json=rows[:3])
        assert answer.json() == about(trained.predict(rows[:3], probabilities=True))


def test_a_plug_in_that_does_not_describe_its_inputs(monkeypatch):
    install(monkeypatch)
    write_genes()
    Path("run.yaml").write_text("data: {type: fasta, train: genes.fasta}\ntrainer: {epochs: 1, out: run}")
    trainkit.train("run.yaml")
    trained, rows = trainkit.load("run"), [{"sequence": "ACGT"}, {"sequence": "AATT"}]
    with served(trained) as client:
        answer = client.post("/predict?probabilities=true", json=rows)
        assert answer.json() == about(trained.predict(rows, probabilities=True))
        bad = client.post("/predict", json=[*rows, {"text": "ACGT"}])
        assert refusal(bad) == (422, 2, None) and "'sequence'" in bad.text
        info = client.get("/info").json()
        assert info["inputs"] == [] and info["labels"] == ["virus", "yeast"]


def test_an_image_comes_in_the_request_and_is_never_a_path(run_of):
    trained = trainkit.load(run_of("image_classification"))
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (200, 300, 3), np.uint8)).save("photo.jpg")
    Image.new("1", (9000, 9000)).save(huge := io.BytesIO(), "PNG")
    contents, (expected,) = Path("photo.jpg").read_bytes(), trained.predict({"image": "photo.jpg"}, probabilities=True)
    with served(trained) as client:
        for image in (base64.encodebytes(contents).decode(), f"data:image/jpeg;base64,{encoded(contents)}"):
            answer = client.post("/predict?probabilities=true", json={"image": image})
            assert answer.json() == expected | {"image": image}
        for row in (
            {"image": "photo.jpg"},
            {"image": str(Path("photo.jpg").absolute()), "index": 0},
            {" Image": "photo.jpg"},
            {"image": encoded(contents[: len(contents) // 2])},
            {"image": None},
        ):
            assert refusal(client.post("/predict", json=row)) == (422, 0, "image")
        assert refusal(client.post("/predict", json={"image": encoded(huge.getvalue())})) == (413, 0, "image")


def test_drift_is_counted_by_column(run_of, capfd):
    with served(trainkit.load(run_of("tabular"))) as client:
        inputs = {one["name"]: one for one in client.get("/info").json()["inputs"]}
        assert inputs["age"]["range"] == [0, 8] and sorted(inputs["colour"]["categories"]) == ["blue", "green", "red"]
        low, high = inputs["weight"]["range"]
        usual = [{"weight": low, "colour": " Green", "age": "8"}, {"Weight": str(high), "colour": "red", "age": 0}]
        odd = [{"weight": high + 0.1, "colour": "mauve", "age": "n/a"}, {"weight": -5, "colour": None}]
        assert client.post("/predict", json=[*usual, *odd]).is_success
        assert client.post("/predict", content='{"weight": NaN, "colour": "red", "age": 1}').is_success
        assert refusal(client.post("/predict", json=[*odd, FRUIT | {"age": "old"}])) == (422, 2, "age")
        assert refusal(client.post("/predict", json={"rows": usual})) == (422, 0, "age")
        found = {
            name: {column: count(client, f"{name}_total", column=column) for column in inputs}
            for name in ("missing_values", "unknown_categories", "out_of_range_numbers")
        }
        assert found == {
            "missing_values": {"age": 2, "weight": 1, "colour": 1},
            "unknown_categories": {"age": 0, "weight": 0, "colour": 1},
            "out_of_range_numbers": {"age": 0, "weight": 2, "colour": 0},
        }
        assert count(client, "rows_total") == 5 and count(client, "request_seconds_count", route="/predict") == 4
        assert count(client, "requests_total", route="/predict", status="422") == 2
        assert "mauve" not in client.get("/metrics").text + "".join(capfd.readouterr())
