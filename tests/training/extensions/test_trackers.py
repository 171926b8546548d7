"""The real clients: MLflow on a local store, and Weights & Biases offline."""

import json
import shutil
import socket
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

import trainkit
from tests.fixtures.toy import Blobs
from tests.support import ROOT, TOY, assert_same_run, contents, rows, summary, toy_trainer
from trainkit.training.extensions.logging import tracker

SECRET = "0123456789abcdef0123456789abcdef01234567"
STOPS = [{"type": f"{TOY}:signal_at"}]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """One for all tests, as it takes seconds to make. Each has its own experiment."""
    return f"sqlite:///{tmp_path_factory.mktemp('mlflow') / 'mlflow.db'}"


@pytest.fixture(autouse=True)
def _contact_nothing(monkeypatch, tmp_path, store):
    variables = {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_TRACKING_URI": store,
        "MLFLOW_EXPERIMENT_NAME": tmp_path.name,
        "WANDB_MODE": "offline",
        "WANDB_ERROR_REPORTING": "false",
        "WANDB_API_KEY": SECRET,
    }
    folders = {f"WANDB_{name}DIR": str(tmp_path) for name in ("", "CACHE_", "CONFIG_", "DATA_")}
    for name, value in (variables | folders).items():
        monkeypatch.setenv(name, value)
    yield
    if wandb := sys.modules.get("wandb"):
        wandb.teardown()  # or the next test's run would not read the environment again


class MLflowStore:
    name = "mlflow"

    def __init__(self):
        from mlflow import MlflowClient

        self.client = MlflowClient()

    def runs(self):
        experiment = self.client.get_experiment_by_name(Path.cwd().name)
        return self.client.search_runs([experiment.experiment_id], order_by=["start_time"])

    def histories(self, key):
        found = (self.client.get_metric_history(run.info.run_id, key) for run in self.runs())
        return [sorted((metric.step, metric.value) for metric in metrics) for metrics in found]


class WandbFiles:
    name = "wandb"

    def records(self):
        """By the run's id. Each invocation writes a file of its own."""
        import wandb
        from wandb.proto.wandb_internal_pb2 import Record

        wandb.teardown()  # its process may still be writing
        by_id = {}
        for path in sorted(Path("wandb").glob("offline-run-*/*.wandb"), key=lambda path: path.stat().st_mtime_ns):
            by_id.setdefault(path.stem, []).extend(map(Record.FromString, logged(path.read_bytes())))
        return list(by_id.values())

    def histories(self, key):
        return [
            [
                (record.history.step.num, values[key])
                for record in records
                if key in (values := items(record.history.item))
            ]
            for records in self.records()
        ]


def logged(data):
    """A short LevelDB log: a header, then records that each begin with a checksum, a length and a type."""
    assert len(data) < 32768
    place = 7
    while place < len(data):
        size = int.from_bytes(data[place + 4 : place + 6], "little")
        yield data[place + 7 : (place := place + 7 + size)]


def items(pairs):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in pairs}


def history(folder, key):
    return [(row["step"], row[key]) for row in rows(folder) if key in row]


@pytest.fixture(params=[MLflowStore, WandbFiles], ids=lambda kind: kind.name)
def tracked(request):
    return request.param()


def test_a_resumed_run_continues_its_tracked_run_and_keeps_its_bits(cli, config, tracked, monkeypatch):
    name, writer = config(extensions=STOPS), f"trainer.writers=[{tracked.name}]"
    assert cli("train", name, "trainer.out=plain").status == 0
    monkeypatch.setenv("TOY_SIGNAL", "SIGTERM@4")
    assert cli("train", name, writer).status == 143
    shutil.copy("run/last.pt", "step4.pt")
    monkeypatch.setenv("TOY_SIGNAL", "SIGTERM@9")
    assert cli("train", name, writer, "--resume").status == 143
    shutil.copy("step4.pt", "run/last.pt")  # as after a kill, the tracker is ahead of the checkpoint
    Path("run").rename("moved")
    monkeypatch.delenv("TOY_SIGNAL")
    result = cli("train", "moved", "--resume", "--trust-code")
    assert result.status == 0 and "failed" not in result.err
    assert_same_run("plain", "moved")
    for key in ("train/loss", "dev/accuracy", "lr"):
        assert tracked.histories(key) == [history("plain", key)]
    assert not any(SECRET.encode() in data for data in contents(".").values())


def test_rows_that_a_kill_took_from_wandbs_buffer_are_sent_again(monkeypatch):
    def train(epochs):
        writers = [trainkit.create("writer", "wandb")]
        toy_trainer(out="run", epochs=epochs, print_every_step=1, writers=writers).run(resume=True)

    with monkeypatch.context() as killed:
        killed.delattr(tracker.Tracker, "finalize")
        killed.setattr(tracker, "_REST", 0)
        train(1)
    assert WandbFiles().histories("lr")
    shutil.rmtree("wandb")
    train(2)
    assert WandbFiles().histories("lr") == [history("run", "lr")]


def test_a_copy_and_an_overwritten_run_are_tracked_on_their_own():
    def train(out, epochs, **how):
        toy_trainer(out=out, epochs=epochs, print_every_step=1, writers=[trainkit.create("writer", "mlflow")]).run(
            **how
        )
        return history(out, "train/loss")

    expected = [train("run", 1), train("copy", 2, resume="run"), train("run", 3, overwrite=True)]
    assert MLflowStore().histories("train/loss") == expected


def test_mlflow_gets_the_config_the_scores_and_the_status(cli, config, monkeypatch):
    Path("my.py").write_text("def odd(trainer, api_key: str = ''):\n    trainer.observation['../odd [name]'] = 1.5")
    name = config(extensions=[*STOPS, {"type": "./my.py:odd", "api_key": SECRET}])
    options = ("trainer.writers=[{type: mlflow, tags: {who: me}}]", "data.test=0.25")
    monkeypatch.setenv("TOY_SIGNAL", "SIGINT@4")
    cli("train", name, *options)
    store = MLflowStore()
    assert [run.info.status for run in store.runs()] == ["KILLED"]
    result = cli("train", name, *options, "trainer.epochs=2", "--resume", "--json").json
    [run] = store.runs()
    assert (run.info.status, run.info.run_name, run.data.tags["who"]) == ("FINISHED", "run", "me")
    assert (run.data.params["trainer.epochs"], run.data.tags["resumed.trainer.epochs"]) == ("3", "2")
    assert run.data.metrics["test/accuracy"] == result["test"]["metrics"]["accuracy"]
    assert run.data.metrics["best/step"] == result["best"]["step"] and run.data.metrics["_/odd _name_"] == 1.5
    assert SECRET not in str(run.to_dictionary())


def test_wandb_gets_the_config_the_scores_and_the_status(cli, config, monkeypatch):
    monkeypatch.setattr("sys.argv", ["trainkit", f"--key={SECRET}"])
    writer = "trainer.writers=[{type: wandb, project: blobs, group: first, offline: true}]"
    result = cli("train", config(), writer, "data.test=0.25", "--json").json
    [records] = WandbFiles().records()
    run = next(record.run for record in records if record.HasField("run"))
    assert (run.project, run.run_group, run.display_name) == ("blobs", "first", "run")
    assert items(item for record in records for item in record.config.update)["optimizer.lr"] == 0.02
    scores = items(item for record in records for item in record.summary.update)
    assert (scores["status"], scores["test/accuracy"]) == ("finished", result["test"]["metrics"]["accuracy"])
    assert not any(SECRET.encode() in data for data in contents(".").values())


def test_a_servers_address_stays_out_of_the_json(cli, config, monkeypatch):
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    server = SimpleNamespace(host=f"http://me:{SECRET}@nowhere")
    monkeypatch.setattr("mlflow.tracking._tracking_service.client.RestStore", SqlAlchemyStore)
    monkeypatch.setattr(SqlAlchemyStore, "get_host_creds", lambda self: server, raising=False)
    result = cli("train", config(), "trainer.writers=[mlflow]", "--json")
    assert json.loads(result.out)["steps"] and SECRET not in result.err
    assert [run.info.status for run in MLflowStore().runs()] == ["FINISHED"]


def test_a_failed_run_is_marked_failed():
    writers = [trainkit.create("writer", "mlflow")]
    with pytest.raises(trainkit.RunError):
        toy_trainer(train=Blobs(nan_at=3), writers=writers).run()
    assert [run.info.status for run in MLflowStore().runs()] == ["FAILED"]


@pytest.mark.parametrize("writer", ["mlflow", "{type: wandb, project: 'not/a/name'}"])
def test_a_tracker_that_cannot_start_costs_no_training(cli, config, monkeypatch, writer):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"nothing://me:{SECRET}@nowhere")
    result = cli("train", config(), f"trainer.writers=[{writer}]")
    assert result.status == 0 and summary("run")["status"] == "finished"
    assert result.err.count("training goes on") == result.err.count("it lacks the end") == 1
    assert SECRET not in result.err + Path("run/train.log").read_text()


@pytest.mark.parametrize("out", ["run", None])
def test_a_tracker_that_comes_back_gets_what_it_missed(monkeypatch, out, capsys):
    from mlflow import MlflowClient

    monkeypatch.setattr(tracker, "_RETRY_SECONDS", 0)
    monkeypatch.setattr(tracker, "_REST", 0)
    trainer = toy_trainer(out=out, epochs=2, print_every_step=1, writers=[trainkit.create("writer", "mlflow")])
    log_batch = MlflowClient.log_batch

    def flaky(*arguments, **options):
        if 3 <= trainer.step <= 6:
            raise ConnectionError("down")
        return log_batch(*arguments, **options)

    monkeypatch.setattr(MlflowClient, "log_batch", flaky)
    trainer.run()
    assert [[step for step, _ in steps] for steps in MLflowStore().histories("train/loss")] == [list(range(1, 11))]
    assert capsys.readouterr().err.count("failed with ConnectionError") == 1


@pytest.mark.parametrize(("name", "option"), [("mlflow", "tracking_uri"), ("wandb", "base_url")])
def test_a_run_folder_picks_no_host(cli, config, name, option):
    cli("train", config(), "trainer.epochs=1")
    saved = yaml.safe_load(Path("run/config.yaml").read_text())
    with socket.create_server(("127.0.0.1", 0)) as server:
        saved["trainer"]["writers"] = [{"type": name, option: f"http://127.0.0.1:{server.getsockname()[1]}"}]
        Path("run/config.yaml").write_text(yaml.safe_dump(saved))
        cli("train", "run", "trainer.epochs=2", "--resume", "--trust-code").assert_refused(option, "unknown option")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_missing_client_is_named_before_the_first_step(cli, config, monkeypatch):
    monkeypatch.setattr(tracker, "find_spec", lambda name: None)
    cli("train", config(), "trainer.writers=[wandb]").assert_refused("`wandb` extra", "pip install wandb")
    assert not Path("run").exists()


def test_the_config_in_the_docs(cli, config):
    block = (ROOT / "docs/report.md").read_text().split("```yaml\n")[1].split("```")[0]
    Path("tracked.yaml").write_text(f"base: {config()}\n{block}")
    assert cli("train", "tracked.yaml", "~trainer.writers.0.experiment").status == 0
    assert MLflowStore().histories("lr") == WandbFiles().histories("lr") == [history("run", "lr")]
