"""Faults of the data, planted one at a time."""

import random
import shutil
from pathlib import Path

import numpy as np
import pytest

from trainkit.data.survey.leaks import gives_away
from trainkit.workflows.check.data import any_dataset

WORDS = [first + second for first in "bcdfg" for second in "aeiou"]


def append(path, *lines):
    """Returns the place of the first."""
    before = path.read_text()
    path.write_text(before + "".join(f"{line}\n" for line in lines))
    return f"{path}:{before.count(chr(10)) + 1}"


@pytest.fixture
def clean(sample):
    """A task's config, on data in which nothing repeats."""
    draw = random.Random(0)

    def words(number):
        return draw.sample(WORDS, 12)

    makers = {
        "text_classification": ("text,label\n", lambda n: f"{' '.join(words(n))},{'ab'[n % 2]}"),
        "sentence_pair": (
            "",
            lambda n: f'{{"sentence1": "{" ".join(words(n))}", "sentence2": "ba", "gold_label": "{"ab"[n % 2]}"}}',
        ),
        "sequence_labeling": ("", lambda n: "".join(map("{} {}\n".format, words(n), ["O", "B-X", "I-X"] * 2))),
        "language_modeling": ("", lambda n: " ".join(words(n))),
        "tabular": (
            "weight,colour,fruit,age\n",
            lambda n: f"{draw.gauss(n % 2, 1):.4f},{draw.choice(WORDS[:3])},{'ab'[n % 2]},{draw.randrange(9)}",
        ),
    }

    def write(task):
        paths = sample(task)
        for split, path in paths.items() if task in makers else ():
            header, row = makers[task]
            path.write_text(header + "".join(f"{row(n)}\n" for n in range(80 if split == "train" else 20)))
        return paths

    return write


@pytest.mark.parametrize(
    "task",
    [
        "text_classification",
        "sentence_pair",
        "sequence_labeling",
        "language_modeling",
        "tabular",
        "image_classification",
    ],
)
def test_clean_data_has_no_finding(check, clean, task):
    paths = clean(task)
    result = check("trainer.max_steps=3")
    assert result["findings"] == [] and result["not_checked"] == []
    assert list(result["data"]["splits"]) == ["train", "dev", "test"]
    assert [one["where"].startswith(str(paths["train"])) for one in result["data"]["samples"]] == [True] * 3


class TestTexts:
    @pytest.fixture
    def paths(self, clean):
        return clean("text_classification")

    def test_repeats(self, check, paths):
        first = append(paths["train"], "ba be bi,a")
        again, other = append(paths["train"], "Ba  be bi,a"), append(paths["train"], "ba be bi,b")
        shared = append(paths["test"], "ba be bi,a")
        result = check()
        for code, where in {"duplicates": again, "conflicting_labels": other, "overlap": shared}.items():
            assert result.only(code).startswith(where) and first in result.only(code)
        assert result["data"]["splits"]["test"]["overlap"] == {"train": 1, "dev": 0}

    def test_unknown_words_do_not_make_texts_equal(self, check, paths):
        append(paths["train"], "ba one,a", "ba two,b")
        assert check().codes == set()

    def test_lengths_unknown_tokens_and_empty_texts(self, check, paths):
        long = append(paths["train"], "ba " * 31 + ",a")
        foreign = append(paths["dev"], *(f"{'zz ' * n},a" for n in range(10, 20)))
        empty = append(paths["test"], ",a", ",a", ",a")
        result = check("data.max_length=30")
        assert result.only("truncated").startswith(f"{long} 1 of 81")
        assert result.only("unknown_tokens").startswith(f"{foreign} 37.7%")
        assert result.only("missing_values").startswith(empty)
        assert result["data"]["splits"]["train"]["lengths"] == {"min": 12, "median": 12, "p95": 12, "max": 30}

    def test_a_sample_is_shown_as_the_model_sees_it(self, check, paths):
        paths["train"].write_text(paths["train"].read_text().replace("\n", "\nBA once 7,a\n", 1))
        shown = {"where": f"{paths['train']}:2", "inputs": "ba <unknown> <number>", "target": "a"}
        assert check()["data"]["samples"][0] == shown

    def test_labels(self, check, paths):
        paths["train"].write_text(paths["train"].read_text().replace(",b\n", ",a\n", 36))
        new = append(paths["test"], "ba,c")
        result = check()
        assert "'a' is 95.0%" in result.only("label_imbalance")
        assert result.only("unseen_labels").startswith(new)
        assert result["data"]["splits"]["train"]["labels"] == {"a": 76, "b": 4}
        assert "label_imbalance" not in check("data.sampler=balanced").codes

    def test_dev_with_no_known_label_voids_the_run(self, check, paths):
        paths["dev"].write_text("text,label\nba,A\nbe,B\n")
        result = check()
        assert "'A', 'B'" in result.only("unseen_labels", "error") and "only 2 samples" in result.only("small_split")


def test_an_invalid_tag_sequence(check, clean):
    where = append(clean("sequence_labeling")["dev"], "ba O", "be I-X")
    path, line = where.rsplit(":", 1)
    found = check("data.max_length=5")
    assert found.only("invalid_tags").startswith(f"{path}:{int(line) + 1} dev has 1 ")
    assert "'I-X' follows 'O'" in found.only("invalid_tags") and "pieces" in found.only("truncated")


def test_plain_text(check, clean):
    paths = clean("language_modeling")
    shutil.copy(paths["train"], paths["dev"])
    where = append(paths["test"], "жжж" * 9)
    result = check("~data.dev")
    assert result.only("unknown_tokens").startswith(where) and result.only("no_dev")
    assert "100.0%" in check().only("overlap")


def test_images(check, clean):
    paths = clean("image_classification")
    shutil.copy(paths["train"] / "down/0.png", paths["dev"] / "down/copy.png")
    shutil.copy(paths["train"] / "down/1.png", paths["train"] / "across/wrong.png")
    result = check()
    assert "copy.png" in result.only("overlap") and "wrong.png" in result.only("conflicting_labels")


class TestTables:
    @pytest.fixture
    def paths(self, clean):
        return clean("tabular")

    @pytest.mark.parametrize(
        "cell", [lambda n: ["no", "yes"][n % 2], lambda n: n + 1000 * (n % 2), lambda n: n if n % 2 else ""]
    )
    def test_a_column_that_gives_the_label_away(self, check, paths, cell):
        for path in paths.values():
            header, *rows = path.read_text().splitlines()
            path.write_text("\n".join([f"{header},sold", *(f"{row},{cell(n)}" for n, row in enumerate(rows))]))
        assert "'sold'" in check().only("label_leak")

    def test_missing_values_and_new_categories(self, check, paths):
        where = append(paths["dev"], *(f"{n},pink,a," for n in range(10)))
        result = check()
        assert result.only("missing_values") == f"{where} dev has missing values in 'age' (33.3%)"
        assert result.only("unknown_categories").startswith(where)
        assert result["data"]["splits"]["dev"]["missing"] == {"age": 10}

    def test_a_gap_that_the_model_cannot_take(self, check, paths):
        where = append(paths["train"], "1,ba,a,")
        result = check("model={type: @OfNumbers}", "data.shuffle=false", "trainer.max_steps=2")
        assert result.only("not_finite", "error").startswith(where)

    def test_dates_and_a_number_to_predict(self, check, paths):
        rows = (f"2024-01-{1 + n % 28:02},{n * 7 % 50},{n / 8},{n * n / 3:.1f}" for n in range(50))
        Path("sales.csv").write_text("\n".join(["day,size,tax,price", *rows]))
        result = check("data.train=sales.csv", "data.label=price", "~data.dev", "~data.test")
        assert "'tax'" in result.only("label_leak") and "day=" in result["data"]["samples"][0]["inputs"]


def test_telling_columns_and_ids_are_no_leak():
    draw = np.random.default_rng(0)
    labels, numbers = draw.integers(2, size=500), draw.normal(size=500)
    assert not gives_away(labels + draw.normal(0, 0.3, 500), labels)
    assert not gives_away(numbers + draw.normal(0, 0.3, 500), numbers)
    assert not gives_away(np.arange(500), labels) and not gives_away(np.arange(500) // 2, labels)
    assert not gives_away(np.zeros(500), np.sort(labels)) and not gives_away(numbers, np.arange(500))
    assert gives_away(labels ^ (np.arange(500) < 3), labels)


@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.93, 0.07], [0.4, 0.3, 0.2, 0.1]])
def test_a_leak_in_nine_rows_of_ten_is_found_and_one_in_seven_of_ten_is_not(shares):
    draw = np.random.default_rng(0)
    labels, noise = draw.choice(len(shares), 1000, p=shares), draw.normal(size=1000)
    for share, is_leak in ((0.9, True), (0.7, False)):
        is_exact = draw.random(1000) < share
        named = np.where(is_exact, labels, (labels + 1) % len(shares))
        assert gives_away(named, labels) == gives_away(named.astype(float), labels) == is_leak
        assert gives_away(np.where(is_exact, np.exp(noise), draw.lognormal(size=1000)), noise) == is_leak
    assert gives_away(np.where(draw.random(1000) < 0.9, labels + noise / 100, np.nan), labels)
    is_refunded = (labels == 1) & (draw.random(1000) < 0.9)
    assert gives_away(np.where(is_refunded, np.exp(noise), 0), labels == 1)
    assert not gives_away(noise, np.where(draw.random(1000) < 0.95, 0, draw.random(1000)))


@pytest.mark.usefixtures("own_code")
class TestOwnDatasets:
    @pytest.mark.parametrize(
        ("override", "code", "level", "words"),
        [
            ("data.train.fault=duplicate", "duplicates", "warning", "train[20] duplicates in train: 1 of 90"),
            ("data.train.fault=conflict", "conflicting_labels", "warning", "train[4]"),
            ("data.dev={seed: 0, size: 90}", "overlap", "warning", "90 of 90"),
            ("data.train.fault=imbalance", "label_imbalance", "warning", "'0' is 95.6%"),
            ("data.train.fault=one_class", "one_label", "warning", "'1'"),
            ("data.train.fault=leak", "label_leak", "warning", "feature 3"),
            ("data.dev.fault=gaps", "missing_values", "warning", "dev[0]"),
            ("data.dev.fault=nan", "not_finite", "warning", "dev[20]"),
            ("data.train.fault=nan", "cannot_train", "error", "NaN"),
            ("data.dev.fault=new_class", "unseen_labels", "warning", "dev[20]"),
            ("data.dev.fault=new_class", "bad_sample", "error", "dev[20]"),
            ("data.dev.fault=unreadable", "bad_sample", "error", "reading dev[20]: OSError: a damaged file"),
        ],
    )
    def test_a_fault_is_found(self, check, override, code, level, words):
        assert words in check(override).only(code, level)

    def test_a_large_one_is_sampled_and_says_so(self, check, monkeypatch):
        monkeypatch.setattr(any_dataset, "_MOST_SAMPLES", 40)
        result = check("data.dev={seed: 0, size: 90}")
        assert result["data"]["splits"]["train"].items() >= {"samples": 90, "looked_at": 40}.items()
        assert "the part read of train: 40 of 40 samples looked at" in result.only("overlap")
