"""Starting and ending several processes, through the commands."""

import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
import yaml

import trainkit
from tests.forks import Python
from tests.samples import text_classification
from tests.support import ROOT, assert_same_run, summary, toy_trainer

MISHAP = [{"type": f"{ROOT}/tests/fixtures/parallel.py:mishap"}]


def assert_no_orphans(seconds=0):
    def is_running(pid):
        return subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True).stdout[:1] not in (b"", b"Z")

    pids, deadline = [path.read_text() for path in Path().glob("pid.*")], time.monotonic() + seconds
    while any(map(is_running, filter(None, pids))) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert len(pids) == 2 and not any(map(is_running, filter(None, pids)))


@pytest.fixture
def recipe():
    """The TREC recipe, on a few generated rows."""
    data = text_classification.write(Path.cwd()) | {"batch_size": 8}
    config = yaml.safe_load((ROOT / "configs" / "trec.yaml").read_text())
    config |= {"data": data, "extensions": MISHAP, "trainer": {"epochs": 2, "checkpoint_every": "2 steps"}}
    Path("trec.yaml").write_text(yaml.safe_dump(config))
    return "trec.yaml"


def test_a_signal_to_the_parent_saves_and_only_the_first_process_prints(cli, config, monkeypatch):
    monkeypatch.setenv("MISHAP", "parent SIGINT@1@2")
    result = cli("train", config(extensions=MISHAP), "trainer.processes=2", "trainer.epochs=100000")
    assert result.status == 130 and result.err.count("Saved after SIGINT") == 1 and "Warning" not in result.err
    assert result.out.count("step 2 ") == 1 and summary("run")["status"] == "interrupted"
    assert_no_orphans()
    alone = cli("train", config(), "--resume")
    assert "trainer.processes changed on resume, from 2 to 1, so random numbers differ" in alone.err


@pytest.mark.parametrize(
    ("mishap", "cause"), [("raise@1@3", "KeyError: 'only here'"), ("SIGKILL@1@3", "process 1 was killed by SIGKILL")]
)
def test_an_error_or_a_death_ends_all_with_the_cause_shown_once(cli, config, monkeypatch, mishap, cause):
    monkeypatch.setenv("MISHAP", mishap)
    result = cli("train", config(extensions=MISHAP), "trainer.processes=2")
    assert result.status == 1 and result.err.count(cause) == 1 and "gloo" not in result.err
    assert summary("run")["status"] == "failed" and summary("run")["error"] == "another process has ended"
    assert_no_orphans()
    assert "holds no save" in cli("train", config(), "--resume").err


def test_the_processes_end_with_their_parent(config, monkeypatch):
    monkeypatch.setenv("MISHAP", "parent SIGKILL@0@3")
    command = ["-m", "trainkit", "train", config(extensions=MISHAP), "trainer.processes=2", "trainer.epochs=100000"]
    assert subprocess.run([sys.executable, *command], capture_output=True).returncode == -signal.SIGKILL
    assert_no_orphans(seconds=10)


def test_eval_and_predict_give_each_sample_once_and_in_order(cli, recipe):
    cli("train", recipe, "trainer.out=run", "~extensions")
    scoring = ["eval", "run", "--json", "--by-class", "data.eval_batch_size=3"]
    alone, together = cli(*scoring).json, cli(*scoring, "trainer.processes=2").json
    assert together == alone | {"metrics": pytest.approx(alone["metrics"], abs=1e-5)}
    predicting = ["predict", "run", "--split", "dev", "data.eval_batch_size=3"]
    rows = cli(*predicting).out
    assert cli(*predicting, "trainer.processes=2").out == rows and len(rows.splitlines()) == alone["samples"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def two_nodes(*arguments):
    """Two torchrun agents of one process each, which meet over the loopback interface."""
    launcher = ["torch.distributed.run", "--nnodes=2", "--nproc-per-node=1", "--start-method=fork", "--run-path"]
    launcher += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    agents = [Python(*launcher, f"--node-rank={rank}", ROOT / "trainkit/__main__.py", *arguments) for rank in range(2)]
    try:
        return [agent.finish() for agent in agents]
    finally:
        for agent in agents:
            agent.process.terminate()


@pytest.mark.cold
def test_two_nodes_resume_exactly_after_a_worker_is_killed(recipe, monkeypatch):
    whole = trainkit.train(recipe, ["trainer.out=whole", "trainer.processes=2"])
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    command = ["train", recipe, "trainer.out=run", "--resume", "--json"]
    monkeypatch.setenv("MISHAP", "SIGKILL@1@5")
    first, second = two_nodes(*command)
    assert first.status != 0 != second.status and first.err.count("another process has ended") == 1
    assert_no_orphans()
    monkeypatch.delenv("MISHAP")
    first, second = two_nodes(*command)
    assert (first.status, second.status, second.out) == (0, 0, "") and "resuming from step 4" in first.err
    assert first.json == whole | {"out": "run"}
    assert_same_run("whole", "run")


@pytest.mark.parametrize("count", ["0", "two", "1000"])
def test_a_number_of_processes_that_cannot_be_is_refused(cli, config, count):
    cli("train", config(), f"trainer.processes={count}").assert_refused("trainer.processes")
    cli("eval", "run", f"trainer.processes={count}").assert_refused("trainer.processes")


def test_fsdp_in_one_process_is_noted(cli, config):
    assert "one process shards nothing" in cli("train", config(), "trainer.strategy=fsdp").err


def test_a_trainer_in_python_names_torchrun():
    with pytest.raises(trainkit.InputError, match="torchrun --nproc-per-node 2"):
        toy_trainer(processes=2).run()


def test_the_commands_in_the_docs(cli, recipe):
    """Slurm's two commands are stand-ins, for a job of one node."""
    page = (ROOT / "docs" / "scaling.md").read_text()
    Path(recipe).rename("run.yaml")
    for line in re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1].splitlines()[1:3]:  # the others run above
        assert cli(*shlex.split(line)[1:], *["--trust-code"] * ("runs/" in line)).status == 0  # for the mishap
    for name, body in {"scontrol": "echo 127.0.0.1", "srun": 'exec "$@"'}.items():
        Path(name).write_text(f"#!/bin/sh\n{body}\n")
        Path(name).chmod(0o755)
    job = {"SLURM_JOB_ID": "7", "SLURM_JOB_NUM_NODES": "1", "PROCESSES": "2", "PORT": str(free_port())}
    job |= {"PATH": f"{Path.cwd()}:{Path(sys.executable).parent}:{os.environ['PATH']}", "GLOO_SOCKET_IFNAME": "lo"}
    script = ["bash", "-c", re.search(r"```bash\n(.*?)```", page, re.DOTALL)[1]]
    ended = subprocess.run(script, env=os.environ | job | {"MISHAP": "parent SIGTERM@0@2"}, capture_output=True)
    assert summary("runs/7")["hardware"]["processes"] == 2 and ended.returncode != 0
    assert torch.load("runs/7/last.pt", weights_only=True)["step"] == summary("runs/7")["steps"] > 0


def test_stored_code_is_refused_as_it_is_by_one_process(cli, config):
    Path("my.py").write_text("import torch\ndef net():\n    return torch.nn.Linear(4, 3)\n")
    assert cli("train", config(model="./my.py:net")).status == 0
    cli("eval", "run", "trainer.processes=2").assert_refused("my.py:net", "--trust-code")
