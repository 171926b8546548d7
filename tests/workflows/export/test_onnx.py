"""Every built-in model, run from its export by the docs' program, which knows nothing of trainkit."""

import importlib
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import yaml

import trainkit
from tests.support import ROOT
from trainkit.registry import components
from trainkit.tasks.language_modeling.task import LanguageModeling

pytestmark = pytest.mark.usefixtures("quick_tracing")

Exported = runpy.run_path(ROOT / "docs" / "run_onnx.py")["Exported"]

SAMPLES = {name: importlib.import_module(f"tests.samples.{name}") for name in components("data") if name != "dataset"}
FIRST_OF_EACH = {
    model["type"]: (task, model)
    for task, module in SAMPLES.items()
    for model in reversed(module.MODELS)
    if model["type"] != "pretrained"
}
CASES = FIRST_OF_EACH | {"mlp": ("image_classification", {"type": "mlp", "batch_norm": True})}
ODD = "GREAT ﬁlm, Müller's 2nd: 良い 👍🏽 incomprehensibilities of the plot " * 5
ODD_RECORDS = {
    "text_classification": [{"text": ODD}, {"text": ""}],
    "sentence_pair": [{"sentence1": ODD, "sentence2": "müller DOG"}, {"sentence1": "", "sentence2": "dog"}],
    "sequence_labeling": [{"tokens": ODD.split()}, {"tokens": ["Oslo"]}],
    "language_modeling": [{"text": ODD}, {"text": ""}],
    "text_to_text": [{"source": ODD}, {"source": ""}],
    "tabular": [{"weight": "", "colour": " RED.", "age": 1e6}, {"weight": 99, "colour": "mauve", "age": None}],
}


def exported(cli, data, model, *overrides):
    """With the data gone."""
    Path("run.yaml").write_text(yaml.safe_dump({"data": data, "model": model, "trainer": {"epochs": 2, "out": "run"}}))
    assert cli("train", "run.yaml").status == 0
    trained = trainkit.load("run", overrides)
    records = [
        {k: v for k, v in row.items() if k not in ("prediction", "spans")} for row in trained.predict_file(split="test")
    ]
    Path("data").rename("elsewhere")
    result = cli("export", "run", "--format", "onnx", "--output", "out")
    assert result.status == 0, result.err
    Path("elsewhere").rename("data")
    shutil.rmtree("run")
    return trained, records, Exported("out/model.onnx"), result.out


def test_every_model_is_covered():
    assert CASES.keys() == components("model").keys() - {"pretrained"}


@pytest.mark.parametrize("name", CASES)
def test_it_predicts_as_trainkit_does(cli, name):
    task, model = CASES[name]
    Path("data").mkdir()
    greedy = ["data.temperature=0", "data.continuation_length=1"] if task == "language_modeling" else []
    trained, records, program, printed = exported(cli, SAMPLES[task].write(Path("data").absolute()), model, *greedy)
    assert float(printed.partition("largest difference")[2].split()[0]) < 1e-4
    for end in program.session.get_inputs():
        assert end.shape[0] == "batch"
        assert ("length" in str(end.shape)) == (task not in ("tabular", "image_classification"))

    seen = []
    trained.model.register_forward_hook(lambda module, inputs, output: seen.append(output))
    for record in [*records, *ODD_RECORDS.get(task, [])]:
        assert program.predict(record) == trained.predict([record])[0]["prediction"]
        if task == "text_to_text":  # it writes from its cache, with no call of the model
            continue
        if task == "language_modeling":  # and so does this, but its whole output can be had from the prompt
            with torch.no_grad():
                trained.model(torch.from_numpy(*program.language_modeling(record))[None])
        key, wanted = ("emissions", seen[-1]["emissions"]) if isinstance(seen[-1], dict) else ("output", seen[-1])
        np.testing.assert_allclose(program.run(record)[key], wanted, rtol=0, atol=1e-4)


def test_large_numbers_from_dates_in_a_table_without_categories(cli):
    Path("data").mkdir()
    rows = [f"2024-{1 + n % 12:02}-{1 + n % 28:02} {n % 24:02}:30,{n % 17},{250_000 + 9_001.5 * n}" for n in range(60)]
    Path("data/houses.csv").write_text("\n".join(["sold,rooms,price", *rows]))
    data = {"type": "tabular", "train": "data/houses.csv", "test": 0.2, "label": "price", "missing": ["-1"]}
    trained, records, program, _ = exported(cli, data, {"type": "tabular_mlp", "hidden": [16]})
    records.append({"sold": "", "rooms": "-1"})
    wanted = [row["prediction"] for row in trained.predict(records)]
    assert [program.predict(record) for record in records] == pytest.approx(wanted, rel=1e-5)


def test_a_prompt_is_closed_as_in_training():
    Path("pairs.csv").write_text("question,response\n1 and 1,2\n")
    task = LanguageModeling(Path("pairs.csv"), prompt="question")
    task.fit()
    (tokens,) = Exported.language_modeling(SimpleNamespace(encoding=task.description()), {"question": "2 and x"})
    assert tokens.tolist() == task.encoder.prompt("2 and x")
