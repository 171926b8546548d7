"""Fine-tuned models, in transformers' pipelines and in ONNX Runtime."""

import importlib
import json
import shutil
import sys
from itertools import accumulate
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import transformers
import yaml
from safetensors.torch import load_file

import trainkit
from tests.pretrained import tiny
from tests.support import assert_same_weights
from trainkit.models.pretrained import networks


@pytest.fixture
def tune(cli):
    """Gives the rows that `predict` prints for the test split. The model's own folder is gone afterwards."""

    def run(task, kind, lora=False, data=None):
        data = data or importlib.import_module(f"tests.samples.{task}").write(Path.cwd())
        data |= {"temperature": 0, "continuation_length": 6} if task == "language_modeling" else {}
        model, trainer = tiny.write(kind) | {"lora": lora}, {"max_steps": 4, "out": "run"}
        config = {"data": data, "model": model, "optimizer": {"type": "adamw", "lr": 0.02}, "trainer": trainer}
        Path("run.yaml").write_text(yaml.safe_dump(config))
        assert cli("train", "run.yaml").status == 0
        shutil.rmtree(kind)
        more = [] if task in ("language_modeling", "sequence_labeling") else ["--probabilities"]
        rows = [json.loads(line) for line in cli("predict", "run", "--split", "test", *more).out.splitlines()]
        assert len(rows) > 1
        return rows[::3]

    return run


def export(cli, format):
    result = cli("export", "run", "--format", format, "--output", "out")
    assert result.status == 0 and len(result.err.splitlines()) == 1, result.err
    return result.out


def pipeline(cli, **options):
    printed = export(cli, "hf")
    assert not any("lora" in name for name in load_file("out/model.safetensors"))
    return transformers.pipeline(printed.split()[1], "out", **options)


def assert_same_classes(found, row):
    assert found[0]["label"] == row["prediction"]
    assert {one["label"]: one["score"] for one in found} == pytest.approx(row["probabilities"], abs=1e-5)


@pytest.mark.parametrize(("kind", "lora"), [("bert", True), ("gpt2", False)])
def test_text_classification(cli, tune, kind, lora):
    rows = tune("text_classification", kind, lora)
    rows += trainkit.load("run").predict([{"text": "a Great film, " * 20}], probabilities=True)
    classify = pipeline(cli)
    for row in rows:
        assert_same_classes(classify(row["text"], top_k=None, truncation=True), row)


def test_sentence_pairs(cli, tune):
    rows, classify = tune("sentence_pair", "bert"), pipeline(cli)
    for row in rows:
        assert_same_classes(classify({"text": row["sentence1"], "text_pair": row["sentence2"]}, top_k=None), row)


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_tagging(cli, tune, kind):
    rows, tag = tune("sequence_labeling", kind, lora=True), pipeline(cli, ignore_labels=[])
    sentences = [row["tokens"][:3] for row in rows]  # so that they fit into one window
    for row in trainkit.load("run").predict([{"tokens": words} for words in sentences]):
        pieces, starts = tag(" ".join(row["tokens"])), accumulate((len(word) + 1 for word in row["tokens"]), initial=-1)
        firsts = [next(piece for piece in pieces if piece["end"] > max(start, 0)) for start in list(starts)[:-1]]
        assert [piece["entity"] for piece in firsts] == row["prediction"]


@pytest.mark.parametrize("kind", ["vit", "resnet"])
def test_images(cli, tune, kind):
    rows, classify = tune("image_classification", kind), pipeline(cli)
    for row in rows:
        assert_same_classes(classify(row["image"]), row)


def test_continuing_a_text(cli, tune):
    rows, generate = tune("language_modeling", "gpt2", lora=True), pipeline(cli)
    assert any(row["prediction"] for row in rows)
    for row in rows:
        assert generate(row["text"], return_full_text=False)[0]["generated_text"] == row["prediction"]


def pairs():
    Path("pairs.jsonl").write_text("".join(f'{{"prompt": "{n} and 1", "response": "{n + 1}"}}\n' for n in range(40)))
    return {"type": "language_modeling", "train": "pairs.jsonl", "test": 0.2}


def test_a_chat(cli, tune):
    rows, generate = tune("language_modeling", "chat", lora=True, data=pairs()), pipeline(cli)
    assert any(row["prediction"] for row in rows)
    for row in rows:
        turns = generate([{"role": "user", "content": row["prompt"]}])[0]["generated_text"]
        assert turns[-1] == {"role": "assistant", "content": row["prediction"]}


def test_a_folder_that_lost_its_adapters_is_not_kept(cli, tune, monkeypatch):
    tune("text_classification", "bert", lora=True)

    def drop(network):
        del network.peft_config
        for name, module in list(network.named_modules()):
            if hasattr(module, "lora_A"):
                network.set_submodule(name, module.get_base_layer())

    monkeypatch.setattr(networks, "merge_lora", drop)
    cli("export", "run", "--format", "hf", "--output", "out").assert_refused("logits differ", status=1)
    assert not Path("out").exists()


def test_without_the_extra_only_safetensors_works(cli, tune, monkeypatch):
    tune("language_modeling", "gpt2")
    monkeypatch.setitem(sys.modules, "transformers", None)
    result = cli("export", "run/last.pt", "--format", "hf", "--output", "out")
    assert result.status == 2 and len(result.err.splitlines()) == 1 and "`hf` extra" in result.err
    export(cli, "safetensors")
    assert_same_weights(load_file("out/model.safetensors"), "run/best.pt")
    assert "tokenizer" in json.loads(Path("out/model.safetensors.json").read_text())["data"]["state"]["pretrained"]


def test_pairs_in_onnx(cli, tune, quick_tracing):
    rows = tune("sentence_pair", "bert", lora=True)
    export(cli, "onnx")
    texts = [[row[column] for row in rows] for column in ("sentence1", "sentence2")]
    inputs = transformers.AutoTokenizer.from_pretrained("out")(*texts, padding=True, return_tensors="np")
    (logits,) = onnxruntime.InferenceSession("out/model.onnx").run(["logits"], dict(inputs))
    encoding = json.loads(Path("out/model.onnx.json").read_text())["encoding"]
    assert encoding["max_length"] == json.loads(Path("out/tokenizer_config.json").read_text())["model_max_length"]
    wanted = [[row["probabilities"][label] for label in encoding["labels"]] for row in rows]
    np.testing.assert_allclose(np.exp(logits) / np.exp(logits).sum(1, keepdims=True), wanted, atol=1e-5)


def test_a_language_model_in_onnx(cli, tune, quick_tracing):
    tune("language_modeling", "gpt2")
    export(cli, "onnx")
    (row,) = trainkit.load("run", ["data.continuation_length=1"]).predict([{"text": "tick to"}])
    tokenizer = transformers.AutoTokenizer.from_pretrained("out")
    (logits,) = onnxruntime.InferenceSession("out/model.onnx").run(
        None, dict(tokenizer(row["text"], return_tensors="np"))
    )
    assert tokenizer.decode(logits[0, -1].argmax()) == row["prediction"] != ""
