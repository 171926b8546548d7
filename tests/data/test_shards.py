"""Data in several files, and the limits on what a file may unpack to."""

import gzip
import importlib
import json
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest
import yaml

import trainkit
from tests.support import assert_same_weights
from trainkit.data.readers import limits
from trainkit.data.readers.shards import PathList, content_hash, shards_of, where
from trainkit.data.readers.tables import xlsx
from trainkit.data.readers.tables.options import TableOptions
from trainkit.data.readers.tables.table import read_table
from trainkit.errors import InputError


def write(**files):
    for name, text in files.items():
        (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def records(path):
    return list(read_table(Path(path) if isinstance(path, str) else path, {"label": "label"}, TableOptions()))


@pytest.fixture
def parts():
    write(**{"a[1]/2.csv": "Title\nLabel,X\nb,2\n", "a[1]/1.csv": "x,label\n1,a\n", "a[1]/0.csv": "x,label\n"})
    write(**{"a[1]/3.json": '[{"label": "c", "x": "3"}]', "a[1]/_SUCCESS": "", "a[1]/README.md": "About"})


@pytest.mark.parametrize("given", ["a[1]", "a[1]/*", "**/[0-9].*", "a*", ("a[1]/[0-2].csv", "a[1]/3.json")], ids=str)
def test_shards_are_one_table(parts, given):
    path = Path(given) if isinstance(given, str) else PathList(map(Path, given))
    found = records(path)
    assert [record.fields for record in found] == [{"x": x, "label": label} for x, label in ("1a", "2b", "3c")]
    places = ["a[1]/1.csv:2", "a[1]/2.csv:3", "a[1]/3.json:1"]
    assert [record.where for record in found] == [where(path, record.line) for record in found] == places


def test_the_hash_follows_the_bytes_alone(parts):
    before = content_hash(Path("a[1]")).digest()
    Path("a[1]").rename("b")
    assert content_hash(Path("b")).digest() == before
    write(**{"b/1.csv": "x,label\n2,a\n"})
    assert content_hash(Path("b")).digest() != before


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("b.csv", "x,y,label\n1,2,a\n", r"b\.csv has columns that a\.csv lacks \('y'\)"),
        ("b.csv", "label\na\n", r"a\.csv has columns that b\.csv lacks \('x'\)"),
        ("b.jsonl", '{"label": "a"}\n', r"a\.csv has columns that b\.jsonl lacks \('x'\)"),
        ("b.csv", "2,b\n3,c\n", r"columns of b\.csv differ from those of a\.csv\nb\.csv:1: no column 'label'"),
        ("b.csv", "x,label\n1,a\n1,a\n1,2,a\n", r"b\.csv:4: 3 cells"),
    ],
)
def test_a_shard_that_differs_is_named(name, content, message):
    write(**{"a.csv": "x,label\n1,a\n", name: content})
    with pytest.raises(InputError, match=message):
        records("*.*")


@pytest.mark.parametrize(
    ("given", "message"),
    [("*.tsv", "no file matches"), (".", "holds folders"), ("a**.csv", "between slashes"), (("a*", "a*/1*"), "twice")],
)
def test_what_names_no_shards_is_refused(parts, given, message):
    with pytest.raises(InputError, match=message):
        shards_of(Path(given) if isinstance(given, str) else PathList(map(Path, given)))


def test_a_saved_dataset_gives_the_names_of_its_classes():
    classes = {"_type": "ClassLabel", "names": ["bad", "good"]}
    described = json.dumps({"info": {"features": {"label": classes, "tags": {"_type": "List", "feature": classes}}}})
    table = pa.table({"label": [1, -1], "tags": [[0], [1, 0]]}, metadata={"huggingface": described})
    write(**{"d/state.json": '{"_data_files": [{"filename": "data-0.arrow"}]}', "d/dataset_info.json": "{}"})
    for name in ("data-0.arrow", "cache-0.arrow"):
        with pa.ipc.new_stream(f"d/{name}", table.schema) as file:
            file.write_table(table)
    expected = [{"label": "good", "tags": ["bad"]}, {"label": None, "tags": ["good", "bad"]}]
    assert [record.fields for record in records("d")] == expected


@pytest.mark.parametrize("task", ["tabular", "text_classification", "sequence_labeling", "language_modeling"])
def test_shards_train_and_predict_as_the_whole_file_does(task, cli):
    sample = importlib.import_module(f"tests.samples.{task}")
    data = sample.write(Path.cwd()) | {"dev": 0.2, "test": None}
    whole = Path(data["train"])
    lines = whole.read_text().splitlines(keepends=True)
    middle = lines.index("\n", 50) if task == "sequence_labeling" else len(lines) // 2
    header = lines[: whole.suffix in (".csv", ".tsv")]
    first, second = f"parts/1{whole.suffix}", f"parts/2{whole.suffix}"
    write(**{first: "".join(lines[:middle]), second: "".join(header + lines[middle:])})
    results = []
    for out, train in {"one": str(whole), "two": ["parts/1*", second]}.items():
        config = {"data": data | {"train": train}, "model": sample.MODELS[0], "trainer": {"max_steps": 2, "out": out}}
        Path("run.yaml").write_text(yaml.safe_dump(config))
        trainkit.train("run.yaml")
        results.append(list(trainkit.load(out).predict_file(split="dev")))
    assert_same_weights("one/last.pt", "two/last.pt")
    assert results[0] == results[1] != []
    assert (
        cli("eval", "two", "--json", "--data", first, second).json == cli("eval", "one", "--json", "--data", whole).json
    )


def test_init_finds_the_splits_that_datasets_saved(cli):
    table = pa.table({"x": [1.5, 0.5, 4, 2, 3] * 4, "label": ["a", "b"] * 10})
    for split in ("train", "validation"):
        state = '{"_data_files": [{"filename": "0.arrow"}]}'
        write(**{f"d/{split}/state.json": state, f"d/{split}/dataset_info.json": "{}", "d/dataset_dict.json": "{}"})
        with pa.ipc.new_file(f"d/{split}/0.arrow", table.schema) as file:
            file.write_table(table)
    assert cli("init", "d").status == 0
    assert (
        yaml.safe_load(Path("d.yaml").read_text())["data"].items()
        >= {"train": "d/train", "dev": "d/validation"}.items()
    )


def test_commands_take_shards_and_spare_them(cli):
    rows = "x,label\n" + "".join(f"{n},{'ab'[n % 2]}\n" for n in range(20))
    write(**{f"d/{name}.csv": rows for name in ("train-0", "train-1", "test")})
    assert "train: d/train-*.csv" in cli("init", "d", "--output", "run.yaml").out
    assert cli("train", "run.yaml", "trainer.max_steps=1", "trainer.out=run").status == 0
    assert len(cli("predict", "run", "d/test.csv", "d/train-*").out.splitlines()) == 60
    cli("predict", "run", "d/test.csv", "--output", "d/train-1.csv").assert_refused("a shard of the run's data.train")
    cli("train", "run.yaml", "data.train=d").assert_refused("test.csv is among the shards of data.train")
    write(**{"d/train-2.csv": rows})
    cli("eval", "run").assert_refused("has changed since training")


@pytest.mark.parametrize("name", ["a.csv.gz", "a.csv.zst", "a.parquet", "a.xlsx"])
def test_a_file_may_unpack_only_so_far(name, monkeypatch):
    cell = "a" * 30_000
    text = f"label\n{cell}\n".encode()
    Path("a.csv.gz").write_bytes(gzip.compress(text))
    Path("a.csv.zst").write_bytes(pa.compress(text, "zstd", asbytes=True))
    pyarrow.parquet.write_table(pa.table({"label": [cell]}), "a.parquet", compression="zstd")
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"] = "label", cell
    book.save("a.xlsx")
    assert records(name)[0].fields == {"label": cell}
    monkeypatch.setattr(limits, "COMPRESSED", small := limits.Expansion(5, 1000, "unpack it"))
    monkeypatch.setattr(xlsx, "WORKBOOK", small)
    with pytest.raises(InputError, match=f"{name}: it unpacks to more than"):
        records(name)
