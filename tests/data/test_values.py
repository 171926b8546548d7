"""Values are read as they were meant, keep their precision, and come out of `predict` as they went in."""

import re
import zipfile
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest
import torch

import trainkit
from trainkit.data.columns.dates import as_date
from trainkit.data.readers.tables.options import TableOptions
from trainkit.data.readers.tables.table import read_table
from trainkit.data.rules import Rules
from trainkit.data.splits.files import SplitRule
from trainkit.data.writing.files import json_line, writer_for
from trainkit.errors import InputError
from trainkit.tasks.tabular.task import Tabular
from trainkit.tasks.text_classification.task import TextClassification

DAYS = [date(2023, 1, 1) + timedelta(days=7 * week) for week in range(40)]


def write(name, *lines):
    Path(name).write_text("".join(f"{line}\n" for line in lines))
    return Path(name)


def fitted(cells, labels="ab" * 100, header="x,label", version=2, **options):
    rows = (f'"{cell}","{label}"' for cell, label in zip(cells, labels, strict=False))
    task = Tabular(write("train.csv", header, *rows), **options)
    task.rules.version = version
    task.fit()
    return task


def numbers(task, path):
    """What the model is given to predict on, in each column's own units."""
    seen, records = [], [record for _, record in task.records(path)]
    task.predict(records, lambda samples: seen.extend(samples) or torch.zeros(len(samples), 2))
    return (
        torch.stack([inputs["numbers"] for inputs, _ in seen]).double() * task.encoder.scale.T + task.encoder.center.T
    )


def fields(path, **options):
    return [record.fields for record in read_table(Path(path), {}, TableOptions(**options))]


class TestPrecision:
    @pytest.mark.parametrize(("version", "distinct"), [(2, 40), (1, 1)])
    def test_a_large_input_keeps_its_steps(self, version, distinct):
        task = fitted([1_700_000_000_000 + step for step in range(40)], version=version)
        assert len({task.dataset("train")[index][0]["numbers"].item() for index in range(40)}) == distinct

    def test_a_large_label_is_learnt_scored_and_predicted(self):
        write("train.csv", "x,label", *(f"{x},{1_700_000_000 + x}" for x in range(80)))
        write("run.yaml", "data: {type: tabular, train: train.csv, dev: 0.2}", "trainer: {epochs: 25, out: run}")
        scores = trainkit.train("run.yaml")["best"]["metrics"]
        rows = list(trainkit.load("run").predict_file(split="dev"))
        errors = torch.tensor([row["prediction"] - int(row["label"]) for row in rows])
        assert scores["r2"] > 0.9
        assert scores["rmse"] == pytest.approx(errors.square().mean().sqrt().item(), rel=1e-3)

    def test_an_export_is_told_what_to_add(self):
        task = fitted(range(41), [1_700_000_000 + x for x in range(41)])
        assert task.description()["offset"] == 1_700_000_020
        assert task.dataset("train")[0][1] == -20

    def test_a_split_by_time_tells_nanoseconds_apart(self):
        task = fitted(
            [1_700_000_000_000_000_000 + 1000 * (n % 2) + n for n in range(10)],
            "aabb" * 3,
            dev=0.2,
            split=SplitRule(time="x"),
        )
        assert task.places("dev")[1] == {9, 11}


class TestDates:
    @pytest.mark.parametrize(
        "spelling", ["%Y%m%d", "%d%b%Y", "%d.%m.%y", "%a, %d %b %Y", "%B %d, %Y", "%m/%d/%Y", "%Y年%m月%d日"]
    )
    def test_a_spelling_gives_the_days_in_train_and_after_another(self, spelling):
        cells = [day.strftime(spelling) for day in DAYS]
        new = write("new.csv", "x", *(f'"{cell}"' for cell in cells))
        for task in (fitted(cells), fitted(DAYS)):
            assert numbers(task, new)[:, 0].round().tolist() == [(day - date(1970, 1, 1)).days for day in DAYS]

    @pytest.mark.parametrize(
        ("cell", "expected"),
        [
            ("3. März 2024", datetime(2024, 3, 3)),
            ("Jan 2024", datetime(2024, 1, 1)),
            ("2024-Q3", datetime(2024, 7, 1)),
            ("2024-W05", datetime(2024, 1, 29)),
            ("20240131T140500Z", datetime(2024, 1, 31, 14, 5, tzinfo=UTC)),
            ("Jan 31st, 2024 2:05 PM EST", datetime(2024, 1, 31, 19, 5, tzinfo=UTC)),
            ("2024-02-30", None),
        ],
    )
    def test_a_cell(self, cell, expected):
        assert as_date(cell, "ymd") == expected

    def test_a_file_has_the_order_that_its_last_row_shows(self):
        task = fitted([day.strftime("%d/%m/%Y") for day in DAYS])
        assert numbers(task, write("us.csv", "x", "01/11/2023", "03/14/2023"))[:, 1].round().tolist() == [11, 73]
        assert numbers(task, write("same.csv", "x", "01/11/2023"))[:, 1].round().tolist() == [305]
        with pytest.raises(InputError, match=r"both\.csv:2: '03/14/2023' .* has the month first"):
            numbers(task, write("both.csv", "x", "03/14/2023", "14/03/2023"))

    def test_a_time_is_moved_to_the_zone_of_train(self):
        task = fitted([f"{day} {hour % 24}:00 +02:00" for hour, day in enumerate(DAYS)])
        hours = numbers(task, write("new.csv", "x", "2023-03-01 10:00Z", "2023-03-01 10:00"))[:, 3]
        assert hours.round().tolist() == [12, 10]


class TestLabels:
    @pytest.mark.parametrize(("version", "names"), [(2, ["0", "1"]), (1, ["0", "1", "1.0"])])
    def test_a_whole_number_has_one_spelling(self, version, names):
        assert fitted(range(30), ["1", "0", "1.0"] * 10, version=version).label.names == names

    @pytest.mark.parametrize(
        ("cells", "labels", "remark"),
        [
            (range(30), ["yes", "no", "-"] * 10, "data.skip_labels: ['-']"),
            (range(30), ["food", "staff", "food,staff", "staff,food"] * 8, "several labels, such as 'food,staff'"),
            (range(30), ["B-PER O O", "O O B-LOC"] * 15, "a tag for each token"),
            (["cats/1.png", "dogs/2.jpg"] * 9, "ab" * 9, "holds names of images"),
            (["wifi", "pool", "wifi|pool", "pool|wifi"] * 5, "ab" * 10, "seem to list several values"),
            (range(45_000, 45_018), "ab" * 9, "a spreadsheet's day numbers"),
            (["week of 3 Jan", "week of 10 Jan"] * 9, "ab" * 9, "looks like dates"),
        ],
    )
    def test_what_looks_like_more_gets_a_note(self, cells, labels, remark, capsys):
        fitted(cells, labels, header="day,label")
        assert remark in capsys.readouterr().err

    def test_times_that_never_repeat_are_not_said_to_be_read(self, capsys):
        rows = (f"{row},1:{row:02}:00,{'ab'[row % 2]}" for row in range(30))
        Tabular(write("train.csv", "x,took,label", *rows)).fit()
        assert "such as '1:00:00', but is left out" in capsys.readouterr().err

    @pytest.mark.parametrize("prefix", ["__label__", ""])
    def test_a_line_without_a_label_is_dropped(self, prefix, capsys):
        path = write("lines.txt", *[f"{prefix}0 dull", f"{prefix}1 fine"] * 10, "a fine trip", "a dull trip")
        task, old = TextClassification(path), TextClassification(path)
        old.rules.version = 1
        task.fit(), old.fit()
        assert (task.labels.names, old.labels.names) == (["0", "1"], ["0", "1", "a"])
        assert "lines.txt:21: dropped 2 rows with nothing in 'label'" in capsys.readouterr().err
        assert [record["text"] for _, record in task.records(path)][-3:] == ["fine", "a fine trip", "a dull trip"]


@pytest.mark.parametrize("name", ["__index_level_0__", "Unnamed: 0"])
def test_a_saved_index_is_no_input(name):
    table = {name: range(20), "x": [1.5, 2.5] * 10, "label": ["a"] * 10 + ["b"] * 10}
    pyarrow.parquet.write_table(pa.table(table), "train.parquet")
    task, named = Tabular(Path("train.parquet")), Tabular(Path("train.parquet"), features=[name])
    task.fit(), named.fit()
    assert (task.encoder.names, named.encoder.names) == (["x"], [name])


class TestWorkbooks:
    def save(self, rows, *merged):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for cells in merged:
            book.active.merge_cells(cells)
        book.save("a.xlsx")

    def test_a_merged_cell_fills_its_rows(self, capsys):
        rows = [["Sales"], ["n", "region", "m"], [1, "north", 1], [2, None, 2], [3, None, 3], [4, "both", None]]
        self.save(rows, "A1:C1", "B3:B4", "B6:C6")
        assert [(row["region"], row["m"]) for row in fields("a.xlsx")] == [
            ("north", 1),
            ("north", 2),
            (None, 3),
            ("both", None),
        ]
        notes = capsys.readouterr().err
        assert "merged cells (B3:B4)" in notes and "across columns (B6:C6)" in notes
        assert fields("a.xlsx", rules=Rules(1))[1]["region"] is None

    @pytest.mark.parametrize(
        ("saved", "value", "remark"),
        [("", None, "no value was saved with 2 formulas (B2, B3)"), ("0", 0, "were saved as 0"), ("2", 2, "")],
    )
    def test_formulas_that_were_never_computed_get_a_note(self, saved, value, remark, capsys):
        self.save([["x", "twice"], [1, "=A2*2"], [1, "=A3*2"]])
        with zipfile.ZipFile("a.xlsx") as old, zipfile.ZipFile("b.xlsx", "w") as new:
            for name in old.namelist():
                new.writestr(name, re.sub(r"<v ?/>|<v></v>", f"<v>{saved}</v>", old.read(name).decode()))
        assert [row["twice"] for row in fields("b.xlsx")] == [value, value]
        notes = capsys.readouterr().err
        assert remark in notes and bool(remark) == bool(notes)

    def test_days_and_times_come_out_as_they_went_in(self):
        row = {"day": date(2024, 1, 31), "at": datetime(2024, 1, 31), "clock": time(14, 5)}
        self.save([list(row), list(row.values())])
        assert (
            json_line(*fields("a.xlsx")) == b'{"day": "2024-01-31", "at": "2024-01-31 00:00:00", "clock": "14:05:00"}\n'
        )
        writer_for(Path("out.xlsx"))(fields("a.xlsx"))
        assert fields("out.xlsx") == [row]

    def test_what_a_sheet_would_change_is_written_as_text(self):
        zoned = datetime(2024, 1, 31, tzinfo=timezone(timedelta(hours=2)))
        writer_for(Path("out.xlsx"))([{"id": 1234567890123456789, "short": 123456789012345, "at": zoned}])
        assert fields("out.xlsx") == [{"id": "1234567890123456789", "short": 123456789012345, "at": str(zoned)}]


class TestParquet:
    def test_cells_come_out_as_they_went_in(self):
        table = pa.table(
            {
                "id": pa.array([2**64 - 1, 1, None], pa.uint64()),
                "day": [date(2024, 1, 31), None, None],
                "micro": pa.array([1, 0, None], pa.timestamp("us", "Europe/Paris")),
                "nano": pa.array([-1, 1_700_000_000_000_000_000, None], pa.timestamp("ns", "UTC")),
                "price": pa.array([Decimal("12345678901234567.89"), Decimal("1.00"), None], pa.decimal128(38, 2)),
            }
        )
        pyarrow.parquet.write_table(table, "a.parquet")
        writer_for(Path("out.parquet"))(fields("a.parquet"))
        assert pyarrow.parquet.read_table("out.parquet").equals(table)
        assert fields("a.parquet")[0]["nano"] == "1969-12-31 23:59:59.999999999+00:00"

    def test_ids_that_no_number_holds_are_written_as_text(self):
        writer_for(Path("out.parquet"))([{"huge": 2**70, "mixed": 2**60 + 1}, {"huge": 1, "mixed": 0.5}])
        assert fields("out.parquet")[0] == {"huge": str(2**70), "mixed": str(2**60 + 1)}

    def test_times_with_nanoseconds_are_dates(self):
        times = pa.array([86_400 * 10**9 * day + 123 for day in range(20)], pa.timestamp("ns"))
        pyarrow.parquet.write_table(pa.table({"at": times, "label": ["a", "b"] * 10}), "train.parquet")
        (task := Tabular(Path("train.parquet"))).fit()
        assert numbers(task, Path("train.parquet"))[:, 0].round().tolist() == list(range(20))
