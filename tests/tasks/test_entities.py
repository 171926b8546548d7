"""Spans by character, tags in tables, and what `predict` says of spans."""

import csv
import json
from pathlib import Path

import pytest
import torch
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import trainkit
from benchmarks.fetch import convert_wnut
from tests.samples.sequence_labeling import MODELS, write
from tests.support import TOY, assert_same_weights
from tests.tasks.test_sequence_labeling import corpus, fitted
from trainkit.data.splits.files import SplitRule
from trainkit.errors import InputError

TEXTS = {" Ann O'Neil saw Oslo.": [(1, 11, "PER"), (16, 20, "LOC")], "No one": [], "東京に": [(0, 2, "LOC")]}
SENTENCES = [
    (["Ann", "O", "'", "Neil", "saw", "Oslo", "."], ["B-PER", "I-PER", "I-PER", "I-PER", "O", "B-LOC", "O"]),
    (["No", "one"], ["O", "O"]),
    (["東", "京", "に"], ["B-LOC", "I-LOC", "O"]),
]


def objects(spans, start="start", end="end"):
    return [{start: one, end: other, "label": label} for one, other, label in spans]


def studio(text, spans):
    return [{"start": one, "end": other, "text": text[one:other], "labels": [label]} for one, other, label in spans]


def studio_task(text, spans):
    result = [{"value": {"choices": ["news"]}}, {"type": "relation"}, *({"value": one} for one in studio(text, spans))]
    passes = [{"result": [], "was_cancelled": True}, {"result": result}]
    return {"id": 1, "data": {"body": text}, "annotations": passes, "predictions": []}


EXPORTS = {
    "own": lambda text, spans: {"text": text, "spans": objects(spans)},
    "predicted": lambda text, spans: {
        "text": text,
        "spans": [{"start": 0, "end": 1, "start_char": a, "end_char": b, "type": label} for a, b, label in spans],
    },
    "spacy": lambda text, spans: {"text": text, "ents": objects(spans), "tokens": [{"id": 0, "start": 0, "end": 1}]},
    "spacy_groups": lambda text, spans: {"text": text, "spans": {"sc": objects(spans)}},
    "spacy_pairs": lambda text, spans: [text, {"entities": spans}],
    "doccano": lambda text, spans: {"id": 1, "text": text, "label": spans, "Comments": []},
    "doccano_data": lambda text, spans: {"id": 1, "data": text, "label": spans},
    "doccano_relations": lambda text, spans: {"text": text, "entities": objects(spans, "start_offset", "end_offset")},
    "studio": studio_task,
    "studio_min": lambda text, spans: {"text": text} | ({"label": studio(text, spans)} if spans else {}),
}


def lines(*records, name="train.jsonl"):
    Path(name).write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return Path(name)


def marked(text, *spans):
    return {"text": text, "spans": objects(spans)}


def table(rows, name="train.csv", **dialect):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows(rows)
    return Path(name)


def read(path, **options):
    return [(*one.columns, one.tags) for one in fitted(path, **options).files.samples("train")]


@pytest.mark.parametrize("export", EXPORTS.values(), ids=EXPORTS)
def test_every_export_gives_the_same_sentences(export):
    records = [export(*item) for item in TEXTS.items()]
    Path("flat.json").write_text(json.dumps(records))
    Path("indented.json").write_text(json.dumps(records, indent=2))
    assert read(lines(*records)) == read(Path("flat.json")) == read(Path("indented.json")) == SENTENCES


@pytest.mark.parametrize("cell", [lambda *item: json.dumps(studio(*item)), lambda _, spans: repr(spans)])
def test_spans_in_a_cell(cell):
    rows = [("text", "label"), *((text, cell(text, spans)) for text, spans in TEXTS.items())]
    assert read(table(rows, quoting=csv.QUOTE_ALL)) == SENTENCES


def test_a_dev_file_may_have_no_span():
    task = fitted(lines(marked("Bo left", (0, 2, "A"))), lines(marked("No one."), name="dev.jsonl"))
    assert task.files.samples("dev")[0].tags == ["O", "O", "O"]


def test_texts_that_nobody_vouched_for_are_dropped(capsys):
    tasks = [studio_task(*item) for item in TEXTS.items()]
    assert read(lines({"id": 9, "data": {"body": "Bo"}, "annotations": []}, *tasks)) == SENTENCES
    rejected = marked("Bo", (0, 2, "LOC")) | {"answer": "reject"}
    assert read(lines(rejected, *(marked(text, *spans) for text, spans in TEXTS.items()))) == SENTENCES
    notes = capsys.readouterr().err
    assert "1 row that nobody has annotated" in notes and "1 row that the annotator rejected" in notes


def test_spans_off_token_borders_are_counted(cli):
    path = lines(marked("in Oslos park", (3, 7, "LOC")), marked("Bo  AnnBo", (0, 3, "A"), (4, 7, "A"), (7, 9, "Z")))
    assert [tags for _, tags in read(path)] == [["O", "B-LOC", "O"], ["B-A", "B-A"]]
    Path("run.yaml").write_text("data: {type: sequence_labeling, train: train.jsonl}")
    result = cli("check", "run.yaml", "--json").json
    assert result["data"]["splits"]["train"]["changed_spans"] == 3
    assert "changed_spans" in [finding["code"] for finding in result["findings"]]
    for said in ("1: 2 of 4 spans with an end inside", "'Oslo' to 'Oslos'", "2: 1 of 4 spans with spaces", "left out"):
        assert said in "\n".join(result["notes"])


def test_overlapping_spans_are_refused_unless_the_longest_is_asked_for(capsys):
    path = lines(marked("at Oslo Museum", (3, 7, "LOC"), (3, 14, "ORG"), (3, 14, "ORG")))
    with pytest.raises(InputError, match=r"train.jsonl:1: the spans ORG 'Oslo Museum' and LOC 'Oslo' overlap"):
        read(path)
    assert read(path, overlaps="longest")[0][1] == ["O", "B-ORG", "I-ORG"]
    assert "left out for a longer one" in capsys.readouterr().err
    assert read(path, label_map={"ORG": "O", "LOC": "PLACE"})[0][1] == ["O", "B-PLACE", "O"]


def test_offsets_in_utf16_units(capsys):
    text, expected = "😀😀 Ann 😀 met Bo", ["O", "O", "B-A", "B-A", "O", "B-A"]
    assert read(lines(marked(text, (3, 6, "A"), (7, 8, "A"), (13, 15, "A"))))[0][1] == expected
    assert "UTF-16" not in capsys.readouterr().err
    assert read(lines(marked(text, (5, 8, "A"), (9, 11, "A"), (16, 18, "A"))))[0][1] == expected
    assert "offsets are read as UTF-16" in capsys.readouterr().err


def test_offsets_that_fit_either_way_are_settled_by_a_quote_or_an_option(capsys):
    plain = marked("😀在东京住", (3, 5, "A"))
    assert read(lines(plain))[0][1] == ["O", "O", "O", "B-A", "I-A"]
    assert "fit as UTF-16 units too" in capsys.readouterr().err
    quoted = plain | {"spans": [plain["spans"][0] | {"text": "东京"}]}
    assert read(lines(plain), offsets="utf16")[0][1] == read(lines(quoted))[0][1] == ["O", "O", "B-A", "I-A", "O"]


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([marked("Bo", (0, 3, "A"))], "2: the A span from 0 to 3 is not within"),
        ([marked("Bo", (2, 1, "A"))], "2: .* is not within"),
        ([{"text": "Bo", "spans": [{"start": 0, "end": 2}]}], "2: .* is no span"),
        ([{"text": "Bo", "spans": "A"}], "2: 'spans' is 'A'"),
        ([{"text": "Bo", "spans": [{"start": 0, "end": 2, "label": "A", "text": "Al"}]}], "2: .* quotes 'Al'"),
        ([{"body": "Bo", "spans": []}], "2: no text under"),
        ([marked("Oslo", (0, 3, "A"))] * 30, "30 of 31 spans have an end inside a token"),
    ],
)
def test_a_wrong_span_is_named(records, message):
    with pytest.raises(InputError, match=message):
        read(lines(marked("a b", (0, 1, "A")), *records))


def token_rows(first=lambda number, place: [number]):
    return [
        [*first(number, place), *pair]
        for number, sentence in enumerate(SENTENCES)
        for place, pair in enumerate(zip(*sentence, strict=True))
    ]


def numpy_list(items):
    return f"[{' '.join(map(repr, items))}]".replace(" ", "\n ", 1)


TABLES = {
    "rows": [["sentence_id", "words", "labels"], *token_rows()],
    "first_rows": [["Sentence #", "Word", "Tag"], *token_rows(lambda n, place: ["" if place else f"Sentence: {n}"])],
    "documents": [["doc_id", "sent", "token", "ner"], *token_rows(lambda n, _: [n // 2, n % 2 * (n < 2) + n // 2])],
    "empty_rows": [["word", "tag"], *(row for one in SENTENCES for row in [*zip(*one, strict=True), ("", "")])],
    **{
        name: [["id", "tokens", "ner_tags"], *([7, *map(spell, sentence)] for sentence in SENTENCES)]
        for name, spell in {"python": repr, "json": json.dumps, "numpy": numpy_list, "spaces": " ".join}.items()
    },
    "commas": [["sentence", "word_labels"], *([" ".join(tokens), ",".join(tags)] for tokens, tags in SENTENCES)],
}


@pytest.mark.parametrize("rows", TABLES.values(), ids=TABLES)
def test_every_table_gives_the_same_sentences(rows):
    assert read(table(rows)) == read(table(rows, delimiter=";")) == SENTENCES


@pytest.mark.parametrize("name", ["rows", "spaces"])
def test_a_header_makes_a_table_of_tabs(name):
    for title in ([], [["My corpus"], []]):
        assert read(table([*title, *TABLES[name]], "train.tsv", delimiter="\t")) == SENTENCES


def test_a_table_without_a_header_gets_its_names():
    assert read(table(token_rows()), columns=["sentence", "word", "tag"]) == SENTENCES


def test_a_text_without_spaces_is_no_token():
    task = fitted(lines(*(marked(text, *spans) for text, spans in TEXTS.items())))
    for name in ("text", "sentence"):
        path = table([["sentence_id", name], [1, "東京に"], [2, "大阪に"]], "new.csv")
        assert [record[name] for _, record in task.records(path)] == ["東京に", "大阪に"]


def test_a_column_file_may_be_named_csv():
    Path("train.csv").write_text("a X\n, Y\n\nb X\n")
    assert read(Path("train.csv")) == [(["a", ","], ["X", "Y"]), (["b"], ["X"])]


def test_rows_need_something_that_ends_a_sentence():
    path = table([["line", "word", "tag"], *token_rows()])
    with pytest.raises(InputError, match="nothing shows where a sentence ends"):
        read(path)
    assert read(path, sentence="Line") == SENTENCES


def test_a_list_that_was_cut_short_is_refused():
    with pytest.raises(InputError, match=r"train.csv:2: 'tokens' .* is no whole list"):
        read(table([["tokens", "tags"], ["['a' ... 'z']", "['X' ... 'Y']"]]))


def test_a_split_keeps_documents_whole():
    places = [(document, number) for document in range(10) for number in range(3)]
    Path("train.txt").write_text("".join("-DOCSTART- O\n\n" * (not n) + f"d{d} B-A\nx O\n\n" for d, n in places))
    rows = [[d, n, *pair] for d, n in places for pair in ((f"d{d}", "B-A"), ("x", "O"))]
    for path in (
        Path("train.txt"),
        table([["document", "sentence", "word", "tag"], *rows]),
        lines(*(marked(f"d{d} x", (0, 2, "A")) | {"meta": {"document": d}} for d, _ in places)),
    ):
        files = fitted(path, 0.3, split=SplitRule(group="document")).files
        train, dev = ({one.columns[0][0] for one in files.samples(split)} for split in ("train", "dev"))
        assert (len(train), len(dev), len(train | dev)) == (7, 3, 10)


@pytest.mark.parametrize(
    ("tags", "renamed"),
    [("b-a i-a o", "B-a I-a O"), ("A-B A-I O", "B-A I-A O"), ("A A O", "I-A I-A O"), ("1 2 0", "B-PER I-PER O")],
)
def test_tags_that_give_no_spans_get_a_note_whose_advice_works(capsys, tags, renamed):
    fitted(corpus("train.txt", tags))
    said = capsys.readouterr().err
    label_map = {str(old): new for old, new in yaml.safe_load(said[said.index("{") :]).items()}
    task = fitted(Path("train.txt"), label_map=label_map)
    assert "give no spans" in said
    assert (task.files.samples("train")[0].tags, task.fitted_defaults()["metrics"]) == (renamed.split(), ["span_f1"])


def test_parts_of_speech_get_no_such_note(capsys):
    fitted(corpus("train.txt", "NOUN VERB DET"))
    assert not capsys.readouterr().err


def test_a_predicted_spans_text_is_its_slice_of_any_input():
    task = fitted(corpus("train.txt", "B-A I-A O"))
    awkward = st.sampled_from("a1 \n\t.'…™ﬁ½é\u0301\u200d\ufeff\xa0😀🇳東ｶﾞ한\u1161ก\ud83d")

    @settings(max_examples=150, derandomize=True, deadline=None, database=None)
    @given(st.text(awkward | st.characters()), st.lists(st.integers(0, 2), min_size=1))
    def holds(text, tags):
        def run_model(samples):
            length = max(len(samples[0][0]), 1)
            return torch.eye(5)[(tags * length)[:length]][None]

        (result,) = task.predict([{"text": text}], run_model)
        assert len(result["prediction"]) == len(result["tokens"])
        for span in result["spans"]:
            assert span["text"] == text[span["start_char"] : span["end_char"]] != ""
        if result["spans"]:  # and read as training data, they give the tags back
            again = fitted(lines({"text": text, "spans": result["spans"]}, marked("a b", (0, 1, "A")))).files
            found = task.tagset.spans(again.samples("train")[0].tags)
            assert found == task.tagset.spans(result["prediction"])

    holds()


def test_given_tokens_are_found_in_their_text():
    task = fitted(corpus("train.txt", "B-A I-A O"))
    record = {"text": "to  Jean-Luc", "tokens": ["to", "Jean", "-", "Luc"]}
    (result,) = task.predict([record], lambda _: torch.eye(5)[[2, 0, 1, 1]][None])
    assert result["spans"] == [{"start": 1, "end": 4, "type": "A", "text": "Jean-Luc", "start_char": 4, "end_char": 12}]


def test_texts_with_spans_train_as_their_column_file_does_and_serve_every_command(cli, tmp_path, monkeypatch):
    rows = [line.split() for line in Path(write(tmp_path)["train"]).read_text().split("\n")]
    Path("two.conll").write_text("\n".join("\t".join(row[::2]) for row in rows))
    convert_wnut(Path("two.conll"), Path("texts.jsonl"))
    Path("texts.json").write_text(f"[{','.join(Path('texts.jsonl').read_text().splitlines())}]")
    data = {"type": "sequence_labeling", "train": "texts.json", "dev": 0.2}
    config = {"data": data, "model": MODELS[0], "optimizer": {"lr": 0.03}, "trainer": {"epochs": 3, "out": "run"}}
    Path("run.yaml").write_text(yaml.safe_dump(config))
    assert cli("train", "run.yaml", "data.train=two.conll", "trainer.out=columns").status == 0
    assert cli("train", "run.yaml").status == 0
    monkeypatch.setenv("TOY_SIGNAL", "SIGTERM@7")
    assert cli("train", "run.yaml", f"extensions+={TOY}:signal_at", "trainer.out=stopped").status == 143
    assert cli("train", "stopped", "--resume", "--trust-code").status == 0
    assert_same_weights("run/last.pt", "columns/last.pt")
    assert_same_weights("run/last.pt", "stopped/last.pt")
    assert cli("eval", "run", "--by-class", "--json").json["classes"].keys() == {"PER", "LOC"}
    assert cli("report", "run", "--output", "page.html").status == 0
    trained = trainkit.load("run")
    assert len(list(trained.predict_file(split="dev"))) == 12
    (row,) = trained.predict_file(table([["id", "text"], [1, "saw  Bo Lind"]], "new.csv"), probabilities=True)
    assert row["spans"] == [{"start": 1, "end": 3, "type": "PER", "text": "Bo Lind", "start_char": 5, "end_char": 12}]
    assert [max(one, key=one.get) for one in row["probabilities"]] == row["prediction"]
    assert all(sum(one.values()) == pytest.approx(1) and max(one.values()) < 1 for one in row["probabilities"])
