"""Exports that take records as they are, run by the program in their folder."""

import importlib
import json
import random
import runpy
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import yaml
from PIL import Image

import trainkit
from tests.pretrained import tiny
from trainkit.data.columns.cells import as_category
from trainkit.data.columns.number import DateColumn
from trainkit.registry import components
from trainkit.workflows.export import raw
from trainkit.workflows.export.raw import columns
from trainkit.workflows.export.raw.nodes import Nodes

pytestmark = pytest.mark.usefixtures("quick_tracing")

RAW = ("export", "run", "--format", "onnx", "--raw", "--output", "out")
MLP = {"type": "tabular_mlp", "hidden": [64, 64]}
ODD = "GREAT ﬁlm, Müller's 2nd: 良い 👍🏽 incomprehensibilities of the plot " * 50


def train(cli, data, model):
    config = {"data": data, "model": model, "trainer": {"max_steps": 4, "out": "run"}}
    Path("run.yaml").write_text(yaml.safe_dump(config))
    result = cli("train", "run.yaml")
    assert result.status == 0, result.err
    return trainkit.load("run")


def sample(task):
    return importlib.import_module(f"tests.samples.{task}").write(Path.cwd())


def listings(**options):
    draw, rows = random.Random(0), ["size,town,listed,sold,price,extras"]
    for n in range(80):
        size, town = draw.choice([-1, *range(20, 90)]), draw.choice(["Oslo", "Gießen", "St. Gallen", "?"])
        extras = "|".join(draw.sample(["lift", "view", "yard"], 1 + n % 2))
        rows.append(
            f"{size},{town},2024-{1 + n % 12:02}-09 {n % 24:02}:30,{'yes' if n % 3 else 'no'},{1e9 + 7.5 * n},{extras}"
        )
    Path("listings.csv").write_text("\n".join(rows), "utf-8")
    return {"type": "tabular", "train": "listings.csv", "dev": 0.3, "test": 0.2, "missing": ["-1", "?"], **options}


def flat(value, path=()):
    if not isinstance(value, dict):
        return {path: str(value) if isinstance(value, list) else value}
    return {key: leaf for name, item in value.items() for key, leaf in flat(item, (*path, name)).items()}


def assert_predicts_alike(cli, trained, more=(), flags=()):
    result = cli(*RAW, *flags)
    assert result.status == 0, result.err
    names = json.loads(Path("out/model.onnx.json").read_bytes())["encoding"]["columns"]
    records = [{name: row[name] for name in names} for row in trained.predict_file(split="test")] + list(more)
    found = runpy.run_path("out/predict.py")["Model"]().predict(records)
    wanted = trained.predict(records, probabilities="probabilities" in found[0])
    for one, other in zip(found, wanted, strict=True):
        added = {key: value for key, value in other.items() if key not in names}
        assert flat(one) == pytest.approx(flat(added), abs=1e-3)
    return result.out


def run(add, outputs, inputs):
    ends = [onnx.helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = onnx.helper.make_graph(add.nodes, "part", add.ends, ends)
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", raw.OPSET)], ir_version=10)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)


def test_the_graph_knows_every_spelling_of_a_category():
    known = [
        "private",
        "No",
        "Aa",
        "AA",
        "aa",
        "a",
        "3",
        "1.5",
        "3.0.",
        "Maßstab",
        "ÉCOLE",
        "ΟΔΟΣ",
        "İzmir",
        "St. Gallen",
    ]
    known += ["a+b (c)", "etc..", "", r"x\y|z", "東京", *(f"item {n}" for n in range(700))]
    values, marks = list(dict.fromkeys(map(as_category, known))), ["?", "n/a"]
    changes = [str, str.upper, str.lower, " {}\t".format, "{}.".format, "{}.0".format, "{}x".format]
    changes += [lambda text: text.replace(".", ","), lambda text: text.replace(" ", "  ")]
    texts = [change(text) for text in [*known[:40], *known[-9:], *marks, "other"] for change in changes]
    add = Nodes("test")
    code = columns.category_code(add, add.add_end("x", object), values, marks)
    codes = {value: code for code, value in enumerate(values, 1)} | dict.fromkeys(marks, 1 + values.index(""))
    (found,) = run(add, [code], {"x": np.array(texts, object)})
    assert dict(zip(texts, found, strict=True)) == {text: codes.get(as_category(text), 0) for text in texts}


def test_the_graph_knows_the_calendar():
    turns = [datetime(year, month, 1) for year in (1901, 1970, 2000, 2001, 2024, 2025, 2100, 2101) for month in (1, 3)]
    dates = [turn + timedelta(seconds=seconds) for turn in turns for seconds in (-1, 0, 45_296)]
    add, column = Nodes("test"), DateColumn("x", "ymd", None)
    add.add_end("x", np.float64)
    seconds = np.array([*((date - datetime(1970, 1, 1)).total_seconds() for date in dates), np.nan])
    found = run(add, [columns._date_part(add, "x", part) for part in column.parts], {"x": seconds})
    np.testing.assert_allclose(np.transpose(found), [column._parts_of("", date) for date in [*dates, None]], atol=1e-9)


def test_a_table_with_every_kind_of_label(cli):
    data = listings(label=["sold", "price", "extras"], label_separator="|", threshold="best_f1", calibrate=True)
    trained = train(cli, data, MLP)
    odd = [{"size": None, "town": " GIESSEN.", "listed": ""}, {"size": 1e12, "town": "Rome", "listed": "1969-12-31"}]
    assert_predicts_alike(cli, trained, odd)
    onnx.checker.check_model("out/model.onnx", full_check=True)

    session = onnxruntime.InferenceSession("out/model.onnx")
    given = {"size": [-1.0], "town": ["st. gallen "], "listed": [86_400.0]}
    (found,) = session.run(["probabilities_sold"], given)
    (wanted,) = trained.predict({"size": "", "town": "St. Gallen", "listed": "1970-01-02"}, probabilities=True)
    assert found[0] == pytest.approx(list(wanted["probabilities"]["sold"].values()), abs=1e-5)


def test_quantiles_from_numbers_alone_and_int8(cli):
    trained = train(cli, listings(label="price", features=["size"], quantiles=[0.1, 0.9]), MLP)
    printed = assert_predicts_alike(cli, trained, flags=["--int8"])
    assert Path("out/model.int8.onnx").stat().st_size < Path("out/model.onnx").stat().st_size - 10_000
    small = runpy.run_path("out/predict.py")["Model"]("out/model.int8.onnx")
    dev = list(trained.predict_file(split="dev"))
    errors = [one["prediction"] - float(row["price"]) for one, row in zip(small.predict(dev), dev, strict=True)]
    original, _, int8 = printed.partition("dev mae")[2].split()[:3]
    assert original == f"{trained.evaluate()['metrics']['mae']:.4f}," != f"{int8},"
    assert float(int8) == pytest.approx(np.abs(errors).mean(), abs=2e-3)


@pytest.mark.parametrize("task", ["text_classification", "sentence_pair"])
def test_the_program_encodes_texts_as_the_task_does(task):
    data = {key: Path(value) for key, value in sample(task).items() if key != "type"}
    task = components("data")[task](**data)
    task.fit()
    encoding = task.description()
    texts = [[ODD, "müller DOG 2ND"], ["", "dog"], ["The Film, a DOG", ""]]
    records = [dict(zip(encoding["columns"], pair, strict=False)) for pair in texts]
    found = runpy.run_path(raw._PROGRAM)["Text"]({"encoding": encoding}, Path())(records)
    wanted = task.encoder.collate([task.encoder.split(list(record.values()))[0] for record in records])
    np.testing.assert_equal(found, {name: tensor.numpy() for name, tensor in wanted.items()})


def test_a_pretrained_model_brings_a_tokenizer_that_cuts_as_predict_does(cli):
    trained = train(cli, sample("sentence_pair"), tiny.write("bert"))
    assert_predicts_alike(cli, trained, [{"sentence1": ODD, "sentence2": ODD[:90]}])
    assert json.loads(Path("out/tokenizer.json").read_bytes())["truncation"]["max_length"] == 24


def test_images_and_that_a_program_which_misreads_them_is_not_kept(cli, monkeypatch):
    trained = train(cli, sample("image_classification"), {"type": "mlp", "hidden": [16]})
    Image.open("test/down/0.png").resize((300, 200)).save("large.jpg")
    Image.new("RGBA", (9, 5), (200, 0, 0, 90)).save("clear.png")
    assert_predicts_alike(cli, trained, [{"image": "large.jpg"}, {"image": "clear.png"}])

    Path("out").rename("right")
    Path("predict.py").write_text(raw._PROGRAM.read_text().replace("(pixels - ", "(pixels + "))
    monkeypatch.setattr(raw, "_PROGRAM", Path("predict.py"))
    result = cli(*RAW)
    assert result.status == 1 and "and predict {'prediction'" in result.err
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("task", "flags", "message"),
    [
        ("language_modeling", [], "--raw cannot export the task language_modeling, which predicts a text"),
        ("text_classification", ["--int8"], "--int8 scores the result on dev, and this run has none"),
    ],
)
def test_refusals_come_before_tracing(cli, monkeypatch, task, flags, message):
    data = {key: value for key, value in sample(task).items() if key != "dev"}
    train(cli, data, importlib.import_module(f"tests.samples.{task}").MODELS[0])
    monkeypatch.delattr("torch.onnx.export")
    result = cli(*RAW, *flags)
    assert result.status == 2 and message in result.err
