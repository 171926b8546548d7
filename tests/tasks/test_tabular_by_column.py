"""Large tables take other paths than small ones. Here small ones are sent down them, and must give the same."""

import json
import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
import torch

import trainkit
from trainkit.data.columns.cells import as_number
from trainkit.data.columns.stored import arrow, spool, table
from trainkit.data.readers.tables import batch
from trainkit.data.splits import by_column
from trainkit.data.splits.files import SplitRule
from trainkit.data.splits.seen import cell_hashes, hashes
from trainkit.data.writing.files import writer_for
from trainkit.data.writing.rows import Columns
from trainkit.errors import InputError
from trainkit.inference.rows import results_by_batch
from trainkit.tasks.tabular import reading
from trainkit.tasks.tabular.task import Tabular


def messy(name="train.csv", count=300, extra=()):
    draw, lines = random.Random(0), ["Sales", "", "shop,size,price,day,code,group,y,z"]
    for number in range(count):
        size = draw.choice([f"{draw.uniform(-50, 50):.3f}", "NA", "", "-999.0", "0.5", f"{draw.random() * 1e-6}"])
        cells = [draw.choice(["a", "B", "Average", ""]), size, f'"${draw.uniform(0, 1e5):,.2f}"']
        cells += [f"{draw.randint(1, 28)}/{draw.randint(1, 12)}/2021", number % 5, f"g{draw.randrange(40)}"]
        cells += [draw.choice(["1", "1.0", "0", "", "2"]), draw.choice([f"{draw.random():.2f}"] * 8 + ["NA", "-999"])]
        lines += [",".join(map(str, cells)), *["Subtotal,1,1,,,,1,1"] * (number % 100 == 4)]
    Path(name).write_text("\n".join([*lines, *extra, "Total,1,1,,,,1,1"]) + "\n")
    return Path(name).absolute()


def as_if_large(monkeypatch):
    monkeypatch.setattr(batch, "LEAST_FOR_ARROW", 2000)
    monkeypatch.setattr(table, "MOST_BLOCK_ROWS", 1)  # which gives blocks of the least size
    monkeypatch.setattr(table, "FEWEST_CELLS_FOR_ARROW", 1)
    monkeypatch.setattr(spool, "_MOST_BYTES_IN_MEMORY", 100)
    monkeypatch.setattr(by_column, "_HASHED_AT_ONCE", 70)


def plain(value):
    if isinstance(value, torch.Tensor):
        return str(value.dtype), value.shape, value.nan_to_num(7).numpy().tobytes()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return list(map(plain, value)) if isinstance(value, list | tuple) else value


def outcome(path, capsys, **options):
    task = Tabular(path, 0.1, 0.2, missing=["-999"], **options)
    task.fit()
    batches = [(data := task.dataset(split)).__getitems__(range(len(data))).collated for split in task.splits]
    return plain([task.state_dict(), batches]), capsys.readouterr().err


@pytest.mark.parametrize(
    "options",
    [
        {"label": "y"},
        {"label": "z", "split": SplitRule(group="group"), "categorical": ["code"]},
        {"label": "z", "decimal": "point", "label_map": {"NA": "3"}, "split": SplitRule(time="day")},
    ],
)
def test_arrow_blocks_and_a_spool_change_no_bit_and_no_note(monkeypatch, capsys, options):
    small = outcome(path := messy(count=600), capsys, **options)
    as_if_large(monkeypatch)
    assert outcome(path, capsys, **options) == small
    assert "dropped 7 rows of totals" in small[1]


@pytest.mark.usefixtures("cache")
def test_a_cold_cache_a_warm_one_and_none_give_the_same(monkeypatch, capsys):
    cold = outcome(path := messy(), capsys, label="y")
    with monkeypatch.context() as patch:
        patch.setattr(table.Table, "of", None)
        assert outcome(path, capsys, label="y") == cold
    for other in ({"ignore": ["code"]}, {"split_seed": 1}, {"label_type": "numbers"}, {"skip_labels": ["2"]}):
        assert outcome(path, capsys, label="y", **other)[0] != cold[0]
    monkeypatch.setenv("TRAINKIT_CACHE", "off")
    assert outcome(path, capsys, label="y") == cold


@pytest.mark.parametrize(("cell", "options"), [("big", {}), ('"1,5"', {"decimal": "point"})])
def test_a_stray_in_a_late_block_has_its_line(monkeypatch, cell, options):
    as_if_large(monkeypatch)
    with pytest.raises(InputError, match=r"train.csv:610: '.*' in 'size' is no number"):
        Tabular(messy(count=600, extra=[f"a,{cell},1,,1,g1,1,1"]), label="y", **options).fit()


def test_arrow_reads_and_hashes_a_number_as_the_rules_do():
    draw = random.Random(0)
    texts = ["".join(draw.choices("0011234789.,-e+ ", k=draw.randint(0, 8))) for _ in range(8000)]
    texts += ["1.234", "-12,345", "01.234", "0.125", "1234.567", "1.2e3", "9e99", "-0", "1" * 21, "0.1" + "7" * 30]
    cells = arrow.joined([pa.array([*texts, None])])
    is_plain = ~np.isnan(cells.plain.values)
    assert 1000 < is_plain.sum() < len(texts)
    expected = np.array([as_number(text) for text in [*texts, ""]])
    np.testing.assert_array_equal(cells.plain.readings()[is_plain], expected[is_plain])
    np.testing.assert_array_equal(cell_hashes(cells), hashes([*texts, ""]))


def test_quantiles_come_from_a_bounded_sample_of_the_cells_that_have_a_value(monkeypatch):
    monkeypatch.setattr(reading, "MOST_SAMPLED", 200)
    Path("train.csv").write_text("x,rare,label\n" + "".join(f"{n},{n if n < 3 else ''},{n % 2}\n" for n in range(2000)))
    task = Tabular(Path("train.csv"))
    task.fit()
    rare, x = task.encoder.center.flatten().tolist()
    assert rare == 1
    assert x != 999.5
    assert x == pytest.approx(1000, abs=150)


def test_a_very_large_table_keeps_no_record_of_rows_and_a_later_run_reads_them_again(monkeypatch):
    monkeypatch.setattr(by_column, "MOST_RECORDED", 100)
    old, loaded = (Tabular(messy(), 0.2, label="y") for _ in range(2))
    old.fit()
    assert "seen" not in old.state_dict()
    loaded.load_state_dict(old.state_dict())
    new = Tabular(messy("more.csv", 400), 0.2, label="y", split_seed=1)
    new.avoid_rows_of(loaded, old.fingerprint("train"))
    new.fit_from(loaded)
    assert new.places("dev")[1].isdisjoint(old.places("train")[1])


def test_a_file_is_predicted_as_its_records_are(monkeypatch, cli):
    data = {"type": "tabular", "train": str(messy()), "dev": 0.2, "label": "y", "batch_size": 32}
    Path("run.yaml").write_text(json.dumps({"data": data, "trainer": {"max_steps": 1, "out": "run"}}))
    trainkit.train("run.yaml")
    trained, path = trainkit.load("run"), messy("new.csv", 200)
    records = [fields for _, fields in trained._task.records(path)]
    expected, of_dev = trained.predict(records, probabilities=True), list(trained.predict_file(split="dev"))
    as_if_large(monkeypatch)
    assert list(trained.predict_file(path, probabilities=True)) == expected
    assert list(trained.predict_file(split="dev")) == of_dev
    cli("predict", "run", "new.csv", "--probabilities", "--output", "out.jsonl")
    assert list(map(json.loads, Path("out.jsonl").read_text().splitlines())) == expected


def test_the_model_gets_full_batches_wherever_those_of_the_file_end():
    parts, given = [range(3), range(3, 4), range(4, 17), range(17, 20), range(20, 22)], []
    found = results_by_batch(zip(parts, parts, strict=True), 5, lambda some: given.append(len(some)) or list(some))
    assert list(found) == [(part, list(part)) for part in parts]
    assert given == [5, 5, 5, 5, 2]


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "tsv", "parquet"])
def test_columns_are_written_as_their_rows_are(suffix):
    draw, size = random.Random(0), 400
    letters = [*'ab1.,;-+=@"\\ \t\n\r', "é", "＝", "\u00a0", "\x01"]
    texts = [
        ["".join(draw.choices(some, k=draw.randrange(4))) for _ in range(size)] for some in (letters, 'a"\\', "-1.")
    ]
    numbers = [draw.choice([None, -3, 2**60]) for _ in range(size)]
    columns = {f'"{place}': pa.array(cells) for place, cells in enumerate(texts)} | {"n": pa.array(numbers)}
    columns["prediction"] = [draw.choice(["a", "=b", "\ud800"]) for _ in range(size)]
    columns["probabilities"] = [{"a": draw.random(), "b": draw.choice([1e-9, float("nan")])} for _ in range(size)]
    whole, paths = Columns(columns), [Path(f"{name}.{suffix}") for name in ("columns", "rows")]
    assert writer_for(paths[0])([whole, {"late": 1}]) == writer_for(paths[1])([*whole.rows(), {"late": 1}]) == size + 1
    first, second = map(pyarrow.parquet.read_table if suffix == "parquet" else Path.read_bytes, paths)
    assert first == second
