import csv
import random
import statistics
from pathlib import Path

import pytest
import yaml

import trainkit
from tests.support import assert_same_run, summary
from trainkit.inference.trained import parts_of_trained

CRASH = """
from pathlib import Path

def once(trainer):
    if trainer.out.name == "fold-2" and trainer.step == 3 and not Path("crashed").exists():
        Path("crashed").touch()
        raise KeyboardInterrupt
"""


def write_table(size=60, label=lambda row, x: "ab"[x > 0], name="rows", **data):
    generator = random.Random(0)
    lines = ["row,x,shop,day,label"]
    for row in range(size):
        x = round(generator.gauss(0, 1), 3)
        lines.append(f"{row},{x},shop{generator.randrange(12)},{generator.randrange(20)},{label(row, x)}")
    Path(f"{name}.csv").write_text("\n".join(lines))
    config = {
        "data": {"type": "tabular", "train": f"{name}.csv", "dev": 0.2, "ignore": ["row"], "batch_size": 16} | data,
        "model": {"type": "tabular_mlp", "hidden": [16], "embedding_dim": 4},
        "optimizer": {"lr": 0.03},
        "trainer": {"epochs": 3, "out": "cv"},
    }
    Path(f"{name}.yaml").write_text(yaml.safe_dump(config))
    return f"{name}.yaml"


def read(path):
    with Path(path).open() as file:
        return list(csv.DictReader(file))


def rows_by_split(folder):
    trained = trainkit.load(folder)
    return {split: list(trained.predict_file(split=split)) for split in parts_of_trained(trained).task.splits}


def test_every_row_is_held_out_once_and_from_all_else(cli):
    result = cli("cv", write_table(test=0.1), "--folds", 3, "--json").json
    assert [fold["samples"] for fold in result["folds"]] == [20, 20, 20]
    scores = [fold["metrics"]["loss"] for fold in result["folds"]]
    assert (result["mean"]["loss"], result["std"]["loss"]) == (statistics.mean(scores), statistics.stdev(scores))

    rows = read("cv/out_of_fold.csv")
    assert [int(row["row"]) for row in rows] == list(range(60))
    for number, fold in enumerate(result["folds"], 1):
        own = [row for row in rows if row["fold"] == str(number)]
        assert fold["metrics"]["accuracy"] == statistics.mean(row["prediction"] == row["label"] for row in own)
        splits = {name: [row["row"] for row in part] for name, part in rows_by_split(fold["out"]).items()}
        assert splits["held_out"] == [row["row"] for row in own] and splits.keys() == {"train", "dev", "held_out"}
        assert sorted(map(int, [*splits["train"], *splits["dev"], *splits["held_out"]])) == list(range(60))


def test_what_is_held_out_has_no_say_in_a_fold(cli):
    cli("cv", write_table(), "--folds", 2)
    held = {row["row"] for row in read("cv/out_of_fold.csv") if row["fold"] == "1"}
    cells = [line.split(",") for line in Path("rows.csv").read_text().splitlines()]
    changed = [[row[0], row[1] + "e3", "elsewhere", *row[3:]] if row[0] in held else row for row in cells]
    Path("rows.csv").write_text("\n".join(map(",".join, changed)))
    cli("cv", "rows.yaml", "--folds", 2, "trainer.out=other")
    assert summary("cv/fold-1")["best"] == summary("other/fold-1")["best"]
    assert summary("cv/fold-2")["best"] != summary("other/fold-2")["best"]


@pytest.mark.parametrize("labels", ["label", "[label, x]"])
def test_every_fold_has_the_same_positive_class(cli, labels):
    """With 13 rows of each class, each is the rarer in one fold's train."""
    table = write_table(26, lambda row, x: row % 2, threshold=0.4, dev=None)
    assert cli("cv", table, "--folds", 2, "trainer.epochs=1", f"data.label={labels}").status == 0
    first, second = (cli("eval", f"cv/fold-{n}", "--split", "held_out", "--json").json["thresholds"] for n in (1, 2))
    assert first == second


def test_groups_stay_whole_and_need_no_dev_share(cli):
    assert cli("cv", write_table(split={"group": "shop"}, dev=None), "--folds", 3).status == 0
    homes = {(row["shop"], row["fold"]) for row in read("cv/out_of_fold.csv")}
    assert len(homes) == len({shop for shop, _ in homes}) and len({fold for _, fold in homes}) == 3


def test_no_fold_trains_on_its_future(cli):
    for fold in cli("cv", write_table(split={"time": "day"}), "--folds", 2, "--json").json["folds"]:
        days = {name: [int(row["day"]) for row in rows] for name, rows in rows_by_split(fold["out"]).items()}
        assert max(days["train"]) < min(days["dev"]) and max(days["dev"]) < min(days["held_out"])


def test_it_resumes_to_the_same_bits(cli):
    Path("crash.py").write_text(CRASH)
    command = ["cv", write_table(), "--folds", 2, "extensions+=./crash.py:once", "trainer.checkpoint_every=2 steps"]
    assert cli(*command).status != 0 and summary("cv/fold-2")["status"] != "finished"
    cli(*command).assert_refused("--resume")
    cli(*command, "--folds", 3, "--resume").assert_refused("has 2 folds")
    cli(*command, "--resume", "model.hidden=8").assert_refused("cannot change")
    resumed, whole = cli(*command, "--resume", "--json").json, cli(*command, "trainer.out=whole", "--json").json
    assert resumed["mean"] == whole["mean"] and read("cv/out_of_fold.csv") == read("whole/out_of_fold.csv")
    assert_same_run("cv/fold-2", "whole/fold-2")


def test_a_mistake_leaves_no_folder(cli):
    cli("cv", write_table(split={"group": "shop"}), "--folds", 13, "~trainer.out").assert_refused("13 groups")
    cli("cv", "rows.yaml", "model.hiden=3").assert_refused("hiden")
    assert not Path("cv").exists()


def test_running_text_is_refused(cli):
    Path("book.txt").write_text("to be or not " * 100)
    Path("run.yaml").write_text("data: {type: language_modeling, train: book.txt}")
    cli("cv", "run.yaml").assert_refused("running text")
