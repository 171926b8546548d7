import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import trainkit
from tests.fixtures.toy import Blobs, Net
from tests.forks import Python
from tests.support import TOY, assert_same_run, assert_same_weights, contents, rows, summary, toy_trainer

EVERYTHING = {
    "scheduler": {"type": "plateau", "patience": 0, "factor": 0.5},
    "extensions": [
        f"{TOY}:signal_at",
        {"type": "ema", "decay": 0.9},
        {"type": "early_stopping", "patience": 3},
        {"type": "schedule", "attribute": "model.temperature", "start": 2, "end": 1},
        {"type": "keep_checkpoints", "last": 2, "best": 2},
    ],
    "trainer": {"epochs": 9, "print_every_step": 3, "train_metrics": True, "validate_every": "2 steps", "out": "run"},
}


@pytest.fixture
def interrupt(cli, monkeypatch):
    def run(step, *arguments, name="SIGTERM"):
        with monkeypatch.context() as patch:
            patch.setenv("TOY_SIGNAL", f"{name}@{step}")
            result = cli("train", *arguments)
        assert result.status == 128 + signal.Signals[name], result.err
        return result

    return run


@pytest.fixture
def signalling(config):
    return config(extensions=[f"{TOY}:signal_at"])


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("step", [1, 3, 5, 6])
def test_a_stop_at_any_step_resumes_bit_for_bit(cli, config, interrupt, step, workers):
    cli("train", config(**EVERYTHING), "trainer.out=whole")
    assert 6 < summary("whole")["steps"] < 45 and len({row["lr"] for row in rows("whole")}) > 1
    interrupt(step, "run.yaml", f"data.workers={workers}")
    assert (summary("run")["status"], summary("run")["steps"]) == ("interrupted", step)
    assert cli("train", "run.yaml", f"data.workers={workers}", "--resume").status == 0
    assert_same_run("run", "whole")
    assert sorted(os.listdir("run/checkpoints")) == sorted(os.listdir("whole/checkpoints"))  # noqa: PTH208
    times = [json.loads(line)["elapsed"] for line in Path("run/metrics.jsonl").read_text().splitlines()]
    assert times == sorted(times)


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGUSR1"])
def test_a_signal_saves_and_prints_the_command_that_resumes(cli, config, interrupt, name):
    config(extensions=[f"{TOY}:signal_at"], trainer={"epochs": 2})
    command = shlex.split(interrupt(4, "run.yaml", "optimizer.lr=0.5", name=name).err.splitlines()[-1])
    assert "resuming from step 4" in cli(*command[1:]).err
    assert summary("runs/run/1")["status"] == "finished"


@pytest.mark.parametrize(
    "change",
    [
        ["trainer.print_every_step=1"],
        ["trainer.print_every_step=0", "trainer.train_metrics=true"],
        ["trainer.checkpoint_every=1 step"],
        ["trainer.validate_every=1 step"],
        ["trainer.validate=false"],
        ["data.workers=2"],
    ],
)
def test_printing_saving_validating_and_workers_change_no_bit(cli, config, change):
    cli("train", config(), "data.dev.augment=true")
    cli("train", "run.yaml", "data.dev.augment=true", "trainer.out=other", *change)
    assert_same_weights("run/last.pt", "other/last.pt")


def test_logs_that_are_ahead_of_the_checkpoint_lose_and_repeat_no_step(cli, config, interrupt, signalling):
    cli("train", signalling, "trainer.out=whole")
    interrupt(4, signalling)
    shutil.copy("run/last.pt", "early.pt")
    interrupt(13, signalling, "--resume")
    shutil.copy("early.pt", "run/last.pt")
    with Path("run/metrics.jsonl").open("a") as file:
        file.write('{"step": 14, "epo')
    cli("train", signalling, "--resume")
    assert_same_run("run", "whole")
    events = EventAccumulator("run/tensorboard").Reload().Scalars("train/loss")
    assert [event.step for event in events] == [row["step"] for row in rows("whole")]


def test_resume_starts_a_run_that_has_no_save_and_leaves_a_finished_one_alone(cli, config):
    first = cli("train", config(trainer={"epochs": 2}), "--resume", "--json").json
    before = contents("runs")
    again = cli("train", "run.yaml", "--resume", "--json")
    assert again.json == first and "nothing to do" in again.err and contents("runs") == before


def test_a_raised_limit_gives_the_weights_of_a_run_that_had_it_from_the_start(cli, config):
    cli("train", config(**EVERYTHING | {"extensions": []}), "trainer.max_steps=7")
    result = cli("train", "run", "--resume", "trainer.max_steps=14", "--trust-code")
    assert "trainer.max_steps changed on resume, from 7 to 14" in result.err
    cli("train", "run.yaml", "trainer.max_steps=14", "trainer.out=whole")
    assert_same_weights("run/last.pt", "whole/last.pt")


def test_worse_scores_leave_the_best_untouched_after_the_folder_moved(cli, config):
    best = cli("train", config(), "trainer.monitor={key: loss, mode: max}", "--json").json["best"]
    Path("run").rename("moved")
    before = Path("moved/best.pt").read_bytes()
    assert cli("train", "moved", "--resume", "trainer.epochs=5", "--trust-code", "--json").json["best"] == best
    assert Path("moved/best.pt").read_bytes() == before and summary("moved")["steps"] == 25


def test_resuming_into_another_folder_changes_nothing_in_the_first(cli, interrupt, signalling):
    cli("train", signalling, "trainer.out=whole")
    interrupt(7, signalling)
    before = contents("run")
    assert cli("train", "run", "--resume", "trainer.out=copy", "--trust-code").status == 0
    assert contents("run") == before
    assert_same_run("copy", "whole")


@pytest.mark.parametrize("change", ["seed=1", "data.batch_size=4", "model.dropout=0", "optimizer.type=sgd", "loss=nll"])
def test_a_change_that_cannot_apply_is_refused_by_name(cli, interrupt, signalling, change):
    interrupt(7, signalling)
    before = contents("run")
    cli("train", signalling, "--resume", change).assert_refused(change.partition("=")[0], "cannot change on resume")
    assert contents("run") == before


@pytest.mark.parametrize("scheduler", ["null", "constant"])
def test_a_changed_rate_is_applied_and_reported(cli, interrupt, signalling, scheduler):
    interrupt(7, signalling, f"scheduler={scheduler}")
    assert (
        "optimizer.lr changed"
        in cli("train", signalling, f"scheduler={scheduler}", "--resume", "optimizer.lr=1e-4").err
    )
    assert [row["lr"] for row in rows("run") if row["step"] > 7] == pytest.approx([1e-4] * 5)


def test_an_option_that_is_newer_than_the_checkpoint_is_no_change(cli, interrupt, signalling):
    interrupt(7, signalling)
    checkpoint = torch.load("run/last.pt")
    del checkpoint["config"]["model"]["dropout"]
    torch.save(checkpoint, "run/last.pt")
    cli("train", signalling, "--resume", "model.dropout=0").assert_refused("model.dropout")
    assert cli("train", signalling, "--resume").status == 0


def test_changed_data_is_noticed(cli, config):
    cli("train", config())
    cli("train", "run.yaml", "--resume", "data.train.seed=5").assert_refused("data.train", "has changed")
    Path("t.csv").write_text("text,label\n" + "good,yes\nbad,no\n" * 10)
    Path("t.yaml").write_text("data: {type: text_classification, train: t.csv, dev: 0.2}\ntrainer: {out: text}")
    cli("train", "t.yaml")
    Path("t.csv").write_text("text,label\n" + "good,no\nbad,yes\n" * 10)
    cli("train", "t.yaml", "--resume", "trainer.epochs=2").assert_refused("data.train", "has changed")
    cli("eval", "text").assert_refused("has changed", "--data")
    Path("t.csv").unlink()
    cli("eval", "text").assert_refused("t.csv", "--data")


def test_max_time_saves_and_counts_per_invocation(cli, config, monkeypatch):
    cli("train", config(), "trainer.out=whole")
    Path("slow.py").write_text("import os\ndef tick(trainer):\n    os.environ['CLOCK'] += 'x'")
    monkeypatch.setenv("CLOCK", "")
    monkeypatch.setattr(time, "monotonic", lambda: 1 + 60.0 * len(os.environ["CLOCK"]))
    for steps, status in ((6, "interrupted"), (12, "interrupted"), (15, "finished")):
        result = cli("train", "run.yaml", "extensions+=./slow.py:tick", "trainer.max_time=6 minutes", "--resume")
        assert (result.status, summary("run")["steps"], summary("run")["status"]) == (0, steps, status)
        assert summary("run")["elapsed"] == 60 * steps
    assert_same_run("run", "whole")


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_python_resumes_with_an_updaters_state_after_an_exception(precision):
    class Updater:
        calls = 0

        def __init__(self, fails_at=None):
            self.fails_at = fails_at

        def __call__(self, step):
            self.calls += 1
            step.backward(loss=lambda batch: step.forward(batch).float().square() * self.calls)
            step.apply()
            assert step.number != self.fails_at

        def state_dict(self):
            return {"calls": self.calls}

        def load_state_dict(self, state):
            self.calls = state["calls"]

    options = {"train": Blobs(augment=True), "epochs": 2, "precision": precision, "dev": Blobs(seed=1)}
    toy_trainer(updater=Updater(), out="whole", **options).run()
    with pytest.raises(AssertionError):
        toy_trainer(updater=Updater(fails_at=7), out="run", **options).run()
    toy_trainer(Net(), updater=Updater(), out="run", **options).run(resume=True)
    assert_same_run("run", "whole")


def test_a_signal_during_validation_saves():
    model = Net()
    trainer = toy_trainer(model, dev=Blobs(), epochs=3, out="run")
    model.register_forward_hook(lambda *_: signal.raise_signal(signal.SIGTERM) if trainer.step == 5 else None)
    with pytest.raises(trainkit.Interrupted) as stop:
        trainer.run()
    assert stop.value.code == 143 and torch.load("run/last.pt")["step"] == 5 and "dev/loss" in rows("run")[-1]


def test_sigterm_to_the_whole_group_saves_and_the_lock_holds_until_then(cli, config):
    command = [sys.executable, "-m", "trainkit", "train", config(), "trainer.epochs=1000000", "data.workers=2"]
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True
    )
    try:
        assert process.stdout.readline().startswith("epoch 1")
        cli("train", "run.yaml", "--resume").assert_refused("in use by another run")
        cli("train", "run.yaml", "--overwrite").assert_refused("in use by another run")
    finally:
        os.killpg(process.pid, signal.SIGTERM)
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 143 and "Traceback" not in errors, errors
    limit = ["trainer.epochs=1000000", f"trainer.max_steps={summary('run')['steps'] + 3}"]
    cli("train", "run.yaml", *limit, "--resume")
    cli("train", "run.yaml", *limit, "trainer.out=whole")
    assert_same_run("run", "whole")


def test_a_second_ctrl_c_quits_at_once(config):
    Path("stuck.py").write_text(
        "import signal, time\ndef stuck(trainer):\n"
        "    signal.raise_signal(signal.SIGINT)\n    signal.raise_signal(signal.SIGINT)\n    time.sleep(1000)"
    )
    result = Python("trainkit", "train", config(extensions=["./stuck.py:stuck"])).finish(120)
    assert "Traceback" not in result.err and result.status == 130


@pytest.mark.parametrize("scheduler", [{"type": "plateau", "patience": 0, "threshold": 0.9}, "cosine"])
def test_a_resume_announces_the_rate_of_its_next_update(cli, config, scheduler):
    assert cli("train", config(scheduler=scheduler), "trainer.print_every_step=1").status == 0
    result = cli("train", "run.yaml", "--resume", "trainer.print_every_step=1", "trainer.epochs=4", "optimizer.lr=0.5")
    used = next(row["lr"] for row in rows("run") if row["step"] == 16)
    assert used < 0.5 and f"goes on with lr {used:g} in place of" in result.err
