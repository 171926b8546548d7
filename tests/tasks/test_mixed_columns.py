"""Texts and images among the columns of a table."""

import csv
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

import trainkit
from tests.pretrained import tiny
from tests.support import TOY, assert_same_run, assert_same_weights

MODEL = {"type": "tabular_ensemble", "members": 2, "width": 8, "trees": 8}
FILLERS = ["the", "a", "thing", "was", "very", "quite", "here", "today"]


def write_rows(name, count, seed):
    """The label has three letters, of which the text, the image and the number each tell one."""
    draw, rows = random.Random(seed), []
    Path("shop/photos").mkdir(parents=True, exist_ok=True)
    for number in range(count):
        is_good, is_light, is_big = (draw.random() < 0.5 for _ in range(3))
        pixels = np.random.default_rng(number).integers(0, 60, (8, 8, 3)) + 180 * is_light
        Image.fromarray(pixels.astype(np.uint8)).save(f"shop/photos/{name}{number}.png")
        review = " ".join([*draw.choices(FILLERS, k=5), "great" if is_good else "awful"])
        row = {"review": review, "photo": f"photos/{name}{number}.png", "size": round(draw.gauss(9 * is_big, 1), 2)}
        rows.append(row | {"label": "bg"[is_good] + "dl"[is_light] + "sb"[is_big]})
    rows[0] |= {"review": "", "photo": ""}
    with Path(f"shop/{name}.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return rows


def write_config(encoders="scratch", **data):
    write_rows("train", 128, 0)
    data |= {"type": "tabular", "train": "shop/train.csv", "dev": "shop/dev.csv", "batch_size": 16}
    data = {"text": "review", "images": "photo", "max_length": 16} | data
    if encoders == "pretrained":
        data |= {
            "text_encoder": tiny.write("bert") | {"name": "./bert", "lora": True},
            "image_encoder": tiny.write("vit"),
        }
    config = {"data": data, "model": MODEL, "trainer": {"max_steps": 4, "out": "run"}}
    Path("run.yaml").write_text(yaml.safe_dump(config))
    return write_rows("dev", 24, 1)


def probabilities(run, records):
    return [row["probabilities"] for row in trainkit.load(run, trust_code=True).predict(records, probabilities=True)]


def test_each_kind_of_column_is_learnt_from_and_a_prediction_depends_on_its_row_alone(cli):
    rows = write_config()
    result = cli("train", "run.yaml", "trainer.max_steps=120", "optimizer.lr=0.01", "extensions=[]", "--json").json
    assert result["best"]["metrics"]["accuracy"] > 0.9
    records = [row | {"photo": row["photo"] and Path("shop", row["photo"]).read_bytes()} for row in rows]
    of_file = list(trainkit.load("run").predict_file("shop/dev.csv", probabilities=True))
    for record, row in list(zip(records, of_file, strict=True))[:3]:
        assert probabilities("run", [record]) == [pytest.approx(row["probabilities"], abs=1e-5)]
    assert cli("export", "run", "--format", "onnx", "--output", "graph").status == 0


@pytest.mark.parametrize("encoders", ["scratch", "pretrained"])
def test_it_resumes_bit_for_bit_and_needs_no_download_later(cli, monkeypatch, encoders):
    write_config(encoders)
    signalling = f"extensions+={TOY}:signal_at"
    scores = cli("train", "run.yaml", signalling, "trainer.out=whole", "--json").json["best"]["metrics"]
    monkeypatch.setenv("TOY_SIGNAL", "SIGTERM@2")
    assert cli("train", "run.yaml", signalling).status == 143
    for folder in ("bert", "vit"):
        shutil.rmtree(folder, ignore_errors=True)
    assert cli("train", "run", "--resume", "--trust-code").status == 0
    assert_same_run("run", "whole")
    assert cli("eval", "run", "--trust-code", "--json").json["metrics"] == scores
    Image.new("RGB", (8, 8)).save("shop/photos/dev3.png")
    cli("eval", "run", "--trust-code").assert_refused("has changed")


def test_micro_batches_give_the_whole_batchs_update(cli):
    write_config()
    Path("still.py").write_text("def still(step):\n    step.model.eval()\n    step.backward()\n    step.apply()\n")
    fixed = ["trainer.updater=./still.py:still", "optimizer={type: sgd, lr: 0.1}"]
    assert cli("train", "run.yaml", *fixed).status == 0
    assert cli("train", "run.yaml", *fixed, "trainer.micro_batch_size=5", "trainer.out=split").status == 0
    assert_same_weights("run/last.pt", "split/last.pt", 1e-5)


def test_a_later_run_may_add_images_and_words_and_starts_with_the_old_predictions(cli):
    rows = [row | {"photo": row["photo"] and f"shop/{row['photo']}"} for row in write_config()]
    cli("train", "run.yaml", "data.images=null", "data.ignore=[photo]", "trainer.max_steps=20", "extensions=[]")
    Path("shop/train.csv").write_text(Path("shop/train.csv").read_text().replace("here", "Elsewhere"))
    result = cli("train", "run.yaml", "trainer.init_from=run", "optimizer.lr=0", "trainer.out=new")
    assert "1 new (Elsewhere)" in result.err
    rows[1]["review"] += " Elsewhere today"
    assert probabilities("new", rows) == [pytest.approx(one, abs=1e-5) for one in probabilities("run", rows)]


def test_init_and_check_know_them_and_texts_alone_will_do(cli):
    write_config()
    assert cli("init", "shop/train.csv", "--output", "made.yaml").status == 0
    data = yaml.safe_load(Path("made.yaml").read_text())["data"]
    assert (data["type"], data["text"], data["images"]) == ("tabular", ["review"], ["photo"])
    checked = cli("check", "run.yaml")
    assert checked.status == 0 and "photo='photos/train1.png'" in checked.out
    assert "_gradient]" not in checked.out
    assert cli("train", "run.yaml", "data.features=[review]", "data.images=null").status == 0


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("data.ignore=[review]", ["'review' is in data.ignore too"]),
        ("data.text=[label]", ["is the label"]),
        ("data.text=[reveiw]", ["data.text", "review"]),
        ("data.image_folder=.", ["train.csv:3", "there is no file"]),
        ("model={type: pretrained, name: ./bert}", ["data.text_encoder"]),
    ],
)
def test_a_mistake_is_named(cli, override, words):
    write_config()
    cli("train", "run.yaml", override).assert_refused(*words)
