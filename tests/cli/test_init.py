import json
import random
from pathlib import Path

import pytest
import yaml
from PIL import Image

from tests.tasks import test_entities as entities

draw = random.Random(0)


def sentence(length=9):
    return " ".join(draw.choices(["the", "film", "was", "good", "bad", "long", "and", "rather", "slow"], k=length))


def table(name="data.csv", header=True, size=60, **columns):
    lines = [",".join(str(make(row)) for make in columns.values()) for row in range(size)]
    Path(name).write_text("\n".join([",".join(columns)] * header + lines))
    return name


def number(row):
    return round(draw.gauss(0, 1), 3)


def colour(row):
    return ["red", "green", "blue"][row % 3]


@pytest.fixture
def init(cli):
    def run(*arguments):
        result = cli("init", *arguments, "--output", "made.yaml")
        assert result.status == 0, result.err
        assert Path("made.yaml").read_text() in result.out
        assert cli("train", "made.yaml", "trainer.max_steps=1").status == 0
        return yaml.safe_load(Path("made.yaml").read_text())["data"]

    return run


def test_it_says_which_columns_it_left_out(init):
    useful = {f"x{n}": number for n in range(3)}
    useless = {"id": str, "same": lambda _: 1, "copy": lambda row: row % 3}
    data = init(table(**useless, **useful, Colour=colour), "--label", "colour")
    assert (data["type"], data["dev"], sorted(data["ignore"])) == ("tabular", 0.2, sorted(useless))
    for reason in ("id (an id)", "same (constant)", "copy (a copy of the label)"):
        assert reason in Path("made.yaml").read_text()


def test_prompts_and_responses_are_for_a_language_model_unless_they_have_a_label(init):
    pairs = {"prompt": lambda _: sentence(), "Response": lambda _: sentence()}
    assert init(table(**pairs))["type"] == "language_modeling"
    Path("made.yaml").unlink()
    assert init(table(**pairs, label=colour))["text"] == ["prompt", "Response"]


def test_a_text_is_read_beside_other_columns(init):
    data = init(table(price=number, review=lambda _: sentence(), stars=lambda row: row % 5 + 1), "--label", "stars")
    assert (data["type"], data["text"]) == ("tabular", ["review"])


def test_texts_without_spaces(init):
    data = init(table(title=lambda _: "".join(draw.choices("天气很好电影不错今我们去", k=8)), label=colour))
    assert (data["type"], data["text"]) == ("text_classification", "title")


def test_two_texts_named_like_a_pair(init):
    records = ({"sentence2": sentence(), "sentence1": sentence(), "gold_label": colour(row)} for row in range(60))
    Path("pairs.jsonl").write_text("\n".join(map(json.dumps, records)))
    data = init("pairs.jsonl")
    assert (data["type"], data["text"], data["text_pair"]) == ("sentence_pair", "sentence1", "sentence2")


@pytest.mark.parametrize("label", [[], ["--label", "3"], ["--label", "-1"]])
def test_a_table_without_a_header_loses_no_row(init, label):
    data = init(table("rows.data", header=False, a=number, b=number, c=colour), *label)
    assert (len(data["columns"]), data["label"]) == (3, "column3")
    assert "60 samples" in Path("made.yaml").read_text()


def test_without_a_header_the_label_may_come_first(init):
    data = init(table(header=False, label=lambda row: row % 2, text=lambda _: sentence()))
    assert (data["type"], data["label"], data["text"]) == ("text_classification", "column1", "column2")


def test_numbers_with_spaces_between_them_are_a_table(init):
    Path("data.txt").write_text(Path(table(header=False, a=number, b=number, c=colour)).read_text().replace(",", "  "))
    assert init("data.txt")["type"] == "tabular"


def test_a_column_file_with_its_tags_first(init):
    Path("data.txt").write_text("\n".join(f"B-PER name{n}\nO went{n % 9}\nO home\n" for n in range(40)))
    data = init("data.txt")
    assert (data["type"], data["label"], data["text"]) == ("sequence_labeling", "1", "2")


def test_labels_that_end_in_a_full_stop_in_one_split_are_mapped(init):
    Path("set").mkdir()
    table("set/train.csv", x=number, label=colour)
    table("set/test.csv", x=number, label=lambda row: f"{colour(row)}.")
    assert init("set")["label_map"]["red."] == "red"


def test_years_as_names_are_a_header(init):
    assert "columns" not in init(table(**{"2019": number, "2020": number}, kind=colour), "--label", "kind")


def test_a_title_and_semicolons(init):
    rows = Path(table(a=number, b=number, price=number)).read_text().replace(",", ";").replace(".", ",")
    Path("data.csv").write_text(f"Prices, spring\n\n{rows}")
    assert init("data.csv", "--label", "price")["label_type"] == "numbers"


def test_a_folder_gives_its_splits_but_not_one_without_labels(init):
    Path("set").mkdir()
    table("set/train.csv", x=number, label=colour)
    table("set/valid.csv", x=number, label=colour)
    table("set/test.csv", x=number, z=number)
    data = init("set")
    assert (data["train"], data["dev"], data.get("test")) == ("set/train.csv", "set/valid.csv", None)
    assert "test.csv is not used" in Path("made.yaml").read_text()


def test_odd_names_stay_names(init):
    names = ['"a: ${b}\n#"', "no"]
    assert init(table(**{names[0]: str, "x": number, names[1]: colour}), "--label", "no")["label"] == "no"


def test_where_it_cannot_tell_it_names_the_option_and_writes_nothing(cli):
    cli("init", table(a=number, b=colour)).assert_refused("--label", "a, b")
    cli("init", "data.csv", "--label", "bb").assert_refused("did you mean b?")
    cli("init", "gone.csv").assert_refused("no such file")
    Path("latin.csv").write_bytes("text,label\ncafé,a\n".encode("latin-1"))
    cli("init", "latin.csv").assert_refused("latin.csv:2", "data.encoding")
    assert not list(Path().glob("*.yaml"))


def test_it_overwrites_nothing_and_paths_hold_from_the_configs_folder(cli):
    Path("configs").mkdir()
    arguments = ["init", table(x=number, label=colour), "--output", "configs/made.yaml"]
    assert cli(*arguments).status == cli("train", "configs/made.yaml", "trainer.max_steps=1").status == 0
    cli(*arguments).assert_refused("overwrites nothing")


def mileage(row):
    return f"{10 + row / 4} {'km/kg' if row % 20 == 7 else 'kmpl'}"


def test_stray_cells_are_named_and_read_as_missing(init, cli):
    data = init(table(mileage=mileage, price=lambda row: "ask" if row == 3 else row * 1.5), "--label", "price")
    assert (data["strays"], data["skip_labels"]) == ("missing", ["ask"])
    assert "data.csv:9: '11.75 km/kg' in 'mileage' is no number" in Path("made.yaml").read_text()
    splits = cli("check", "made.yaml", "--json").json["data"]["splits"].values()
    assert sum(split.get("missing", {}).get("mileage", 0) for split in splits) == 3


def test_a_column_in_doubt_is_asked_for_by_its_option(cli):
    Path("lists.jsonl").write_text(json.dumps({"x": [1, 2], "y": ["a", "b"]}))
    cli("init", "lists.jsonl", "--label", "y").assert_refused("(x, y) has the sentences' texts; set data.text")


def test_a_stray_cell_does_not_cost_the_test_file(init):
    Path("set").mkdir()
    table("set/train.csv", x=number, label=colour)
    table("set/test.csv", x=lambda row: number(row) if row else "12..5", label=colour)
    assert init("set").items() >= {"test": "set/test.csv", "strays": "missing"}.items()


@pytest.mark.parametrize("index", [{}, {"": str}])
def test_numbers_count_the_files_columns(init, index):
    name = table(**index, label=colour, title=lambda _: sentence(), body=lambda _: sentence(), author=str)
    assert init(name, "--text", 3 + len(index))["text"] == "body"


def test_two_columns_by_their_numbers(init, cli):
    name = table(header=False, label=colour, text=lambda _: sentence())
    cli("init", name, "--label", 1, "--text", 1).assert_refused("both a --text and the label")
    assert init(name, "--label", 1, "--text", 2)["text"] == "column2"


@pytest.mark.parametrize("second", [["--label", "b"], ["data.label=b"]])
def test_a_second_label_is_predicted_too(init, second):
    data = init(table(x=number, a=colour, b=number), "--label", "a", *second)
    assert (data["label"], data["label_type"]) == (["a", "b"], {"a": "classes", "b": "numbers"})


def test_sets_of_labels_are_recognised(init):
    def tags(separator, names):
        return lambda row: separator.join(name for place, name in enumerate(names) if (row % 7 + 1) >> place & 1)

    def flag(every):
        return lambda row: int(row % every == 0)

    data = init(table(text=lambda _: sentence(), label=tags(";", ["cat", "dog", "owl"])))
    assert (data["type"], data["label_separator"], data["threshold"]) == ("text_classification", ";", "best_f1")
    Path("made.yaml").unlink()
    flags = table(x=number, a=flag(2), b=flag(3), c=flag(5))
    assert init(flags, "--label", "a", "--label", "b", "--label", "c")["label_type"] == "set"


def photo(row):
    return f"all photos/of the shop/item {row}.JPG"


def test_a_list_of_images_is_no_text(cli, init):
    Path("list.txt").write_text("".join(f"{colour(row)} photos/{row}.png\n" for row in range(60)))
    cli("init", "list.txt").assert_refused("list of images", "CSV")
    Path("photos").mkdir()
    for row in range(60):
        Image.new("L", (8, 8), row).save(f"photos/{row}.png")
    data = init(table(id=str, file=lambda row: f"{row}.png", label=colour))
    assert (data["type"], data["image"], data["image_folder"]) == ("image_classification", "file", "photos")
    Path("made.yaml").unlink()
    assert init(table(file=photo, x=number, label=colour))["ignore"] == ["file"]
    assert "file (paths of images)" in Path("made.yaml").read_text()


@pytest.mark.parametrize("name", ["rows", "first_rows", "empty_rows", "python", "spaces"])
def test_tags_in_a_table_are_no_classes(init, name):
    header, *rows = entities.TABLES[name]
    assert init(entities.table([header, *rows * 5]))["type"] == "sequence_labeling"


@pytest.mark.parametrize("export", ["own", "doccano", "spacy_pairs", "studio"])
def test_an_annotation_tools_export(init, export):
    texts = [*entities.TEXTS.items(), ("Oslo Museum", [(0, 4, "LOC"), (0, 11, "ORG")])]
    Path("export.json").write_text(json.dumps([entities.EXPORTS[export](*item) for item in texts * 3]))
    assert init("export.json").items() >= {"type": "sequence_labeling", "overlaps": "longest"}.items()
    assert "spans by character" in Path("made.yaml").read_text()


def test_documents_are_held_out_whole(init):
    records = (entities.marked("Bo left", (0, 2, "PER")) | {"doc_id": row // 3} for row in range(30))
    assert init(entities.lines(*records))["split"] == {"group": "doc_id"}


def test_words_with_a_class_each_are_no_sentences(init):
    assert init(table(word=lambda row: f"w{row % 7}", x=number, label=colour))["type"] == "tabular"
