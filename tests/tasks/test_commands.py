"""Every task with every command: it works, or it refuses before it starts."""

import base64
import json
from pathlib import Path

import pytest
import yaml

import trainkit
from tests.pretrained import tiny
from tests.support import rows
from tests.tasks.test_contract import SAMPLES, write_data
from tests.workflows.serve.serving import about, served
from trainkit.cli import COMMANDS
from trainkit.inference.trained import parts_of_trained
from trainkit.registry import components


def config_from_init(cli, task):
    """Unedited, but for the name of a pretrained model. Also gives the test data."""
    data = write_data(task)
    options = [part for key in ("text", "text_pair") if key in data for part in ("--text", data[key])]
    options += ["--label", data["label"]] if "label" in data else []
    assert cli("init", data["train"], *options, "--output", "run.yaml").status == 0
    config = yaml.safe_load(Path("run.yaml").read_text())
    assert config["data"]["type"] == task
    if not SAMPLES[task].MODELS:
        config["model"]["name"] = tiny.write(tiny.FOR_TASK[task])["name"]
        Path("run.yaml").write_text(yaml.safe_dump(config))
    return data["test"]


def use_small_model(task):
    config = yaml.safe_load(Path("run.yaml").read_text())
    config["model"] = next(iter(SAMPLES[task].MODELS), config.get("model"))
    config["trainer"] = {"max_steps": 2}
    Path("run.yaml").write_text(yaml.safe_dump(config))


@pytest.mark.parametrize("task", components("data"))
def test_a_task_is_whole(cli, config, task):
    used, reads_files = {"init", "serve", "cv", "list", "schema"}, task != "dataset"

    def works(command, *arguments):
        used.add(command)
        result = cli(command, *arguments)
        assert result.status == 0, (command, result.err, result.out)
        return result

    test = config_from_init(cli, task) if reads_files else config()
    assert works("train", "run.yaml", "trainer.max_steps=2", "trainer.out=run", "--json").json["steps"] == 2
    best = works("train", "run", "--resume", "--trust-code", "trainer.max_steps=3", "--json").json["best"]
    assert rows("run")[-1]["step"] == 3
    assert works("eval", "run", "--trust-code", "--json").json["metrics"] == best["metrics"]
    works("export", "run", "--trust-code", "--format", "safetensors", "--output", "weights")
    assert list(Path("weights").glob("*.safetensors"))

    predicted = works("predict", "run", "--trust-code", *([test] if reads_files else ["--split", "dev"])).out
    record = json.loads(predicted.splitlines()[0])
    expected = record.pop("prediction")
    if "image" in record:
        record["image"] = base64.b64encode(Path(record["image"]).read_bytes()).decode()
    with served(trainkit.load("run", trust_code=True)) as client:
        answer = client.post("/predict", json=record if reads_files else {"inputs": sample_inputs()})
    assert answer.json()["prediction"] == about(expected)

    if reads_files:
        use_small_model(task)
    works("check", "run.yaml")
    assert works("diagnose", "run.yaml", "--iterations", "1", "--depth", "1", "--json").json["layers"]
    if task == "language_modeling":
        cli("cv", "run.yaml").assert_refused("one running text")
    else:
        assert len(cli("cv", "run.yaml", "--folds", "2", "trainer.out=folds", "--json").json["folds"]) == 2
    works("sweep", "run.yaml", "--grid", "optimizer.lr=1e-3", "trainer.out=trials")
    assert len(works("compare", "run", "trials", "--json").json["runs"]) == 2
    assert "with 2 runs" in works("report", "run", "trials", "--trust-code").out
    assert used == set(COMMANDS)


def sample_inputs():
    return parts_of_trained(trainkit.load("run", trust_code=True)).task.dataset("dev")[0][0].tolist()
