"""What the page says, read from its HTML."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

import trainkit
from tests.fixtures.toy import Blobs
from tests.support import ROOT, TOY, contents, rows, summary, toy_trainer
from tests.workflows.report.reading import train_task
from trainkit.workflows.comparison.sweep_record import SweepRecord, Trial, write_record


def rewrite_summary(folder, **changes):
    Path(folder, "summary.json").write_text(json.dumps(summary(folder) | changes))


def test_classes_and_mistakes_agree_with_predict(report):
    train_task("text_classification", "~data.dev", "data.dev=0.5")
    page, predictions = report("run"), list(trainkit.load("run").predict_file(split="dev", probabilities=True))
    true, predicted = ([row[key] for row in predictions] for key in ("label", "prediction"))
    names = [row[0] for row in page.table("classes")]
    f1 = precision_recall_fscore_support(true, predicted, labels=names, zero_division=0)[2]
    assert [float(row[3]) for row in page.table("classes")] == pytest.approx(f1, abs=1e-4)
    counts = [[int(cell or 0) for cell in row[1:]] for row in page.table("matrix")]
    assert counts == confusion_matrix(true, predicted, labels=names).tolist()

    sureness = [max(row["probabilities"].values()) for row in predictions if row["label"] != row["prediction"]]
    assert sureness and [float(row[3]) for row in page.table("worst")] == pytest.approx(
        sorted(sureness)[::-1][:12], abs=1e-4
    )
    lines = Path("data/train.csv").read_text().splitlines()
    for place, label, _, _, text in page.table("worst"):
        assert lines[int(place.removeprefix("line ")) - 1] == f"{text},{label}"


def test_residuals_agree_with_predict(report):
    train_task("tabular", "data.label=weight")
    page, predictions = report("run"), trainkit.load("run").predict_file(split="dev")
    errors = [row["prediction"] - float(row["weight"]) for row in predictions]
    assert page.charts["residuals"][0]["y"] == pytest.approx(errors, abs=1e-3)
    worst = max(range(len(errors)), key=lambda index: abs(errors[index]))
    assert page.table("worst")[0][0] == f"line {worst + 2}"


@pytest.mark.parametrize(
    ("task", "shown"),
    [
        ("tabular", "<th>colour</th>"),
        ("sentence_pair", "<th>sentence2</th>"),
        ("sequence_labeling", "</del><small>B-"),
        ("image_classification", 'src="data:image/jpeg;base64,/9j/'),
        ("language_modeling", "a language model has no classes"),
    ],
)
def test_each_task_shows_its_samples_and_leaves_the_run_alone(report, task, shown):
    train_task(task)
    before = contents("run")
    page = report("run")
    assert shown in page.html and page.star("loss")[0] == summary("run")["best"]["step"]
    assert contents("run") == before


def test_without_dev_the_mistakes_are_of_test(report):
    train_task("text_classification", "~data.dev")
    assert "on test, from test.csv" in report("run").html


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda: shutil.rmtree("data"), "dev.csv"),
        (lambda: Path("data/dev.csv").write_text("text,label\nfine,good"), "has changed"),
        (lambda: [path.unlink() for path in Path("run").glob("*.pt")], "holds no checkpoint"),
        (lambda: Path("run/best.pt").write_text("x"), "best.pt"),
    ],
)
def test_curves_and_scores_need_no_data_and_no_checkpoint(report, spoil, reason):
    train_task("text_classification")
    spoil()
    page, best = report("run"), summary("run")["best"]
    assert reason in page.notes and reason in page.html and "confusion matrix" not in page.html
    assert page.star("accuracy") == (best["step"], pytest.approx(best["metrics"]["accuracy"]))
    assert float(page.table("scores")[0][1]) == pytest.approx(best["metrics"]["loss"], abs=1e-4)


def test_code_runs_only_when_it_is_trusted(cli, config, report):
    Path("my.py").write_text(f"{TOY.read_text()}\nopen('imported', 'w').close()")
    cli("train", config(model={"type": "./my.py:Net"}))
    Path("imported").unlink()
    Path("moved").mkdir()
    shutil.copy("my.py", "moved")  # which has yet to be imported
    page = report("run", "--code-dir", "moved")
    assert str(Path("moved/my.py").absolute()) in page.notes and "--trust-code" in page.notes
    assert "loss" in page.charts and not Path("imported").exists()
    page = report("run", "--code-dir", "moved", "--trust-code")
    right = sum(int(row[place + 1] or 0) for place, row in enumerate(page.table("matrix")))
    assert right / 20 == summary("run")["best"]["metrics"]["accuracy"] and Path("imported").exists()


def test_running_killed_and_failed_runs(cli, config, report):
    cli("train", config(), "trainer.out=runs/done")
    for name in ("killed", "running"):
        shutil.copytree("runs/done", f"runs/{name}")
        rewrite_summary(f"runs/{name}", status="running", steps=0, best=None)
        with Path(f"runs/{name}/metrics.jsonl").open("a") as file:
            file.write('{"step": 16, "train/lo')
    with pytest.raises(trainkit.RunError):
        toy_trainer(train=Blobs(nan_at=3), out="runs/nan").run()
    with FileLock("runs/running/.lock"):
        done, running, killed, failed = (table := report("runs").table("runs"))
    assert [row[-1] for row in table] == ["finished", "running", "killed", "failed"]
    assert done[2:-2] == killed[2:-2] == running[2:-2] and done[-3] == "15" and failed[:2] == ["none", "nan"]


def test_a_sweep_with_a_trial_that_never_began_and_one_that_was_pruned(cli, config, report):
    entries = [{"status": "finished"}, {"status": "pruned"}, {"status": "failed", "error": "no <b>memory"}]
    trials = [
        Trial(number=number, settings={"model.norm": value}, runs=[{"seed": 0} | entry])
        for number, (value, entry) in enumerate(zip([True, False, "<b>"], entries, strict=True), 1)
    ]
    for trial in trials[:2]:
        cli("train", config(), f"trainer.out=sweep/{trial.folder(0)}", f"model.norm={trial.settings['model.norm']}")
    write_record(Path("sweep"), SweepRecord(keys=["model.norm"], trials=trials))
    page = report("sweep")
    assert [(row[-5], row[-1]) for row in page.table("runs")] == [
        ("true", "finished"),
        ("false", "pruned"),
        ("<b>", "failed"),
    ]
    assert [trace["marker"]["symbol"] for trace in page.charts["model.norm"][1:]] == ["circle", "circle-open"]
    assert "no &lt;b&gt;memory" in page.html


def test_settings_that_differ_and_data_that_differs(cli, config, report):
    cli("train", config(), "trainer.out=runs/a")
    changes = ("optimizer.lr=0.5", "model.width=4", "model.norm=false", "data.batch_size=4", "data.shuffle=false")
    cli("train", config(), "trainer.out=runs/b", *changes)
    cli("train", config(), "trainer.out=runs/c", "data.dev.seed=5")
    page = report("runs")
    assert len(page.table("settings")) == 5 and ["optimizer.lr", "0.02", "0.5"] in [
        [key, *sorted(values)] for key, *values in page.table("settings")
    ]
    assert "different dev data" in page.notes and "different dev data" in page.html
    assert [[group[:2] for group in section] for section in page.standings()] == [[(1, True), (2, False)], [(1, False)]]


def test_a_million_steps_make_a_small_page_that_keeps_a_spike(report):
    toy_trainer(out="run").run()
    with Path("run/metrics.jsonl").open("w") as file:
        for step in range(10, 1_000_001, 10):
            file.write(f'{{"step": {step}, "train/loss": {99 if step == 654_320 else 1 / step}}}\n')
    page = report("run")
    [curve] = page.charts["loss"]
    steps, means = curve["places"]["step"], curve["values"]
    assert len(page.html) < 60_000 and max(curve["spread"][1]) == 99 and max(means) < 1
    assert (steps[0], means[0], steps[-1], means[-1]) == (10, 0.1, 1_000_000, 1e-6)


@pytest.mark.parametrize(
    "odd",
    [None, True, -1, pytest.param(10**400, id="huge"), float("nan"), "\ud800<b>", [[]], {"step": {}, "1": [None]}],
)
def test_a_folder_of_odd_values_still_gives_a_page(report, odd):
    toy_trainer(out="run", dev=Blobs(), epochs=1).run()
    loss = rows("run")[-1]["dev/loss"]
    best = {"step": odd, "metrics": {"loss": odd, str(odd): 1}}
    rewrite_summary("run", best=best, test={str(odd): best}, steps=odd, elapsed=odd, stop_reason=odd, status=odd)
    with Path("run/metrics.jsonl").open("a") as file:
        file.writelines(f"{json.dumps(row)}\n" for row in (odd, {"step": odd}, {"step": 9, "lr": odd, str(odd): 1}))
    Path("run/diagnosis.json").write_text(json.dumps(odd))
    Path("run/config.yaml").write_text(json.dumps({"data": odd, "seed": odd}))
    page = report("run")
    assert "diagnosis.json is not" in page.notes
    assert [pytest.approx(loss, rel=1e-5)] in [curve["values"] for curve in page.charts["loss"]]


def test_mistakes_in_the_command(cli):
    toy_trainer(out="run").run()
    before = contents(".")
    cli("report", "nowhere").assert_refused("nowhere is not a folder")
    cli("report", "run", "--output", "run/last.pt").assert_refused("--output", "report.html")
    cli("report", "run", "--output", "missing/page.html").assert_refused("its folder is missing")
    assert contents(".") == before


def test_the_commands_in_the_docs_and_the_help(cli):
    train_task("text_classification", out="runs/reviews/1")
    lines = re.findall(r"^ *trainkit (.*)", (ROOT / "docs/report.md").read_text() + cli("report", "--help").out, re.M)
    lines = [line for line in lines if "--watch" not in line]  # which has a test of its own
    for line in lines:
        command, _, file = line.partition(" > ")
        result = cli(*shlex.split(command, comments=True))
        assert result.status == 0, result.err
        if file:
            Path(file).write_text(result.out)
    assert len(lines) == 4 and "the rate that each layer wants" in Path("reviews.html").read_text()
