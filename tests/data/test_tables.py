import csv
import datetime
import gzip
import io
import json
import sys

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from trainkit.data.readers import limits
from trainkit.data.readers import text as text_reader
from trainkit.data.readers.tables.options import TableOptions
from trainkit.data.readers.tables.table import read_table
from trainkit.errors import InputError
from trainkit.signature import signature_of

WANTED = {"text": "text", "label": "label"}
ROWS = [("Good, really; good", "1"), ('a "so-called" café', "01"), ("NA", "null"), ("None", "nan")]


def written(rows=ROWS, header=("text", "label"), **dialect):
    out = io.StringIO()
    csv.writer(out, lineterminator="\n", **dialect).writerows([header, *rows] if header else rows)
    return out.getvalue()


CSV = written()
TSV = "text\tlabel\n" + "".join(f"{text}\t{label}\n" for text, label in ROWS)
JSONL = "".join(json.dumps({"text": text, "label": label}) + "\n" for text, label in ROWS)


@pytest.fixture
def records(tmp_path):
    def read(name, content=None, wanted=WANTED, **options):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_table(tmp_path / name, wanted, TableOptions(**options)))

    return read


def pairs(records):
    return [(record.text("text"), record.text("label")) for record in records]


SAME_TABLE = {
    "clean": ("a.csv", CSV),
    "semicolons": ("a.csv", written(delimiter=";")),
    "bars": ("a.csv", written(delimiter="|")),
    "sep line": ("a.csv", "sep=:\n" + written(delimiter=":")),
    "title": ("a.csv", "Reviews, spring\n\n" + CSV),
    "padded title": ("a.csv", "Reviews;\n;\n" + written(delimiter=";")),
    "empty rows": ("a.csv", CSV.replace("NA,", "\n  \n,\nNA,") + ",\n\n"),
    "crlf": ("a.csv", CSV.replace("\n", "\r\n")),
    "cr": ("a.csv", CSV.replace("\n", "\r")),
    "bom": ("a.csv", "\ufeff" + written(quoting=csv.QUOTE_ALL)),
    "header spelling": ("a.CSV", written(header=(" Text", "LABEL "))),
    "closing delimiter": ("a.csv", CSV.replace("\n", ",\n").replace("label,", "label")),
    "index column": ("a.csv", written([(n, *row) for n, row in enumerate(ROWS)], ("", "text", "label"))),
    "joined files": ("a.csv", "\ufeff" + written(ROWS[:2]) + "\ufeff" + written(ROWS[2:])),
    "gzip": ("a.csv.gz", gzip.compress(CSV.encode())),
    "zstd": ("a.csv.zst", pyarrow.compress(CSV.encode(), "zstd", asbytes=True)),
    "array": ("a.json", json.dumps([{"text": text, "Label": label} for text, label in ROWS], indent=1)),
    "array named txt": ("a.txt", json.dumps([{"text": text, "label": label} for text, label in ROWS])),
    "tsv": ("a.tsv", TSV),
    "tsv from pandas": ("a.tsv", written(delimiter="\t")),
    "tsv all quoted": ("a.tsv", written(delimiter="\t", quoting=csv.QUOTE_ALL)),
    "tsv named txt": ("a.txt", TSV),
    "tsv named csv": ("a.csv", TSV),
    "jsonl": ("a.jsonl", "\ufeff" + JSONL.replace("\n", "\r\n\r\n").replace('"text"', '"Text"')),
    "jsonl named txt": ("a.txt", JSONL),
}


@pytest.mark.parametrize("case", SAME_TABLE)
def test_one_table_saved_in_many_ways(records, case):
    assert pairs(records(*SAME_TABLE[case])) == ROWS


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.csv", CSV.encode("cp1252"), {"encoding": "cp1252"}),
        ("a.txt", TSV.encode("utf-16"), {"encoding": "utf-16"}),
        ("a.csv", written(delimiter="~"), {"delimiter": "~"}),
        ("a.data", "A title\n" + written(header=None), {"columns": ["text", "label"]}),
        ("a.csv", CSV, {"columns": ["text", "label"]}),
        ("a.csv", JSONL, {"format": "jsonl"}),
    ],
)
def test_options(records, name, content, options):
    assert pairs(records(name, content, **options)) == ROWS


def test_a_record_has_the_line_where_it_starts(records):
    found = records("a.csv", 'sep=,\ntitle\ntext,label\n"two\r\n\r\nparts",a\n\nlast,b')
    assert [(record.line, record.text("text")) for record in found] == [(4, "two\n\nparts"), (8, "last")]


def test_a_tsv_with_stray_quotes_has_a_row_for_each_line(records):
    texts = ['"opens', "plain", 'closes"', '"whole"', '5" disk', '"a" and ""b""', "a\u2028b\x0cc"]
    found = records("a.tsv", "text\tlabel\n" + "".join(f"{text}\tx\n" for text in texts))
    assert [record.text("text") for record in found] == texts


def test_quoting_can_be_set_either_way(records):
    assert pairs(records("a.tsv", 'text\tlabel\n"a\tb\nc"\tx\n', quoting=True)) == [("a\tb\nc", "x")]
    assert pairs(records("a.csv", 'text,label\n"a,x\n', quoting=False)) == [('"a', "x")]


def test_a_header_is_found_without_wanted_columns(records):
    found = records("a.csv", "Prices, in euros\n;size;price;size\n0;1,5;2,5;3\n1;2,5;3,5;4\n", wanted={})
    assert found[0].fields == {"size": "1,5", "price": "2,5", "size (4)": "3"}


def test_rows_left_out_are_counted(records, capsys):
    records("a.csv", "Export\nby me\n" + CSV + CSV)
    notes = capsys.readouterr().err
    assert "a.csv:1: dropped 2 rows above the table" in notes
    assert "a.csv:8: dropped 1 row with the column names" in notes


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'text,label\nok,a\n"open,b\nmore,a\n', r"a\.csv:3: .*quote that is not closed"),
        ("a.csv", 'text,label\n"open,b\nok,a\n"x, y",a\n', r"a\.csv:2: .*quote that is not closed"),
        ("a.csv", "text,label\n" + "ok,a\n" * 3000 + '"open,b\n', r"a\.csv:3002: .*not closed"),
        ("a.csv", "text,label\nok,a\nx, y,b\n", r"a\.csv:3: 3 cells where the table has 2"),
        ("a.csv", "text,label,note\nok,a,\nok,a,\nx, y,b,\n", r"a\.csv:4: 4 cells"),
        ("a.csv", "text,label\nok,a\nshort\n", r"a\.csv:3: 1 cell where"),
        ("a.tsv", 'text\tlabel\n"a\nb"\tx\n', r"a\.tsv:2: .*data\.quoting: true"),
        ("a.csv", "text,lable\nok,a\n", r"data\.label: .*a\.csv:1: no column 'label'; did you mean lable"),
        ("a.csv", "good,a\nbad,b\n", r"data\.columns"),
        ("a.csv", "text,label,label\nok,a,b\n", r"columns 2, 3 are all named 'label'"),
        ("a.csv", b"text,label\n" + b"ok,a\n" * 5000 + b"caf\xe9,b\n", r"a\.csv:5002: .*data\.encoding"),
        ("a.csv", CSV.encode("utf-16"), r"a\.csv:1: .*data\.encoding"),
        ("a.csv", "text,label\n".encode("utf-16-le"), r"a\.csv:1: .*data\.encoding"),
        ("a.csv", "", "no rows"),
        ("a.csv", "text,label\n", "no rows"),
        ("a.csv", None, "no such file"),
        ("a.csv.gz", gzip.compress(CSV.encode())[:-9], "cannot read"),
        ("a.xls", b"\xd0\xcf", "save the table as"),
        ("a.xlsx", CSV, "damaged"),
        ("a.parquet", CSV, "damaged"),
        ("a.jsonl", JSONL + '{"text": "cut', r"a\.jsonl:5: not JSON"),
        ("a.jsonl", '["a", "b"]', r"a\.jsonl:1: found a list"),
        ("a.json", '[{"text": "a", "label": "b"},\n3]', r"a\.json:2: expected an object as item 2"),
        ("a.json", '[{"text": "a", "label": "b"}', r"a\.json:1: expected , or \]"),
        ("a.json", '[{"text": "a", "label": "b"}]\n[{}]', r"a\.json:2: there is more after"),
        ("a.json", '[{"text": "a",\n\n"label": b}]', r"a\.json:3: not JSON"),
        ("a.json", "[ ]", "no rows"),
        ("a.json", '{"text":{"0":"a"},"label":{"0":"b"}}', "holds whole columns.*orient='records'"),
        ("a.json", '{\n "data": [{"text": "a", "label": "b"}]\n}', r"a\.json:1: an object is spread.*rows alone"),
        ("a.jsonl", '{"a": ' + "[" * 100 + "]" * 100 + "}", "nested at most 100 deep"),
        ("a.csv", "text,label" + ",x" * 100_000, "at most 100,000 columns"),
        ("a.csv.zst", CSV, "cannot read"),
        ("a.arrow", CSV, "damaged"),
        ("a.jsonl", "[" * 100_000, r"a\.jsonl:1: "),
        ("a.jsonl", '{"text": "a", "label": "b", "label": "c"}', "'label' is written twice"),
        ("a.jsonl", '{"text": "a", "labels": "b"}', "no column 'label'; did you mean labels"),
        ("a.jsonl", '{"text": "a", "label": ["b"]}', r"a\.jsonl:1: 'label' holds a list"),
        ("a.txt", "it is good\t1\nit is bad\t0\n" * 5, r"data\.columns"),
        ("a.txt", "first of all\nnothing repeats\nat all\n", r"data\.format: lines"),
        ("a.txt", "__label__a __label__b both\n", r"a\.txt:1: a line takes one label"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_faults_are_named(records, name, content, message):
    with pytest.raises(InputError, match=message):
        pairs(records(name, content))


@pytest.mark.parametrize(("name", "value"), [("encoding", "utf-9"), ("encoding", "hex"), ("delimiter", "::")])
def test_bad_options_are_refused(name, value):
    with pytest.raises(ValueError, match=r"unknown encoding|expected one character"):
        signature_of(TableOptions).options[name].validate(value)


def test_a_cell_may_be_long_and_a_line_has_a_limit(records, monkeypatch):
    content = "text,label\n" + "word " * 100_000 + ",a\n"
    assert len(records("a.csv", content)) == 1
    monkeypatch.setattr(text_reader, "_BLOCK_LENGTH", 500)
    monkeypatch.setattr(limits, "MAX_LINE_LENGTH", 1000)
    with pytest.raises(InputError, match=r"a\.csv:2: a line may have at most 1,000"):
        records("a.csv", content)


@pytest.mark.parametrize("prefix", ["", "__label__"])
def test_lines_of_label_and_text(records, prefix):
    content = "".join(prefix + line for line in ['0 dull, "flat"\n\n', "1 fine\n", "1  so good\n", "0\n"])
    expected = [('dull, "flat"', "0"), ("fine", "1"), ("so good", "1"), ("", "0")]
    assert pairs(records("a.train", content)) == pairs(records("a.csv", content, format="lines")) == expected


def test_typed_cells_read_as_a_csv_would_hold_them(records, tmp_path):
    rows = [{"text": 2.5, "label": 1.0}, {"text": None, "label": 2.0}]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "a.parquet")
    expected = [("2.5", "1"), ("", "2")]
    assert pairs(records("a.parquet")) == expected
    assert pairs(records("a.jsonl", '{"text": 2.5, "label": 1}\n{"label": 2.0}')) == expected


def save_workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)


def test_a_workbook_gives_the_sheet_with_the_columns(records, tmp_path):
    table = [
        ["Reviews"],
        [],
        [None, "Text", "Label"],
        [None, datetime.datetime(2024, 1, 31), True],
        [None, "NA"],
    ]
    save_workbook(tmp_path / "a.xlsx", about=[["Read me"]], reviews=table)
    found = records("a.xlsx")
    assert pairs(found) == [("2024-01-31", "true"), ("NA", "")]
    assert [record.line for record in found] == [4, 5]


def test_two_fitting_sheets_need_a_choice(records, tmp_path):
    save_workbook(tmp_path / "a.xlsx", old=[["text", "label"], ["x", "y"]], new=[["text", "label"], *ROWS])
    with pytest.raises(InputError, match=r"data\.sheet to one of old, new"):
        records("a.xlsx")
    with pytest.raises(InputError, match="did you mean new"):
        records("a.xlsx", sheet="neww")
    assert pairs(records("a.xlsx", sheet="new")) == ROWS


@pytest.mark.parametrize(("module", "extra"), [("openpyxl", "xlsx")])
def test_a_missing_library_names_its_extra(records, monkeypatch, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=f"`{extra}` extra"):
        records(f"a.{extra}", "")


@pytest.mark.parametrize("quoting", [None, False])
def test_runs_of_spaces_separate_cells(records, quoting):
    space = signature_of(TableOptions).options["delimiter"].validate("space")
    found = records("a.txt", " text   label\n  1.5  a \n \n12.5 b\n", delimiter=space, quoting=quoting)
    assert pairs(found) == [("1.5", "a"), ("12.5", "b")]


def test_a_header_of_the_given_columns_decides_their_order(records, tmp_path):
    save_workbook(tmp_path / "a.xlsx", only=[["text", "label"], *ROWS])
    for found in (records("a.csv", CSV, columns=["label", "text"]), records("a.xlsx", columns=["label", "text"])):
        assert pairs(found) == ROWS


@pytest.mark.parametrize(
    ("name", "content", "texts", "left_out"),
    [
        ("a.csv", 'text\na\n\n""\nb\n\n\n', ["a", "", "", "b"], ":6: dropped 2 rows left blank"),
        ("a.csv", "id;text\n1;a\n;\n \n2;b\n;;;\n", ["a", "", "b", ""], ":4: dropped 1 row left blank"),
        ("a.tsv", "id\ttext\n1\ta\n\t\n\n2\tb\n", ["a", "", "b"], ":4: dropped 1 row left blank"),
        ("a.jsonl", '{"text": "a"}\n\n{}\n{"text": "b"}\n', ["a", "", "b"], ":2: dropped 1 row left blank"),
        ("a.xlsx", None, ["a", "", "b"], ":6: dropped 1 row left blank"),
    ],
)
def test_empty_rows_are_kept_or_counted_in_prediction_alone(records, tmp_path, capsys, name, content, texts, left_out):
    save_workbook(tmp_path / "a.xlsx", only=[[], ["id", "text"], [1, "a"], [], [2, "b"], [" "]])
    assert [record.text("text") for record in records(name, content, {"text": "text"}, predicted="label")] == texts
    assert left_out in capsys.readouterr().err
    assert len(records(name, content, {"text": "text"})) == 2 + (name == "a.jsonl")


def test_a_filled_column_without_a_name_is_kept_in_prediction_alone(records):
    content = ",text,label,\n0,a,b,\n"
    assert records("a.csv", content, predicted="label")[0].fields == {"column 1": "0", "text": "a", "label": "b"}
    assert records("a.csv", content)[0].fields == {"text": "a", "label": "b"}
