import math
import random
from collections import Counter
from pathlib import Path

import pytest

from trainkit.data.columns.cells import as_category, as_number
from trainkit.data.columns.dates import as_date
from trainkit.data.columns.kinds import MAX_CATEGORIES, Contents, count_cells
from trainkit.data.columns.stored.block import CodedCells
from trainkit.data.profile.advice import advise
from trainkit.data.readers.records import Record

NONE = math.nan


@pytest.mark.parametrize(
    ("cell", "with_point", "with_comma"),
    [
        (" +12 ", 12, 12),
        ("1.5", 1.5, NONE),
        ("-,5", NONE, -0.5),
        ("0.123", 0.123, NONE),
        ("1.234", 1.234, 1234),
        ("1,234", 1234, 1.234),
        (1.234, 1.234, 1.234),
        ("1234,567", NONE, 1234.567),
        ("1,234,567.5", 1234567.5, NONE),
        ("12,34,567", 1234567, NONE),
        ("1\u202f234,5 €", NONE, 1234.5),
        ("($1,200.50)", -1200.5, NONE),
        ("−1,5E-3", NONE, -0.0015),
        ("7-", -7, -7),
        ("12.5%", 0.125, NONE),
        *((word, NONE, NONE) for word in ["", "-", "$", "inf", "1e999", "1_000", "1,23,4", "10-20", "1 2", "e5"]),
    ],
)
def test_the_readings_of_a_number(cell, with_point, with_comma):
    assert as_number(cell) == pytest.approx((with_point, with_comma), nan_ok=True)


@pytest.mark.parametrize(
    ("cell", "order", "date"),
    [
        ("2024-02-01", "ymd", "2024-02-01 00:00"),
        ("2024/2/1T14:05:09.5Z", "mdy", "2024-02-01 14:05"),
        ("01.02.2024", "ymd", "2024-02-01 00:00"),
        ("01/02/2024", "dmy", "2024-02-01 00:00"),
        ("2/1/24 12:30 AM", "mdy", "2024-02-01 00:30"),
        ("1-Feb-99", "ymd", "1999-02-01 00:00"),
        ("February 1, 2024", "ymd", "2024-02-01 00:00"),
        ("01/02/2024", "ymd", None),
        ("2023-02-29", "ymd", None),
        ("1.2.10", "dmy", None),
        ("flat 1 12", "mdy", None),
    ],
)
def test_dates(cell, order, date):
    found = as_date(cell, order)
    assert (found and f"{found:%Y-%m-%d %H:%M}") == date


@pytest.mark.parametrize(("cells", "count"), [(["3", "3.0", "3,00"], 1), (["Male", " male."], 1), (["Aa", "AA"], 2)])
def test_spellings_of_a_category(cells, count):
    assert len(set(map(as_category, cells))) == count


def contents(cells):
    return Contents.of(Counter(map(str, cells)), ())


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([1, 2, "NA", "?", ""], "numbers"),
        ([1, 2, 3, "oops"], "numbers"),
        ([*range(10), *["unknown"] * 90], "numbers"),
        ([f"{n}.5 mm" for n in range(20)], "numbers"),
        (["36 months", "60 months"] * 10, "categories"),
        ([f"SKU {n}" for n in range(20)], "categories"),
        (["a", "b", "c", 1], "categories"),
        (["2024-01-31", "2024-02-01", "soon"], "dates"),
        (["", "NA"], "empty"),
        ([5, 5.0], "constant"),
    ],
)
def test_kinds(cells, kind):
    assert contents(cells).kind == kind


@pytest.mark.parametrize(
    ("cells", "label_type"),
    [
        (["cat", "dog"], "classes"),
        ([0.5, 1.5], "classes"),
        ([1, 2, 3, 4, 5] * 9, "classes"),
        (list(range(100)) * 5, "classes"),
        ([1, 1.5, 2] * 9, "numbers"),
        ([3, 8, 21, 40], "numbers"),
        ([n for n in range(1, 30) for _ in range(n)], "numbers"),
    ],
)
def test_label_types(cells, label_type):
    assert contents(cells).label_type == label_type


def test_counting_keeps_the_common_cells_of_a_column_with_very_many():
    sizes = (range(10_000), range(10_000, 60_000), range(60_000, 90_000))
    counts = count_cells(CodedCells.of(["same", *map(str, numbers), "same"]) for numbers in sizes)
    assert counts["same"] == 6
    assert len(counts) <= 2 * MAX_CATEGORIES


def advice_for(make, count=100):
    return advise((Record(Path("t.csv"), n, make(n)) for n in range(count)), "y")


def test_advice_names_each_useless_column_and_no_other():
    generator = random.Random(0)
    advice = advice_for(
        lambda n: {
            "row": str(n + 1),
            "customerId": str(generator.randrange(10**6)),
            "ticket": f"T{n}",
            "time": f"{n % 24}:{n % 60:02}:00",
            "year": str(1900 + n),
            "cost": f"EUR {n * 7 % 100}.45",
            "store_id": str(n % 9),
            "productCode": str(100 + n % 7),
            "uv_index": str(n % 11),
            "site": "north",
            "blank": "",
            "remark": f"seen on day {n} by the gate",
            "评论": f"这家餐厅的服务非常好{n}",
            "tags": ["a"],
            "when": f"0{n % 9 + 1}/02/2024",
            "y_code": str(n % 2),
            "income": str(generator.randrange(10**6)),
            "number_of_rooms": str(n % 7),
            "doors": ["2", "4", "more"][n % 3],
            "zip": str(10_000 + n % 9),
            "size": str(generator.random()) if n % 10 else "unknown",
            "y": ["yes", "no"][n % 2],
        }
    )
    assert advice.left_out == {
        "row": "a running number",
        "customerId": "an id",
        **dict.fromkeys(["ticket", "time"], "most values differ, and they are no numbers or dates that trainkit reads"),
        **dict.fromkeys(["remark", "评论"], "free text"),
        "site": "constant",
        "blank": "empty",
        "tags": "lists or mappings",
        "when": "dates that could have the day or the month first",
        "y_code": "a copy of the label",
    }
    assert advice.categorical == ["store_id", "productCode", "doors", "zip"]
    assert (advice.label_type, advice.missing) == ("classes", ["unknown"])


def test_advice_finds_a_numeric_label_in_other_units_unless_nothing_else_is_left():
    advice = advice_for(lambda n: {"log_y": math.log(n + 1.5), "x": n * 37 % 11, "y": n + 1.5})
    assert (advice.label_type, advice.left_out) == ("numbers", {"log_y": "a copy of the label"})
    assert advice_for(lambda n: {"x": n / 3, "y": n + 1.5}).left_out == {}


def test_advice_skips_a_rare_mark_among_classes():
    assert advice_for(lambda n: {"x": n % 7, "y": "ab"[n % 2] if n > 2 else "NA"}).skip_labels == ["NA"]


@pytest.mark.parametrize(
    ("labels", "skipped"), [(["yes", "no", "NA", "?"], ["NA", "?"]), (["EU", "AS", "NA"], []), (["yes", "NA"], [])]
)
def test_advice_skips_common_marks_too_unless_they_are_classes(labels, skipped):
    assert advice_for(lambda n: {"x": n % 7, "y": labels[n % len(labels)]}).skip_labels == skipped
