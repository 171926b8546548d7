import gzip
import json
from pathlib import Path

import pytest

from trainkit.errors import InputError
from trainkit.tasks.sequence_labeling.task import SequenceLabeling

SENTENCES = [(["#", "#tag", '"', "NA"], ["O", "B-X", "O", "O"]), (["São\xa0Tomé", "null"], ["B-X", "I-X"])]
COLUMNS = '# O\n#tag B-X\n" O\nNA O\n\nSão\xa0Tomé B-X\nnull I-X\n'


def conllu(*rows):
    return "".join("\t".join([*row.split("|"), *"_" * 6]) + "\n" if "|" in row else row + "\n" for row in rows)


def read(content, name="train.txt", **options):
    content = content if isinstance(content, bytes) else content.encode()
    Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    task = SequenceLabeling(Path(name), **options)
    task.fit()
    return [(*sentence.columns, sentence.tags) for sentence in task.files.samples("train")]


@pytest.mark.parametrize(
    "content",
    [
        COLUMNS,
        COLUMNS.rstrip(),
        "\ufeff" + COLUMNS.replace("\n", "\r\n"),
        COLUMNS.replace(" ", "   ").replace("\n", " \n"),
        COLUMNS.replace(" ", "\t").replace("\n\n", "\n\t\n"),
        COLUMNS.replace(" ", "\t\t").replace("\n", "\t\n"),
        "\n\n" + COLUMNS.replace("\n\n", "\n\n\n") + "\n\n",
        "-DOCSTART- -X- O O\n\n" + COLUMNS.replace("\n\n", "\n-DOCSTART-\n"),
        "-DOCSTART- O\n" + COLUMNS,
        "Word Tag\n" + COLUMNS,
        "# id = 1\n" + COLUMNS.replace("\n\n", "\n\n# a second one\n"),
        "".join(json.dumps({"id": 1, "Tokens": tokens, "tags": tags}) + "\n\n" for tokens, tags in SENTENCES),
    ],
)
def test_every_way_of_saving_gives_the_same_sentences(content):
    assert read(content) == read(content, "train.txt.gz") == SENTENCES


def test_between_tabs_a_token_may_hold_spaces_or_be_one():
    assert read("New York\tA\n \tB\n") == [(["New York", " "], ["A", "B"])]


@pytest.mark.parametrize("name", ["train.conllu", "train.txt"])
def test_conllu_gives_the_syntactic_words(name):
    rows = [
        "# text = 1 000 du #",
        "1|1 000|k|NUM",
        "2-3|du|_|_",
        "2|de|de|ADP",
        "3|le|le|DET",
        "3.1|x|x|X",
        "4|#|#|SYM",
    ]
    content = conllu(*rows, "", "# alone", "", "1|_|_|X")
    assert read(content, name) == [(["1 000", "de", "le", "#"], ["NUM", "ADP", "DET", "SYM"]), (["_"], ["X"])]
    assert read(content, name, text="FORM", label="lemma", features=["upos"])[1] == (["_"], ["X"], ["_"])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "abcd"),
        ({"features": []}, "ad"),
        ({"label": "2"}, "ab"),
        ({"text": "2", "features": ["1"]}, "bad"),
        ({"columns": ["word", "pos", "chunk", "ner"], "label": "Chunk"}, "abc"),
    ],
)
def test_the_columns_before_the_tags_are_features(options, expected):
    assert read("a b c d\nA B C D\n", **options) == [tuple([cell, cell.upper()] for cell in expected)]


def test_a_running_number_is_not_the_token():
    assert read("1\ta\tX\n2\tb\tY\n\n1\tc\tX\n") == [(["a", "b"], ["X", "Y"]), (["c"], ["X"])]
    assert read("1 CD X\n\nb NN Y\n") == [(["1"], ["CD"], ["X"]), (["b"], ["NN"], ["Y"])]


def test_numbered_tags_can_be_named():
    content = '{"words": ["a", 7], "pos_tags": [3, 4], "ner_tags": [0, 1]}\n'
    assert read(content, "train.jsonl", label_map={"0": "O", "1": "B-X"}) == [(["a", "7"], ["O", "B-X"])]


def test_what_is_left_out_is_counted(capsys):
    read("word tag\n# id = 1\na X\nb Y\n")
    read('{"tokens": ["a", "b"], "tags": ["X", "Y"]}\n{"tokens": [], "tags": []}\n', "train.jsonl")
    notes = capsys.readouterr().err
    assert "train.txt:1: dropped 1 row with the column names" in notes
    assert "train.txt:2: dropped 1 row with a comment" in notes
    assert "train.jsonl:2: dropped 1 row with no tokens" in notes


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a X\nb Y\nNew York Y\n", {}, "train.txt:3: 'New York Y' has 3 columns, and other lines have 2"),
        ("a\tX\nb\tY\nNew York\t\n", {}, "train.txt:3: .* has 1 column"),
        ("a\tp\tX\nb\tq\tY\n\tq\tY\n", {}, "train.txt:3: .* has 2 columns"),
        ("a,X\nb,Y\n", {}, "data.train: .* a token and its tag on each line"),
        ("", {}, "a token and its tag on each line"),
        ("a X\nb X\n", {}, "data.label: .* every tag is 'X'"),
        ("a X\nb Y\n", {"label": "3"}, "data.label: no column '3'"),
        ("a X\nb Y\n", {"label": "1"}, "data.label: 'tokens' is an input too"),
        ("a X\nb Y\n", {"columns": ["a", "b", "c"]}, "data.columns: names 3 columns"),
        ("a X\né Y\n".encode("latin-1"), {}, "data.encoding: train.txt:2"),
        (conllu("1|a|a|X", "1|b|b|Y"), {}, "train.txt:2: expected word 2"),
        (conllu("1|a|a|X", "2 b b Y"), {}, "train.txt:2: .* is not CoNLL-U"),
        ('{"tokens": ["a"], "tags": ["X", "Y"]}', {}, "train.txt:1: 'tags' has 2 values for 1 token"),
        ('{"tokens": ["a"], "tags": [null]}', {}, "train.txt:1: 'a' has no tag"),
        ('{"tokens": ["a"], "tags": [["X"]]}', {}, "train.txt:1: an item of 'tags' holds a list"),
        ('{"tokens": ["a"], "tags": ["X"]}\n{"tokens": ["a"]}', {}, "train.txt:2: nothing under 'tags'"),
        ('{"tokens": ["a"], "pos": ["X"], "chunk": ["Y"]}', {}, "data.label: cannot tell which column"),
        ('{"text": "a", "label": "X"}', {}, "expected lines like"),
    ],
)
def test_a_mistake_is_named(content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)
