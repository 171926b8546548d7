"""Going on from a trained model with other data."""

import json
import re
import shutil
from pathlib import Path
from random import Random

import numpy as np
import pytest
import torch
import yaml
from PIL import Image

import trainkit
from tests.pretrained import tiny
from tests.release import old_runs
from tests.support import ROOT, assert_same_run, weights
from tests.tasks.test_contract import CASES, SAMPLES
from tests.test_docs import blocks
from trainkit.generation.task import HasExamples
from trainkit.inference.trained import parts_of_trained
from trainkit.models.table.tabular_ensemble import TabularEnsemble

WORDS = ["ab", "Ab", "AB", "cab", "dd", "7", "Éa", "zig", "Zig", "quo", "Quo", "QUO", "90", "yes", "naïve", "!"]
UNTRAINED = ["trainer.max_steps=1", "optimizer.lr=0", "seed=1"]


def made_up(random, count, num_words, labels="bdf"):
    """Rows of words, a number and a label."""
    return [
        (random.choices(WORDS[:num_words], k=random.randint(2, 6)), random.gauss(num_words, 3), labels[n % len(labels)])
        for n in range(count)
    ]


def write(task, name, rows):
    """Returns the path."""
    if task == "image_classification":
        for number, (_, value, label) in enumerate(rows):
            Path(name, label).mkdir(parents=True, exist_ok=True)
            pixels = np.random.default_rng(int(abs(value) * 1e6)).integers(0, 60 + 8 * abs(value), (8, 8, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(Path(name, label, f"{number}.png"))
        return name
    if task == "language_modeling":
        Path(f"{name}.txt").write_text("".join(f"{' '.join(words)}\n" for words, _, _ in rows))
        return f"{name}.txt"
    as_record = {
        "text_classification": lambda words, _, label: {"text": " ".join(words), "label": label},
        "sentence_pair": lambda words, _, label: {
            "sentence1": " ".join(words),
            "sentence2": words[0],
            "gold_label": label,
        },
        "text_to_text": lambda words, _, label: {"source": " ".join(words), "target": label},
        "chat": lambda words, _, label: {"prompt": " ".join(words), "completion": label},
        "preference": lambda words, _, label: {"prompt": " ".join(words), "chosen": label, "rejected": "no"},
        "tabular": lambda words, value, label: {"a": words[0], "b": words[1], "x": value, "label": label},
        "sequence_labeling": lambda words, _, label: {
            "tokens": words,
            "tags": [f"B-{label}"] + ["O"] * (len(words) - 1),
        },
    }[task]
    Path(f"{name}.jsonl").write_text("".join(json.dumps(as_record(*row)) + "\n" for row in rows))
    return f"{name}.jsonl"


def write_config(data, model=None, **trainer):
    config = {"data": data, "trainer": {"max_steps": 3, "out": "old"} | trainer} | ({"model": model} if model else {})
    Path("run.yaml").write_text(yaml.safe_dump(config))


def go_on(cli, *overrides, start="old", out="new"):
    """The notes of a run that changes no weight."""
    result = cli("train", "run.yaml", f"trainer.init_from={start}", f"trainer.out={out}", *UNTRAINED, *overrides)
    assert result.status == 0, result.err
    return result.err


def scores(run, path):
    """The model's scores for a file, by the name of the label or character."""
    trained = trainkit.load(run)
    task = parts_of_trained(trained).task
    if isinstance(task, HasExamples):
        with torch.no_grad():
            prompts = [task.prompt(record, "").tokens for _, record in task.records(Path(path))]
            return dict(enumerate(trained.model.continuation(prompts).logits.unbind(1)))
    dataset = task.read(Path(path))
    samples = [dataset[index] for index in range(len(dataset))]
    inputs, _ = getattr(task, "collate", torch.utils.data.default_collate)(samples)
    with torch.no_grad():
        output = trained.model(**inputs) if isinstance(inputs, dict) else trained.model(inputs)
        if isinstance(trained.model, TabularEnsemble):  # in its average, a new label takes a share from the others
            output = trained.model.scores(**inputs)
    names = next(task.names()[key].names for key in ("tags", "labels", "tokens") if key in task.names())
    logits = output["emissions"] if isinstance(output, dict) else output
    return dict(zip(names, logits.unbind(-1), strict=False))


def assert_scores_stay(before, after):
    torch.testing.assert_close({name: after[name] for name in before}, before, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("case", CASES)
def test_a_run_starts_with_the_old_predictions_whatever_became_of_the_data(cli, case):
    (task, model), random = case, Random(str(case))
    if model["type"] == "pretrained":
        model = tiny.write(tiny.FOR_TASK[task], "model") | {"lora": task in ("sentence_pair", "chat", "text_to_text")}
    rows, dev = made_up(random, 18, 7), write(task, "dev", made_up(random, 9, len(WORDS)))
    length = {"context_length": 16} if task == "language_modeling" else {}
    write_config({"type": task, "train": write(task, "first", rows), "dev": dev, **length}, model)
    trainkit.train("run.yaml", ["optimizer.lr=0.03"])
    before, start = scores("old", dev), "old"
    grown = random.sample([*rows, *made_up(random, 24, len(WORDS), "abcd")], 42)
    shrunk = random.sample([row for row in rows if row[2] != "b"], 8)
    for name, changed in {"grown": grown, "shrunk": shrunk}.items():
        go_on(cli, f"data.train={write(task, f'{name}_data', changed)}", start=start, out=name)
        assert_scores_stay(before, after := scores(start := name, dev))
        if task not in ("language_modeling", "chat", "preference", "text_to_text"):
            added = torch.stack([after[label] for label in after.keys() - before.keys()])
            assert len(added) == 2 and (added.amax(0) <= torch.stack(list(before.values())).amax(0) + 1e-6).all()


def test_transitions_and_features_of_a_tagger_go_by_name(cli):
    def conll(name, columns, kinds):
        rows = [{"tokens": ["a", "b"], "tags": [f"B-{kind}", f"I-{kind}"]} for kind in kinds * 3]
        Path(name).write_text(
            "".join(json.dumps(row | {c: [f"{c}1", f"{c}2"] for c in columns}) + "\n" for row in rows)
        )

    conll("one.jsonl", "pq", "XZ")
    conll("two.jsonl", "opq", "AZ")
    model = {"type": "bilstm_crf", "hidden_size": 4, "num_filters": 4}
    write_config({"type": "sequence_labeling", "train": "one.jsonl", "features": ["p", "q"]}, model)
    trainkit.train("run.yaml")
    notes = go_on(cli, "data.train=two.jsonl", "data.features=[q, o, p]")
    assert "features: 2 kept, 1 new (o)" in notes and "tags: 5 kept, 2 new (B-A, I-A)" in notes
    conll("dev.jsonl", "opq", "XZ")
    assert_scores_stay(scores("old", "dev.jsonl"), scores("new", "dev.jsonl"))
    kept = torch.tensor([1, 2, 4, 5, 6, 7])  # of B-A B-X B-Z I-A I-X I-Z O, and the ends
    assert torch.equal(
        weights("new/last.pt")["crf.transitions"][kept][:, kept], weights("old/last.pt")["crf.transitions"]
    )


def write_prices(name, count, columns=("plan", "seats", "day"), start=0, seed=None):
    rows = [
        {
            "plan": "abc"[n % 3],
            "seats": n,
            "day": f"2024-03-{n % 28 + 1:02}",
            "age": n * 7 % 50,
            "firm": n // 4,
            "price": 2.5 * n,
        }
        for n in range(start, start + count)
    ]
    if seed:
        Random(seed).shuffle(rows)
    lines = [[*columns, "price"], *([str(row[name]) for name in (*columns, "price")] for row in rows)]
    Path(name).write_text("".join(",".join(line) + "\n" for line in lines))


def prices(**data):
    write_config(
        {"type": "tabular", "train": "t.csv", "label": "price", **data}, {"type": "tabular_mlp", "hidden": [8]}
    )


def test_a_table_may_gain_and_lose_columns(cli):
    write_prices("t.csv", 40)
    write_prices("more.csv", 400, ("age", "day", "plan", "seats"), start=500)
    write_prices("fewer.csv", 40, ("seats", "plan"))
    prices()
    trainkit.train("run.yaml")
    assert "columns: 3 kept, 1 new (age as numbers)" in go_on(cli, "data.train=more.csv")
    old, new = ([row["prediction"] for row in trainkit.load(run).predict_file("more.csv")] for run in ("old", "new"))
    assert new == pytest.approx(old, rel=1e-5)
    assert "columns: 2 kept, 1 gone (day as dates)" in go_on(cli, "data.train=fewer.csv", out="less")
    old, less = (weights(f"{run}/last.pt")["mlp.layers.0.0.weight"].unflatten(1, (-1, 16)) for run in ("old", "less"))
    assert torch.equal(less, old[:, [0, 5]])


def test_labels_and_dates_keep_their_meaning_in_another_spelling(cli):
    def table(name, day, label):
        rows = [f"{day.format(n % 12 + 1)},{'ab'[n % 2]},{label.format(n % 3)}\n" for n in range(24)]
        Path(name).write_text("day,plan,price\n" + "".join(rows))

    table("t.csv", "2024-03-{:02}", "{}")
    table("u.csv", "{} March 2024", "{}.0")
    prices()
    trainkit.train("run.yaml")
    notes = go_on(cli, "data.train=u.csv")
    assert all(f"{noun} kept, 0 new" in notes for noun in ("columns: 2", "categories: 2", "labels: 3"))
    assert_scores_stay(scores("old", "t.csv"), scores("new", "u.csv"))


def test_other_labels_get_a_new_head_and_a_renamed_one_goes(cli):
    task, random = "text_classification", Random(0)
    write_config({"type": task, "train": write(task, "one", made_up(random, 12, 7))}, {"type": "ngram_bag"})
    trainkit.train("run.yaml")
    notes = go_on(cli, f"data.train={write(task, 'two', made_up(random, 12, 7, 'xyz'))}")
    assert "x, y, z against b, d, f" in notes and "left as initialized: output.weight, output.bias" in notes
    assert not torch.equal(weights("old/last.pt")["output.bias"], weights("new/last.pt")["output.bias"])
    assert "labels: 2 kept, 1 gone (b)" in go_on(cli, "data.label_map={b: d}", out="merged")


def test_a_model_of_your_own_is_told_of_changed_names_or_declares_its_axes(cli):
    task, random, code = "text_classification", Random(0), blocks("docs/retraining.md", "python")[0]
    Path("my.py").write_text(code)
    Path("plain.py").write_text(code.replace("named_axes", "unused"))
    first, second = write(task, "one", made_up(random, 12, 7)), write(task, "two", made_up(random, 30, 16, "abd"))
    write_config({"type": task, "train": first}, {"type": "./my.py:Bag"})
    trainkit.train("run.yaml")
    assert "loaded 3 of 3" in go_on(cli, f"data.train={second}")
    assert torch.equal(weights("new/last.pt")["output.weight"][1:], weights("old/last.pt")["output.weight"])
    notes = go_on(cli, "data.label_map={b: x}", "model.type=./plain.py:Bag", out="plain")
    assert "loaded 3 of 3" in notes and "the labels have changed" in notes
    torch.save(weights("old/last.pt"), "bare.pt")
    assert "does not say which tokens, labels" in go_on(cli, start="bare.pt", out="bare")


def seats(run, split):
    return {int(row["seats"]) for row in trainkit.load(run).predict_file(split=split)}


@pytest.mark.parametrize("split", [None, {"group": "firm"}, {"time": "seats"}])
def test_a_share_never_takes_in_what_any_earlier_run_trained_on(cli, split):
    columns = ("plan", "seats", "firm")
    write_prices("t.csv", 100, columns)
    prices(dev=0.2, test=0.1, split=split)
    trainkit.train("run.yaml")
    trained, dev = seats("old", "train"), seats("old", "dev")
    go_on(cli, out="same")
    assert seats("same", "dev") == dev
    write_prices("t.csv", 120, columns, start=40, seed=1)
    go_on(cli, out="second")
    trained |= seats("second", "train")
    write_prices("t.csv", 240, (*columns, "age"), seed=2)
    go_on(cli, start="second", out="third")
    dev, test, train = (seats("third", name) for name in ("dev", "test", "train"))
    assert not (dev | test) & trained and len(dev) >= 35 and len(test) >= 16 and len(dev | test | train) == 240
    if split and "group" in split:
        assert not {seat // 4 for seat in dev} & {seat // 4 for seat in train}


@pytest.mark.parametrize("task", ["text_classification", "sequence_labeling", "image_classification"])
def test_texts_and_images_that_were_trained_on_stay_in_train(cli, task):
    def held_out(run):
        dev = trainkit.load(run).predict_file(split="dev")
        return {str(row.get("text") or row.get("tokens") or Path(row["image"]).stem) for row in dev}

    rows = [([f"w{number}", "a"], number / 4, "bd"[number % 2]) for number in range(40)]
    write_config({"type": task, "train": write(task, "t", rows[:30]), "dev": 0.2}, SAMPLES[task].MODELS[0])
    trainkit.train("run.yaml")
    before = held_out("old")
    write(task, "t", rows)
    go_on(cli)
    added = held_out("new") - before
    assert before <= held_out("new") and len(added) == 2
    assert all(int(re.search(r"\d+", name)[0]) >= 30 for name in added)


def forget_rows(run):
    """As the first release left its runs."""
    stored = torch.load(f"{run}/best.pt")
    del stored["data"]["state"]["seen"]
    torch.save(stored, f"{run}/best.pt")


def test_without_a_record_the_old_rows_are_read_again_or_the_log_says_so(cli):
    write_prices("t.csv", 100)
    prices(dev=0.2)
    trainkit.train("run.yaml")
    trained, dev = seats("old", "train"), seats("old", "dev")
    write_prices("u.csv", 120, ("plan", "seats"), seed=1)
    go_on(cli, "data.train=u.csv", out="narrow")
    forget_rows("old")
    write_prices("t.csv", 120)
    go_on(cli)
    for run in ("narrow", "new"):
        assert seats(run, "dev") > dev and not seats(run, "dev") & trained
    write_prices("t.csv", 120, seed=1)
    assert "may have rows that the earlier run trained on" in go_on(cli, out="lost")


def test_a_share_of_nothing_but_trained_rows_says_so(cli):
    write_prices("t.csv", 40)
    prices()
    trainkit.train("run.yaml")
    assert "too few rows are new" in go_on(cli, "data.dev=0.2")


def test_the_tail_of_a_shuffled_text_is_what_was_held_out(cli):
    lines = [f"this is line number {number} of the whole long text\n" for number in range(100, 150)]
    Path("t.txt").write_text("".join(lines))
    write_config({"type": "language_modeling", "train": "t.txt", "dev": 0.1}, {"type": "gpt", "embedding_dim": 8})
    trainkit.train("run.yaml")
    Path("t.txt").write_text("".join(Random(0).sample(lines, 50)))
    go_on(cli)
    assert {row["text"] + "\n" for row in trainkit.load("new").predict_file(split="dev")} == set(lines[45:])


def test_it_resumes_without_the_first_run_and_every_command_sees_its_model(cli):
    task, random = "text_classification", Random(0)
    rows = made_up(random, 30, 7)
    write_config({"type": task, "train": write(task, "t", rows), "dev": 0.2}, {"type": "text_cnn", "num_filters": 4})
    trainkit.train("run.yaml")
    write(task, "t", [*made_up(random, 30, 16, "abd"), *rows])
    again = ["trainer.init_from=old", "trainer.max_steps=4", "trainer.validate_every=2 steps", "scheduler=null"]
    trainkit.train("run.yaml", [*again, "trainer.out=whole"])
    trainkit.train("run.yaml", [*again, "trainer.out=cut", "trainer.max_steps=2"])
    checked = cli("check", "run.yaml", *again, "trainer.out=checked", "--json")
    assert checked.json["model"]["round_trip"] and "labels: 3 kept, 1 new (a)" in checked.err + checked.out
    shutil.rmtree("old")
    trainkit.train("cut", ["trainer.max_steps=4"], resume=True)
    assert_same_run("whole", "cut")


@pytest.mark.parametrize("name", ["text_cnn", "ngram_bag", "bilstm_crf", "tabular_numbers", "gpt", "image_cnn"])
def test_a_run_of_the_release_goes_on_with_its_scores(cli, name):
    shutil.copytree(ROOT / "tests" / "fixtures" / "format1" / name, Path(), dirs_exist_ok=True)
    go_on(cli, *old_runs.moved(), start="run")
    old, new = (torch.load(f"{run}/best.pt") for run in ("run", "new"))
    torch.testing.assert_close(new["model"], old["model"])
    assert new["metrics"] == pytest.approx(old["metrics"], rel=1e-4)
