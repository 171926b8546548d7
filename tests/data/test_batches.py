"""Arrow reads the regular parts of a large file, and Python the others. Both must give the same."""

import csv
import io
import json
import random
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from trainkit.data.readers import text
from trainkit.data.readers.tables import batch, delimited, jsonl
from trainkit.data.readers.tables.arrow.batch import ArrowBatch
from trainkit.data.readers.tables.options import TableOptions
from trainkit.data.readers.tables.table import read_batches
from trainkit.errors import InputError

WANTED = {"text": "text", "label": "label"}
CELLS = ["", " ", "\xa0", " a", "b ", "1,5", 'say "hi"', '"', '""', "a\nb", "\n", "a\tb", "é", "Text", "label", "\0"]
LINES = ["", "  ", ",,", "\t\t", "text,label,", "Text,LABEL,x", "text\tlabel\tx", 'a, "b,c",d', '5" disk,a,b']
MISTAKES = ['"open,a,b', '"a"b,c,d', "a,b", "a,b,c,d", "a,b,c,"]
VALUES = [None, "", "2024-01-31", " a", 1, 1.5, 2**60 + 1, 2**70, True, ["a"], {"b": 1}, "\ud83d", "\udc00"]


def delimited_file(draw):
    delimiter, out = draw.choice(",,;\t"), io.StringIO()
    quoting = draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(out, delimiter=delimiter, quoting=quoting, lineterminator=draw.choice(["\n", "\r\n"]))
    out.write(draw.choice(["", "", "A title\n\n"]))
    writer.writerow(["text", "label", draw.choice(["x", "x", ""])] + [""] * (draw.random() < 0.1))
    cells = draw.sample([cell for cell in CELLS if delimiter != "\t" or not set(cell) & set("\t\n")], 3)
    ending = [""] * (draw.random() < 0.1)
    for number in range(60):
        writer.writerow([draw.choice(cells) if draw.random() < 0.3 else f"w{number}" for _ in range(3)] + ending)
        if draw.random() < 0.03:
            out.write(draw.choice(LINES + MISTAKES[: 5 * (number > 40)]).replace(",", delimiter) + "\n")
    return "a.csv", out.getvalue()


def json_file(draw):
    usual, lines = draw.sample(VALUES, 2), []
    for number in range(60):
        fields = {"Text": f"w{number}", "label": usual[0], "x": draw.choice([usual[1], None])}
        if draw.random() < 0.05:
            fields[draw.choice(["text", "label", "x", "new"])] = draw.choice(VALUES)
        lines.append(json.dumps(fields))
        if draw.random() < 0.02:
            lines.append(draw.choice(["", '{"label": 1, "label": 2}', "{}", "{} {}", '{"x":\n1}', "3"]))
    return "a.jsonl", "\n" + "\n".join(lines)


def outcome(path, options, capsys):
    """The rows and the notes, or the error. And how many rows Arrow read."""
    try:
        batches = list(read_batches(path, WANTED, options))
    except InputError as error:
        return str(error), 0
    finally:
        notes = capsys.readouterr().err
    rows = [
        (record.line, {name: cell for name, cell in record.fields.items() if cell is not None})
        for one in batches
        for record in one.records()
    ]
    return (rows, notes), sum(len(one) for one in batches if isinstance(one, ArrowBatch))


@pytest.mark.parametrize(
    ("make", "options"),
    [(delimited_file, {}), (delimited_file, {"predicted": "label"}), (json_file, {})],
    ids=["training", "prediction", "json"],
)
def test_arrow_and_python_read_the_same(make, options, monkeypatch, capsys):
    by_arrow, count = 0, 150
    for seed in range(count):
        name, content = make(random.Random(seed))
        Path(name).write_bytes(content.encode())
        with monkeypatch.context() as small:
            small.setattr(text, "_BLOCK_LENGTH", 100)
            small.setattr(text, "_TOP_LINES", 12)
            expected, _ = outcome(Path(name), TableOptions(**options), capsys)
            small.setattr(batch, "LEAST_FOR_ARROW", 120)
            small.setattr(jsonl, "_SAMPLED_LINES", 5)
            small.setattr(delimited, "_LENGTH_A_COLUMN", 1)
            found, num_rows = outcome(Path(name), TableOptions(**options), capsys)
        assert found == expected, seed
        by_arrow += num_rows
    assert by_arrow > 10 * count


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_a_batch_gives_its_columns(name):
    rows = [{"text": " a\u2003", "label": 2.0}, {"text": None, "label": 0.5}, {"text": " a\u2003", "label": None}]
    rows = [row | {"id": 2**62 + number, "tags": ["x"] if number else None} for number, row in enumerate(rows)]
    Path("a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), "a.parquet")
    (found,) = read_batches(Path(name), WANTED, TableOptions())
    assert found.texts("text").to_pylist() == ["a", "", "a"]
    assert found.texts("label").to_pylist() == ["2", "0.5", ""]
    assert found.texts("id").to_pylist() == [str(row["id"]) for row in rows]
    assert found.texts("absent").to_pylist() == ["", "", ""]
    assert found.column("label").equals(pyarrow.array([2.0, 0.5, None]))
    values, indices = found.distinct("text")
    assert (values, indices.tolist()) == ([" a\u2003", None], [0, 1, 0])
    assert [record.fields for record in found.take([False, True, True]).records()] == rows[1:]
    with pytest.raises(InputError, match=f"{name}:2: 'tags' holds a list"):
        found.texts("tags")


def test_an_array_is_read_across_blocks_and_past_the_limit_of_a_line(monkeypatch):
    rows = [{"text": f'], {{"{number}', "label": number} for number in range(50)]
    Path("a.json").write_text(json.dumps(rows))
    monkeypatch.setattr(text, "_BLOCK_LENGTH", 17)
    monkeypatch.setattr(text.limits, "MAX_LINE_LENGTH", 100)
    (found,) = read_batches(Path("a.json"), WANTED, TableOptions())
    assert [(record.line, record.fields) for record in found.records()] == list(enumerate(rows, 1))
