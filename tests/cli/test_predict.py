import csv
import gzip
import io
import itertools
import json
import sys
from pathlib import Path

import openpyxl
import pyarrow.parquet
import pytest
from sklearn.metrics import precision_recall_fscore_support

import trainkit
from trainkit.data.writing.files import writer_for


@pytest.fixture
def run(cli):
    Path("train.csv").write_text("id,text,label\n" + "".join(f"{n},good {n},yes\n{n}b,bad {n},no\n" for n in range(30)))
    Path("run.yaml").write_text("data: {type: text_classification, train: train.csv, dev: 0.2}")
    assert cli("train", "run.yaml", "trainer.out=run", "trainer.epochs=3").status == 0


def printed(result):
    assert result.status == 0, result.err
    return [json.loads(line) for line in result.out.splitlines()]


@pytest.mark.usefixtures("run")
class TestCommand:
    def test_every_row_comes_back_in_order_from_a_file_standard_input_and_python(self, cli, monkeypatch):
        records = [
            {"Text": "good", "prediction": "old"},
            {"Text": "bad", "prediction": ""},
            {"Text": "", "prediction": "x"},
        ]
        Path("new.csv").write_text("Text;prediction\ngood;old\nbad;\n;x\n")
        rows = printed(cli("predict", "run", "new.csv", "--probabilities"))
        assert [row["input_prediction"] for row in rows] == ["old", "", "x"]
        assert [row["prediction"] for row in rows[:2]] == ["yes", "no"]
        assert sum(rows[2]["probabilities"].values()) == pytest.approx(1)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("new.csv").read_bytes())))
        assert printed(cli("predict", "run", "--probabilities")) == rows
        from_python = trainkit.load("run").predict(records, probabilities=True)
        assert [row["probabilities"] for row in from_python] == [row["probabilities"] for row in rows]

    def test_a_note_on_piped_rows_names_stdin(self, cli, monkeypatch):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"id,text\n1,good\n2,\n")))
        assert "note: stdin" in cli("predict", "run").err

    def test_a_held_out_split_gives_its_own_rows_and_agrees_with_the_scores_per_class(self, cli):
        Path("mixed.csv").write_text("text,label\ngood,yes\ngood,no\ngood,no\nbad,no\nbad,yes\n")
        assert (
            len(printed(cli("predict", "run", "--split", "dev"))) == cli("eval", "run", "--json").json["samples"] == 12
        )
        true, predicted = zip(
            *((r["label"], r["prediction"]) for r in printed(cli("predict", "run", "mixed.csv"))), strict=True
        )
        result = cli("eval", "run", "--data", "mixed.csv", "--by-class", "--json").json
        expected = zip(*precision_recall_fscore_support(true, predicted), strict=True)
        assert [tuple(scores.values()) for scores in result["classes"].values()] == [pytest.approx(e) for e in expected]
        assert result["confusions"][0] == {"true": "no", "predicted": "yes", "count": 2}
        assert "PREDICTED AS" in cli("eval", "run", "--data", "mixed.csv", "--by-class").out

    def test_rows_are_given_before_the_rest_is_read(self):
        Path("long.csv").write_text("text,id\n" + "good,1\n" * 5000 + '"never closed,1\n')
        rows = trainkit.load("run").predict_file("long.csv")
        assert len(list(itertools.islice(rows, 10))) == 10

    def test_a_failure_leaves_an_earlier_output_as_it_was(self, cli):
        Path("long.csv").write_text("text,id\n" + "good,1\n" * 100 + '"never closed,1\n')
        Path("out.csv").write_text("earlier")
        cli("predict", "run", "long.csv", "--output", "out.csv").assert_refused("long.csv:102")
        assert Path("out.csv").read_text() == "earlier"
        cli("predict", "run", "long.csv", "--output", "long.csv").assert_refused("is the input too")
        cli("predict", "run", "long.csv", "--output", "out.docx").assert_refused(".csv")
        cli("predict", "run", "long.csv", "--split", "dev").assert_refused("not both")


ROWS = [
    {"=name": "=1+1", "n": "-2.5", "prediction": 1, "probabilities": {"a": 0.5}},
    {"=name": " @x", "n": "a;=1", "prediction": 2.5, "tags": ["é"]},
]


@pytest.mark.parametrize("name", ["out.csv", "out.TSV", "out.csv.gz"])
def test_no_cell_of_a_text_table_is_a_formula(name):
    assert writer_for(Path(name))(ROWS) == 2
    with (gzip.open if name.endswith(".gz") else open)(name, "rt", encoding="utf-8", newline="") as file:
        text = file.read()
    assert '"a;=1"' in text
    assert list(csv.reader(io.StringIO(text), delimiter="\t" if "TSV" in name else ",")) == [
        ["'=name", "n", "prediction", "probability_a", "tags"],
        ["'=1+1", "-2.5", "1", "0.5", ""],
        ["' @x", "a;=1", "2.5", "", '["é"]'],
    ]


def test_a_sheet_stores_texts_as_texts():
    writer_for(Path("out.xlsx"))(ROWS)
    cells = [row[0] for row in openpyxl.load_workbook("out.xlsx").active.iter_rows()]
    assert [(cell.value, cell.data_type) for cell in cells] == [("=name", "s"), ("=1+1", "s"), (" @x", "s")]


def test_parquet_gets_one_type_a_column():
    writer_for(Path("out.parquet"))(ROWS)
    table = pyarrow.parquet.read_table("out.parquet").to_pydict()
    assert (table["=name"], table["prediction"], table["tags"]) == (["=1+1", " @x"], [1.0, 2.5], [None, '["é"]'])
