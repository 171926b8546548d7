"""Dicts as configs, and frames in and out."""

import datetime
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import yaml

import trainkit
from tests.support import assert_same_weights
from trainkit import InputError

KINDS = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}


def columns(labels=(0, 1)):
    return {"a": [row / 10 for row in range(40)], "c": ["x", "y"] * 20, "label": [labels[r > 20] for r in range(40)]}


def settings(train, **data):
    return {"data": {"type": "tabular", "train": train, "dev": 0.2, **data}, "trainer": {"epochs": 1}}


def trained_on(train, **data):
    return trainkit.load(trainkit.train(settings(train, **data))["out"])


@pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
def test_a_frame_trains_scores_and_predicts_as_its_csv_does(make):
    frame = make(columns())
    pd.DataFrame(columns()).to_csv("rows.csv", index=False)
    from_file, from_frame = trained_on(Path("rows.csv")), trained_on(frame, test={"all": frame})
    assert_same_weights("runs/tabular/1/last.pt", "runs/tabular/2/last.pt")
    assert from_file.evaluate(data=frame) == from_file.evaluate(data="rows.csv") == from_frame.evaluate("all")

    expected = from_file.predict(pa.table(columns()).to_pylist(), probabilities=True)
    assert {row["prediction"] for row in expected} == {"0", "1"}
    predicted = from_file.predict(frame, probabilities=True)
    assert type(predicted) is type(frame) and frame.shape == (40, 3)
    table = pa.table(predicted)
    assert table.column_names == ["a", "c", "label", "prediction", "probability_0", "probability_1"]
    assert table["prediction"].to_pylist() == [int(row["prediction"]) for row in expected]
    assert table["probability_1"].to_pylist() == [row["probabilities"]["1"] for row in expected]
    assert from_file.predict(frame[:0]).shape == (0, 4)
    assert pa.table(from_file.predict(from_file.predict(frame))).column_names[3:] == ["input_prediction", "prediction"]


@pytest.mark.parametrize(
    "labels", [("1", "2"), (False, True), (0.5, 2.0), (datetime.date(2020, 1, 1), datetime.date(2021, 1, 1))], ids=str
)
def test_the_checkpoint_alone_knows_the_type_of_the_labels(labels):
    frame = pa.table(columns(labels))
    trainkit.train(settings(frame, label_type="classes"))
    next(Path("runs/tabular/frames").iterdir()).unlink()
    predicted = trainkit.load("runs/tabular/1").predict(frame.drop_columns("label"))["prediction"]
    assert predicted.type == frame["label"].type and set(predicted.to_pylist()) == set(labels)


@pytest.mark.parametrize(("labels", "expected"), [(("01", "2"), {"01", "2"}), ((True, False), {True, False})])
def test_labels_from_a_csv_have_the_type_that_they_are_spelt_in(labels, expected):
    pd.DataFrame(columns(labels)).to_csv("rows.csv", index=False)
    assert set(trained_on("rows.csv").predict(pd.DataFrame(columns()).drop(columns="label"))["prediction"]) == expected


def test_what_only_pandas_holds():
    frame = pd.DataFrame(columns(("no", "yes")), index=[7, 3] * 20).astype({"label": "category"})
    frame[0], frame["mixed"], frame["bin"] = pd.array([1, None] * 20), [1, "two", None, 2.0] * 10, pd.cut(frame["a"], 2)
    with pytest.raises(InputError, match="the frame's row 1: 'two' in 'mixed' is no number"):
        trained_on(frame)
    trained = trained_on(frame, categorical=["mixed"])
    predicted = trained.predict(frame)
    pd.testing.assert_frame_equal(predicted.drop(columns="prediction"), frame)
    assert (predicted["prediction"] == frame["label"]).mean() == trained.evaluate(data=frame)["metrics"]["accuracy"]


def test_each_frame_that_lacks_a_column_gets_a_note(capsys):
    frame = pd.DataFrame(columns())
    trained = trained_on(frame)
    for lacking in (frame.rename(columns={"a": "b"}), pd.concat([frame] * 30).set_index("a")):
        trained.predict(lacking)
        assert capsys.readouterr().err.count("lacks it: a") == 1


def test_a_run_resumes_from_the_frame_or_from_its_folder_after_a_move():
    frame, longer = pd.DataFrame(columns()), ["trainer.epochs=2"]
    config = settings(frame) | {"scheduler": None}
    trainkit.train(config, longer)
    trainkit.train(config)
    with pytest.raises(InputError, match="the data has changed"):
        trainkit.train(settings(frame[1:]) | {"scheduler": None}, longer, resume=True)
    assert trainkit.train(config, longer, resume=True)["out"] == "runs/tabular/2"
    assert_same_weights("runs/tabular/1/last.pt", "runs/tabular/2/last.pt")
    assert len(list(Path("runs/tabular/frames").iterdir())) == 1

    trainkit.train(config, ["trainer.out=here"])
    Path("here").rename("there")
    trainkit.train("there", longer, resume=True)
    assert_same_weights("runs/tabular/1/last.pt", "there/last.pt")
    assert trainkit.load("there").evaluate()["samples"] == 8


def test_a_dict_means_what_its_yaml_does():
    Path("base.yaml").write_text("data: {type: tabular, dev: 0.2}\ntrainer: {epochs: 1}")
    frame = pd.DataFrame(columns()).rename(columns={"label": "../is sold"})
    data = {"train": frame, "test": "${data.train}", "label": "../is sold", "label_map": {0: "no"}, "skip_labels": [5]}
    summary = trainkit.train({"base": "base.yaml", "seed": np.int64(3), "data": data})
    assert summary["out"] == "runs/is_sold/1" and summary["test"]["samples"] == 40 and data["train"] is frame
    assert json.loads(json.dumps(summary)) == yaml.safe_load(yaml.safe_dump(summary)) == summary
    trained = trainkit.load(summary["out"])
    assert trained.config["seed"] == 3 and set(trained.predict(frame)["prediction"]) <= {"no", "1"}


def test_a_tagger_takes_lists_in_cells():
    frame = pd.DataFrame({"tokens": [["Hi", "Ann"], ["Bob"]] * 4, "tags": [["O", "B-PER"], ["B-PER"]] * 4})
    summary = trainkit.train({"data": {"type": "sequence_labeling", "train": frame}, "trainer": {"max_steps": 1}})
    assert list(map(len, trainkit.load(summary["out"]).predict(frame[["tokens"]])["prediction"])) == [2, 1] * 4


def test_check_and_diagnose_take_a_dict_and_leave_nothing():
    config = settings(pl.DataFrame(columns()))
    assert "cannot_start" not in str(trainkit.check(config))
    assert trainkit.diagnose(config, iterations=1)["layers"]
    with pytest.raises(InputError, match="not a dict"):
        trainkit.diagnose(config, output="advised.yaml")
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"lable": "a"}, "config data.lable: .*did you mean label"),
        ({"label": "sold"}, "sold"),
        ({"train": pd.DataFrame([[1, 2]], columns=["a", "a"])}, "data.train: .*several columns called 'a'"),
        ({"train": pd.DataFrame(columns())[:0]}, "no rows"),
        ({"train": pl.LazyFrame(columns())}, "data.train: a config cannot hold a LazyFrame"),
        ({"collate": print}, "data.collate: .*trainkit.register"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(change, words):
    with pytest.raises(InputError, match=words):
        trainkit.train(settings(**{"train": pd.DataFrame(columns())} | change))
    assert not list(Path().iterdir())


def test_the_notebooks_page():
    names = {"trainkit": trainkit, "frame": pd.DataFrame(columns()).rename(columns={"label": "sold"})}
    for block in re.findall(
        r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/notebooks.md").read_text(), re.S
    ):
        exec(block, names)
    assert names["summary"]["out"] == "runs/sold/1" and names["predicted"]["prediction"].dtype == "int64"
    assert "accuracy</th>" in names["summary"]._repr_html_()
