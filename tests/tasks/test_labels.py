"""Sets, numbers, several columns and weights, in every task that has a `label`."""

import csv
import json
import random
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
import yaml
from PIL import Image
from sklearn import metrics

import trainkit
from tests.pretrained import tiny
from tests.samples import image_classification
from tests.support import TOY, assert_same_run, assert_same_weights
from tests.test_docs import blocks

TAGS = ["cat", "dog", "owl"]
TASKS = {
    "tabular": ({"features": ["a", "b", "c"]}, {"type": "tabular_ensemble", "members": 2, "width": 16, "trees": 2}),
    "text_classification": ({}, {"type": "ngram_bag", "embedding_dim": 8}),
    "sentence_pair": (
        {"text": "text", "text_pair": "other"},
        {"type": "esim", "embedding_dim": 8, "hidden_size": 8},
    ),
    "image_classification": ({"crop": 0}, {"type": "mlp", "hidden": [16]}),
}
SET = {"label": "tags", "label_separator": "|"}
SEVERAL = {
    "label": ["sold", "price", "tags"],
    "label_type": {"price": "numbers"},
    "label_separator": "|",
    "weight": "w",
    "threshold": "best_f1",
    "calibrate": True,
}


def rows_of(size, seed=0):
    """Three bits decide every label, and each input shows them."""
    generator = random.Random(seed)
    for number in range(size):
        bits = [generator.randrange(2) for _ in TAGS]
        tags = [tag for tag, bit in zip(TAGS, bits, strict=True) if bit]
        yield {
            **dict(zip("abc", bits, strict=True)),
            "text": " ".join(["a", *tags, "here"]),
            "other": "so it is",
            "image": f"{''.join(map(str, bits))}.png",
            "tags": "|".join(tags),
            **dict(zip(TAGS, bits, strict=True)),
            "sold": ["no", "yes"][bits[0]] if number % 5 else "",
            "price": 500 + 100 * bits[1] + number % 7 if number % 4 else "",
            "w": number % 3 + 0.5,
        }


def write_csv(name, rows):
    rows = list(rows)
    with Path(name).open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return name


def write_run(task, labels, rows=None, **sections):
    for bits in np.ndindex(2, 2, 2) if task == "image_classification" else ():
        Image.fromarray(np.tile(np.uint8(bits) * 200, (4, 4, 1))).save(f"{''.join(map(str, bits))}.png")
    options, model = TASKS[task]
    files = {"train": write_csv("train.csv", rows or rows_of(64)), "dev": write_csv("dev.csv", rows_of(24, 1))}
    config = {
        "data": {"type": task, **files, **options, **labels, "batch_size": 16},
        "model": model,
        "optimizer": {"lr": 0.03},
        "trainer": {"epochs": 6, "out": "run"},
    }
    Path("run.yaml").write_text(yaml.safe_dump(config | sections))


def predicted(cli, *arguments):
    result = cli("predict", "run", *arguments)
    assert result.status == 0, result.err
    return [json.loads(line) for line in result.out.splitlines()]


@pytest.mark.parametrize("task", TASKS)
def test_several_columns_of_mixed_kinds(cli, task):
    write_run(task, SEVERAL)
    best = cli("train", "run.yaml", "--json").json["best"]["metrics"]
    scores = cli("eval", "run", "--json", "--by-class").json
    assert scores["metrics"] == best
    if task != "sentence_pair":  # whose model takes many more steps
        assert best["sold/accuracy"] > 0.9 and best["tags/micro_f1"] > 0.9 and best["price/rmse"] < 30
    assert list(scores["classes"]) == ["sold/no", "sold/yes", "tags/cat", "tags/dog", "tags/owl"]
    assert scores["classes"]["sold/no"]["support"] + scores["classes"]["sold/yes"]["support"] == 19  # of 24

    rows = predicted(cli, "dev.csv")
    errors = [row["prediction"]["price"] - float(row["price"]) for row in rows if row["price"]]
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(best["price/rmse"], abs=1e-3)
    cli("predict", "run", "dev.csv", "--probabilities", "--output", "out.csv")
    assert Path("out.csv").read_text().splitlines()[0].split(",")[-8:] == [
        *("prediction_sold", "prediction_price", "prediction_tags", "probability_sold_no", "probability_sold_yes"),
        *(f"probability_tags_{tag}" for tag in TAGS),
    ]


def test_several_columns_resume_bit_for_bit(cli, monkeypatch):
    write_run("text_classification", SEVERAL)
    signalling = ["trainer.epochs=3", f"extensions+={TOY}:signal_at"]
    assert cli("train", "run.yaml", *signalling, "trainer.out=whole").status == 0
    monkeypatch.setenv("TOY_SIGNAL", "SIGTERM@6")
    assert cli("train", "run.yaml", *signalling).status == 143
    assert cli("train", "run", "--resume", "--trust-code").status == 0
    assert_same_run("run", "whole")


def test_micro_batches_and_processes_give_the_same_update(cli):
    write_run("tabular", SEVERAL, optimizer={"type": "sgd", "lr": 0.01})
    fixed = ["trainer.epochs=1", "model.column_dropout=0", "--json"]
    whole = cli("train", "run.yaml", *fixed).json["best"]["metrics"]
    for option in ("trainer.micro_batch_size=1", "trainer.processes=2"):
        scores = cli("train", "run.yaml", option, f"trainer.out={option[-1]}x", *fixed).json["best"]["metrics"]
        assert_same_weights("run/last.pt", f"{option[-1]}x/last.pt", 1e-5)
        assert scores == pytest.approx(whole, rel=1e-3, abs=1e-4)


@pytest.mark.parametrize("labels", [SET, {"label": "cat"}, {"label": "cat", "label_type": "numbers"}])
def test_a_weight_counts_as_so_many_copies_of_its_row(cli, labels):
    rows = [row | {"w": number % 3} for number, row in enumerate(rows_of(16))]
    write_run("tabular", labels | {"weight": "w"}, rows)
    is_classes = labels == {"label": "cat"}
    assert cli("train", "run.yaml", "trainer.epochs=1", *["loss.class_weight=[1, 3]"] * is_classes).status == 0
    copies = [{name: row[name] for name in row if name != "w"} for row in rows for _ in range(row["w"])]
    trained = trainkit.load("run")
    weighted, copied = (trained.evaluate(data=file) for file in ("train.csv", write_csv("copies.csv", copies)))
    assert weighted["metrics"]["loss"] == pytest.approx(copied["metrics"]["loss"], rel=1e-5)


def test_rows_of_weight_0_teach_nothing(cli):
    liars = [row | {"cat": 1 - row["cat"], "w": 0} for row in rows_of(100, 2)]
    write_run("text_classification", {"label": "cat", "weight": "w"}, [*rows_of(32), *liars])
    assert cli("train", "run.yaml", "--json").json["best"]["metrics"]["accuracy"] == 1


def test_the_scores_of_a_set_are_those_of_scikit_learn(cli):
    names = ["micro_f1", "macro_f1", "accuracy", "precision", "recall", "auroc", "average_precision"]
    write_run("text_classification", SET | {"threshold": 0.52}, metrics=names, optimizer={"lr": 0.01})
    scores = cli("train", "run.yaml", "trainer.epochs=2", "--json").json["best"]["metrics"]
    rows = predicted(cli, "dev.csv", "--probabilities")
    true = np.array([[int(row[tag]) for tag in TAGS] for row in rows])
    shares = np.array([[row["probabilities"][tag] for tag in TAGS] for row in rows])
    picked = np.array([[tag in row["prediction"] for tag in TAGS] for row in rows])
    assert (picked == (shares > 0.52)).all() and 0 < scores["micro_f1"] < 1
    macro = {"average": "macro", "zero_division": 0}
    assert [scores[name] for name in names] == pytest.approx(
        [
            metrics.f1_score(true, picked, average="micro"),
            metrics.f1_score(true, picked, **macro),
            metrics.accuracy_score(true, picked),
            metrics.precision_score(true, picked, **macro),
            metrics.recall_score(true, picked, **macro),
            metrics.roc_auc_score(true, shares),
            metrics.average_precision_score(true, shares),
        ]
    )


@pytest.mark.parametrize("task", ["tabular", "text_classification"])
def test_every_way_to_write_a_set_trains_alike(cli, task):
    def as_lists(size, seed):
        return [row | {"tags": [tag for tag in reversed(TAGS) if row[tag]]} for row in rows_of(size, seed)]

    write_run(task, {"dev": None})
    Path("lists.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in as_lists(64, 0)))
    forms = {
        "separator": ["data.label=tags", "data.label_separator='|'"],
        "lists": ["data.label=tags", "data.train=lists.jsonl"],
        "saved": ["data.label=tags", "data.label_type=set", f"data.train={write_csv('saved.csv', as_lists(64, 0))}"],
        "flags": ["data.label=[cat, dog, owl]", "data.label_type=set"],
    }
    for name, options in forms.items():
        assert (result := cli("train", "run.yaml", *options, "trainer.epochs=1", f"trainer.out={name}")).status == 0, (
            result.err
        )
        assert_same_weights("separator/last.pt", f"{name}/last.pt")


def test_a_table_of_paths_trains_as_class_folders_do(cli):
    Path("data").mkdir()
    data = image_classification.write(Path("data")) | {"dev": 0.2, "test": None}
    model = image_classification.MODELS[0]
    Path("run.yaml").write_text(yaml.safe_dump({"data": data, "model": model, "trainer": {"epochs": 1}}))
    files = sorted(Path("data/train").glob("*/*.png"), key=str)
    write_csv("data/all.csv", ({"image": file.relative_to("data"), "label": file.parent.name} for file in files))
    assert cli("train", "run.yaml", "trainer.out=folders").status == 0
    assert cli("train", "run.yaml", "data.train=data/all.csv", "trainer.out=run").status == 0
    assert_same_run("run", "folders")
    rows = predicted(cli, "data/all.csv")
    assert rows[0]["image"] == "train/across/0.png"
    assert [row["prediction"] for row in rows] == [row["prediction"] for row in predicted(cli, "data/train")]
    files[1].unlink()
    cli("eval", "run", "--data", "data/all.csv").assert_refused("all.csv:3", "no file", "data.image_folder")


def test_a_later_run_keeps_each_columns_outputs_and_scaling(cli):
    write_run("text_classification", SEVERAL | {"threshold": None, "calibrate": False})
    cli("train", "run.yaml")
    write_csv("new.csv", (row | {"price": row["price"] and row["price"] * 2, "tags": "ant"} for row in rows_of(8)))
    later = ["data.label=[price, tags, sold]", "data.train=[train.csv, new.csv]", "optimizer.lr=0", "trainer.epochs=1"]
    assert cli("train", "run.yaml", *later, "trainer.init_from=run", "trainer.out=later").status == 0
    old, new = (
        trainkit.load(run).predict({"text": "a cat dog here"}, probabilities=True)[0] for run in ("run", "later")
    )
    assert new["prediction"]["price"] == pytest.approx(old["prediction"]["price"])
    assert new["probabilities"]["tags"].pop("ant") > 0
    for column in ("sold", "tags"):
        assert new["probabilities"][column] == pytest.approx(old["probabilities"][column], abs=1e-5)


def test_a_metric_goes_to_the_columns_that_it_fits(cli):
    loss = [{"type": "cross_entropy", "class_weight": "balanced"}, "bce_with_logits", {"type": "l1", "weight": 0.01}]
    write_run("tabular", SEVERAL, loss=loss, metrics=["mcc", "mae", {"type": "auroc", "output": "tags"}])
    scores = cli("train", "run.yaml", "trainer.epochs=1", "--json").json["best"]["metrics"]
    terms = ["loss", "sold/cross_entropy", "tags/bce_with_logits", "price/l1"]
    assert list(scores) == [*terms, "sold/mcc", "price/mae", "tags/auroc"]


def test_folds_make_an_ensemble_of_several_columns(cli):
    write_run("tabular", SEVERAL | {"dev": 0.25})
    assert (result := cli("cv", "run.yaml", "--folds", 2)).status == 0, result.err
    scores, *folds = (trainkit.load(f"run/{name}").evaluate(data="dev.csv") for name in ("", "fold-1", "fold-2"))
    assert scores["metrics"]["price/rmse"] <= max(fold["metrics"]["price/rmse"] for fold in folds)
    assert scores["thresholds"]["tags"]["owl"] == pytest.approx(
        np.mean([one["thresholds"]["tags"]["owl"] for one in folds])
    )
    assert list(predicted(cli, "dev.csv")[0]["prediction"]) == SEVERAL["label"]


def test_check_report_and_export_take_several_columns(cli):
    write_run("tabular", SEVERAL)
    assert cli("check", "run.yaml", "--json").json["data"]["splits"]["train"]["labels"]["tags/cat"] > 0
    cli("train", "run.yaml", "trainer.epochs=1")
    assert cli("report", "run", "--output", "page.html").status == 0
    assert all(
        part in Path("page.html").read_text() for part in ("tags/owl", "price: residuals", "tags: ROC", "sold: ROC")
    )
    assert (result := cli("export", "run", "--format", "onnx", "--output", "out/model.onnx")).status == 0, result.err
    outputs = onnxruntime.InferenceSession("out/model.onnx").get_outputs()
    assert [output.name for output in outputs] == ["sold", "price", "tags"]


@pytest.mark.parametrize("labels", [SET | {"calibrate": True}, {"label": "price", "label_type": "numbers"}])
def test_transformers_predicts_as_the_run_does(cli, labels):
    import transformers

    write_run("text_classification", labels, model=tiny.write("bert", "model"))
    assert (result := cli("train", "run.yaml", "trainer.epochs=1")).status == 0, result.err
    assert (result := cli("export", "run", "--format", "hf", "--output", "out")).status == 0, result.err
    inputs = transformers.AutoTokenizer.from_pretrained("out")("a cat here", return_tensors="pt")
    with torch.no_grad():
        (logits,) = transformers.AutoModelForSequenceClassification.from_pretrained("out")(**inputs).logits
    (row,) = trainkit.load("run").predict({"text": "a cat here"}, probabilities="label_separator" in labels)
    if "probabilities" in row:
        assert logits.sigmoid().tolist() == pytest.approx(list(row["probabilities"].values()), abs=1e-4)
    else:
        assert logits.item() == pytest.approx(row["prediction"], abs=0.01)


def test_a_pretrained_models_head_for_a_set_learns_ten_times_as_fast(cli):
    write_run("text_classification", SET, model=tiny.write("bert", "model"), optimizer={})
    assert cli("train", "run.yaml", "trainer.max_steps=1").status == 0
    optimizer = yaml.safe_load(Path("run/config.yaml").read_text())["optimizer"]
    assert optimizer["groups"] == [{"params": ["classifier"], "lr": pytest.approx(10 * optimizer["lr"])}]


def test_a_threshold_that_rests_on_a_few_rows_is_named(cli):
    write_run("text_classification", SET | {"threshold": "best_f1"})
    assert "mostly luck" not in cli("train", "run.yaml", "trainer.max_steps=1").out
    write_csv("dev.csv", rows_of(4, 1))
    assert "mostly luck" in cli("train", "run.yaml", "trainer.max_steps=1", "--overwrite").out


def test_the_pages_examples(cli):
    tickets, listings, scores = blocks("docs/labels.md", "yaml")
    write_csv("tickets.csv", ({"text": row["text"], "topics": row["tags"]} for row in rows_of(40)))
    write_csv("listings.csv", rows_of(40))
    for name, text in {"tickets": tickets, "listings": listings + scores}.items():
        Path(f"{name}.yaml").write_text(text)
        assert cli("train", f"{name}.yaml", "trainer.max_steps=1", "--json").json["best"]


@pytest.mark.parametrize(
    ("labels", "cell", "words"),
    [
        ({"label": "price", "label_type": "numbers"}, {"price": "cheap"}, ["train.csv:3", "'cheap'", "no number"]),
        ({"label": "cat", "weight": "w"}, {"w": -1}, ["train.csv:3", "0 or more"]),
        ({"label": "cat", "weight": "w"}, {"w": ""}, ["train.csv:3", "missing"]),
        ({"label": "cat", "weight": "size"}, {}, ["data.weight", "no column 'size'"]),
        ({"label": TAGS, "label_type": "set"}, {"dog": 2}, ["train.csv:3", "0 or 1"]),
        ({"label": ["cat", "Cat"]}, {}, ["twice"]),
        ({"label": TAGS, "label_type": {"cow": "set"}}, {}, ["data.label_type", "'cow' is no column"]),
        ({"label": "tags", "threshold": 0.3}, {}, ["data.threshold", "7 classes"]),
        ({"label": "price", "label_type": "numbers", "calibrate": True}, {}, ["data.calibrate", "numbers"]),
        ({"label": "sold", "positive": "maybe"}, {}, ["data.positive", "no class 'maybe'"]),
        ({"label": "sold", "threshold": "best_f1", "dev": None}, {}, ["data.threshold", "needs data.dev"]),
    ],
)
def test_mistakes_are_named_before_the_first_step(cli, labels, cell, words):
    write_run("text_classification", labels, [row | cell if n == 1 else row for n, row in enumerate(rows_of(64))])
    cli("train", "run.yaml").assert_refused(*words)
