import io
from pathlib import Path

import pytest
import torch

from trainkit.data.splits.files import SplitRule
from trainkit.errors import InputError
from trainkit.signature import signature_of
from trainkit.tasks.text_classification.task import TextClassification

ROWS = [f"{'good' if n % 4 else 'bad'} item{n},{'pos' if n % 4 else 'neg'},{n // 4},{40 - n}" for n in range(40)]


@pytest.fixture
def table(tmp_path):
    def write(rows=ROWS, name="train.csv", header="text,label,user,day"):
        (tmp_path / name).write_text("\n".join([header, *rows]), encoding="utf-8")
        return tmp_path / name

    return write


def fitted(train, **options):
    schema = signature_of(TextClassification).options
    task = TextClassification(train, min_count=1, **{k: schema[k].validate(v) for k, v in options.items()})
    task.fit()
    return task


def encoded(task, records):
    seen = []
    task.predict(records, lambda samples: seen.extend(samples) or torch.zeros(len(samples), len(task.labels.names)))
    return seen


def lines(task, split):
    return task.files.lines(split).tolist()


def test_the_constructor_reads_nothing(tmp_path):
    gone = tmp_path / "gone.csv"
    assert TextClassification(gone).splits == ["train"]
    assert TextClassification(gone, 0.1, 0.2).splits == ["train", "dev", "test"]
    assert TextClassification(gone, gone, {"news": gone, "web": gone}).splits == [
        "train",
        "dev",
        "news",
        "web",
    ]


def test_the_vocabulary_comes_from_train_alone(table):
    task = fitted(table(), dev=0.2)
    known = {token for token in task.encoder.vocabulary.tokens if token.startswith("item")}
    assert known == {f"item{line - 2}" for line in lines(task, "train")}
    assert set(task.facts()) <= set(task.fact_names)
    assert sorted(task.dataset("dev").targets) == [0] * 2 + [1] * 6
    assert task.facts() == {
        "vocab_size": 39,
        "num_subwords": 200,
        "stand_ins": task.encoder.vocabulary.stand_ins,
        "num_classes": 2,
        "labels": ["neg", "pos"],
        "unseen_index": -100,
        "positive_index": 0,
    }


def test_the_state_restores_splits_and_predicts_without_files(table):
    path, stored = table(), io.BytesIO()
    task = fitted(path, dev=0.2, test=0.1)
    torch.save(task.state_dict(), stored)
    state = torch.load(io.BytesIO(stored.getvalue()), weights_only=True)
    again, blind = TextClassification(path, 0.2, 0.1), TextClassification(path.with_name("gone.csv"))
    again.load_state_dict(state)
    blind.load_state_dict(state)
    assert all(list(again.dataset(split)) == list(task.dataset(split)) for split in task.splits)
    assert list(blind.read(path)) == list(task.read(path))
    assert encoded(blind, [{"Text ": "bad item0"}]) == [(task.read(path)[0][0], None)]


def test_from_records_to_predictions(table):
    task = fitted(table(), max_length=3)
    samples = encoded(task, [{"text": "good good good good"}, {"text": None}])
    inputs, target = task.collate(samples)
    assert (inputs["tokens"] != 0).tolist() == [[True] * 3, [False] * 3]
    assert target is None
    first, second = task.predict([{"text": "a"}] * 2, lambda _: torch.tensor([[1.0, 3.0], [4.0, 1.0]]).log())
    assert first == {"prediction": "pos", "probabilities": pytest.approx({"neg": 0.25, "pos": 0.75})}
    assert second["prediction"] == "neg"
    with pytest.raises(InputError, match="record 1: no column 'text'"):
        encoded(task, [{"review": "good"}])


def test_a_file_without_labels_is_predicted(table):
    task = fitted(table())
    found = list(task.records(table(["7,good", "", "8,bad"], "new.csv", "id,TEXT")))
    assert found == [(2, {"id": "7", "text": "good"}), (4, {"id": "8", "text": "bad"})]
    results = task.predict([record for _, record in found], lambda samples: torch.eye(len(samples)))
    assert [result["prediction"] for result in results] == ["neg", "pos"]


@pytest.mark.parametrize("options", [{}, {"format": "lines"}])
@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("new.txt", "1 good one\n0 bad, sad\n", ["good one", "bad, sad"]),
        ("new.txt", "__label__7 good one\n", ["good one"]),
        ("new.txt", '"Good one\n\n1 bad, sad\ntext\n', ['"Good one', "", "1 bad, sad", "text"]),
        ("new.txt", "good, yes\nbad, no\n", ["good, yes", "bad, no"]),
        ("new.txt", "id\ttext\n7\tgood one\n", ["good one"]),
        ("new", '{"text": "good one"}\n', ["good one"]),
        ("new.csv", "id,text\n7,good one\n", ["good one"]),
    ],
)
def test_a_model_from_lines_predicts_any_file(table, tmp_path, options, name, content, texts):
    task = fitted(table([f"{n % 2} word{n} here" for n in range(20)], "train.txt", "0 first"), **options)
    (tmp_path / name).write_text(content)
    assert [record["text"] for _, record in task.records(tmp_path / name)] == texts


def test_a_model_from_a_table_takes_no_first_word_for_a_label(table):
    task = fitted(table())
    assert list(task.records(table([], "new.txt", "pos thinking"))) == [(1, {"text": "pos thinking"})]
    with pytest.raises(InputError, match="no column 'text'"):
        list(task.records(table(["1,good"], "new.txt", "id,review")))


def test_the_heads_pairs_name_both_sides(table):
    outcomes = fitted(table()).head.outcomes(torch.eye(2), torch.tensor([1, -100]))
    assert [pair for outcome in outcomes for pair in outcome.pairs] == [("pos", "neg"), ("(not in train)", "pos")]


@pytest.mark.parametrize(("copies", "batch_size"), [(1, 4), (12, 10), (150, 100)])
def test_a_small_set_gets_small_batches(table, copies, batch_size):
    assert fitted(table(ROWS * copies)).fitted_defaults()["data"]["batch_size"] == batch_size


def test_a_label_that_train_lacks_is_reported_and_ignored(table, capsys):
    task = fitted(table(), dev=table(["good,pos,,", "so so,mixed,,"], "dev.csv"))
    assert task.dataset("dev").targets == [1, -100]
    assert "dev.csv:3: train lacks the label of 1 sample ('mixed')" in capsys.readouterr().err


def test_labels_are_skipped_mapped_and_counted(table, capsys):
    rows = ["a,10", "b,-", "c,2", "d,two", "e,", "f,-", ",10", "g,cafe\u0301", "h,café"]
    task = fitted(table(rows, header="text,label"), skip_labels=["-"], label_map={"two": "2"})
    assert task.facts()["labels"] == ["2", "10", "café"]
    assert task.dataset("train").targets == [1, 0, 0, 1, 2, 2]
    notes = capsys.readouterr().err
    assert "train.csv:3: dropped 2 rows with the label '-'" in notes
    assert "train.csv:6: dropped 1 row with nothing in 'label'" in notes
    assert "train.csv:8: 1 text empty" in notes


def test_labels_that_look_like_slips_are_noted(table, capsys):
    task = fitted(table([*ROWS, "a,Pos.,,", "b,Total,,"]))
    assert task.facts()["num_classes"] == 4
    notes = capsys.readouterr().err
    assert "train.csv:42: labels that look alike" in notes
    assert "{'Pos.': 'pos'}" in notes
    assert "train.csv:43: 1 label with only one training sample ('Total')" in notes


def test_a_share_by_group_or_by_time(table):
    by_group = fitted(table(), dev=0.2, split={"group": "User"})
    assert len({(line - 2) // 4 for line in lines(by_group, "dev")}) == 2
    assert len(lines(by_group, "dev")) == 8
    assert lines(fitted(table(), dev=0.1, split={"time": "day"}), "dev") == [2, 3, 4, 5]
    dated = ["a,x,,2024-02-01", "b,y,,2024/01/31 23:00", "c,x,,2024-02-01T01:00+02:00", "d,y,,2023-12-01"]
    assert lines(fitted(table(dated), dev=0.25, split={"time": "day"}), "dev") == [2]


def test_a_fingerprint_follows_the_samples_and_not_the_path(table):
    def changed(rows=ROWS, **options):
        first = TextClassification(table(), 0.2, 0.2)
        second = TextClassification(table(rows, "moved.csv"), **{"dev": 0.2, "test": 0.2, **options})
        return [split for split in first.splits if first.fingerprint(split) != second.fingerprint(split)]

    assert changed() == []
    assert changed(dev=0.1) == ["train", "dev"]
    for options in ({"split_seed": 1}, {"skip_labels": ["neg"]}, {"split": SplitRule(group="user")}):
        assert changed(**options) == ["train", "dev", "test"]
    assert changed(ROWS[1:]) == ["train", "dev", "test"]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (ROWS, {"label": "stars"}, r"^data\.label: .*no column 'stars'"),
        (ROWS, {"label": "Text"}, r"^data\.label: .*column of data.text too"),
        (ROWS, {"dev": 0.1, "split": {"group": "shop"}}, r"^data\.split: .*no column 'shop'"),
        (ROWS, {"dev": 0.1, "split": {"group": "user", "time": "day"}}, r"expected \{group"),
        (ROWS, {"split": {"group": "user"}}, r"^data\.split: applies to a held-out share"),
        (ROWS, {"test": {"dev": "a.csv"}}, r"^data\.test\.dev: "),
        (ROWS, {"skip_labels": ["neg"]}, r"^data\.label: .*every training label is 'pos'"),
        (ROWS, {"skip_labels": ["neg", "pos"]}, r"^data\.train: .*no row has a label"),
        ([",a,,", ",b,,"], {}, r"^data\.text: .*empty in every row"),
        ([*ROWS, "a,pos,,1"], {"dev": 0.1, "split": {"group": "user"}}, r":42: 'user' is ''"),
        ([*ROWS, "a,pos,,01/02/2024"], {"dev": 0.1, "split": {"time": "day"}}, r":42: 'day' is '01/02/2024'"),
        (
            [*ROWS, "a,pos,,2024-01-02"],
            {"dev": 0.1, "split": {"time": "day"}},
            r":42: .*only numbers, or only",
        ),
    ],
)
def test_mistakes_blame_their_key(table, rows, options, message):
    with pytest.raises(ValueError, match=message):
        assert fitted(table(rows), **options).splits


def test_a_missing_test_file_blames_its_name(table, tmp_path):
    task = fitted(table(), test={"web": tmp_path / "trian.csv"})
    for call in (task.dataset, task.fingerprint):
        with pytest.raises(InputError, match=r"^data\.test\.web: no such file: .*did you mean train\.csv"):
            call("web")


@pytest.mark.parametrize(
    ("name", "content", "texts", "remark"),
    [
        ("new.txt", "I loved it, truly\n", ["I loved it, truly"], "one text a line"),
        ("new.txt", "fine\nbad, sad\ngood\n", ["fine", "bad, sad", "good"], "one text a line"),
        ("new.txt", "pos, good\nneg, bad\n", ["good", "bad"], "as the columns label, text"),
        ("new.txt", "?,good\n", ["good"], "as the columns label, text"),
        ("new.csv", "fine\nbad, sad\ngood\n", ["fine", "bad, sad", "good"], "without the label 'label'"),
        ("new.txt", "text;id\ngood;7\n", ["good"], ""),
    ],
)
def test_a_model_from_a_table_without_a_header_says_how_it_reads_a_file(table, capsys, name, content, texts, remark):
    task = fitted(table(["pos,good", "neg,bad"] * 5, header=""), columns=["label", "text"])
    assert [record["text"] for _, record in task.records(table([], name, content))] == texts
    notes = capsys.readouterr().err
    assert remark in notes if remark else not notes


def test_a_file_with_no_label_of_train_is_not_scored(table):
    with pytest.raises(InputError, match=r"train has none of its labels \('1', '0'\), only 'neg', 'pos'"):
        fitted(table()).read(table(["good,1,,", "bad,0,,"], "new.csv"))


def test_labels_that_look_like_missing_values_are_noted(table, capsys):
    assert fitted(table([*ROWS, *["a,NA,,", "b,?,,"] * 9])).facts()["num_classes"] == 4
    assert "data.skip_labels: ['NA', '?']" in capsys.readouterr().err


def test_an_encoding_that_another_file_inherits_is_noted(cli, table, tmp_path):
    table(), table(name="new.csv")
    (tmp_path / "run.yaml").write_text("data: {type: text_classification, train: train.csv, encoding: cp1252}")
    assert cli("train", "run.yaml", "trainer.out=run", "trainer.max_steps=1").status == 0
    for command, count in {
        "predict run new.csv": 1,
        "eval run --data new.csv": 1,
        "predict run new.csv data.encoding=cp1252": 0,
        "predict run --split train": 0,
    }.items():
        result = cli(*command.split())
        assert (result.status, result.err.count("add data.encoding=utf-8")) == (0, count)


def test_cold_warm_and_no_cache_give_the_same_samples_and_notes(table, cache, monkeypatch, capsys):
    path, found = table([*ROWS, ",pos,3,3", "no label,,4,4", "a b c d e,neg,5,5"]), []
    for place in ("off", cache.parent, cache.parent):
        monkeypatch.setenv("TRAINKIT_CACHE", str(place))
        monkeypatch.setattr("trainkit.data.columns.text.encoder.LEAST_IN_BULK", 0 if found else 10**6)
        task = fitted(path, dev=0.2, split={"group": "user"}, max_length=4)
        found.append(
            ([list(task.dataset(split)) for split in task.splits], repr(task.state_dict()), capsys.readouterr())
        )
        if cache.exists():
            monkeypatch.setattr("trainkit.tasks.text_classification.rows.read_batches", None)
    assert found[0] == found[1] == found[2]
    assert "train.csv:43: dropped 1 row" in found[2][2].err
    resumed = TextClassification(path, 0.2, split=SplitRule(group="user"), max_length=4)
    resumed.load_state_dict(task.state_dict())
    assert list(resumed.dataset("dev")) == found[0][0][1]


@pytest.fixture
def run(cli, table):
    Path("run.yaml").write_text(f"data: {{type: text_classification, train: {table()}}}\ntrainer: {{max_steps: 1}}")
    assert cli("train", "run.yaml", "trainer.out=run").status == 0


def test_predict_counts_the_rows_without_a_text(cli, run):
    Path("new.jsonl").write_text('{"text": "good"}\n{"txet": "bad"}\n{"text": ""}\n')
    result = cli("predict", "run", "new.jsonl")
    assert len(result.out.splitlines()) == 3 and "new.jsonl:2: 2 rows with nothing in 'text'" in result.err


def test_eval_says_when_it_is_given_the_training_file(cli, run, table):
    assert "train.csv is what the model trained on" in cli("eval", "run", "--data", "train.csv").err
    assert "trained on" not in cli("eval", "run", "--data", table(name="other.csv")).err


def test_a_mapping_without_a_space_after_its_colon_is_named(cli, run):
    cli("train", "run.yaml", "data.threshold={precision:0.9}").assert_refused("as in {precision: 0.9}")
