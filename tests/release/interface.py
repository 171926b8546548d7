"""What a program may rely on, read through public means. The release's is recorded, and the tests read it again.

`cli(*arguments)` runs a command, and gives an object with its `status`, `out` and `err`.
"""

import inspect
import json
import re
import shutil
from importlib import import_module
from pathlib import Path

import torch

RUNS = Path(__file__).parents[1] / "fixtures" / "format1"
_DEPENDS_ON_VALUES = ("flags", "settings", "config", "state", "facts")  # what is below these is no fixed key


def resolve(address):
    """The object at `module:name.member`."""
    module, _, names = address.partition(":")
    found = import_module(module)
    for name in names.split("."):
        found = getattr(found, name)
    return found


def parameters(function):
    """Each one's name, kind and default, without annotations."""
    return [
        {"name": it.name, "kind": it.kind.name} | ({} if it.default is it.empty else {"default": repr(it.default)})
        for it in inspect.signature(function).parameters.values()
        if it.name != "self"
    ]


def flags(cli):
    commands = re.findall(r"^  ([a-z]+)  ", _output(cli, "--help").partition("Commands:")[2], re.MULTILINE)
    found = set(commands)
    for command in [[], *([name] for name in commands)]:
        for spellings in re.findall(r"^  (-.*?)(?:  |$)", _output(cli, *command, "--help"), re.MULTILINE):
            found |= {" ".join([*command, flag]) for flag in re.findall(r"--[a-z-]+", spellings)}
    return found


def config_keys(cli):
    """Such as `model gpt`, `model gpt dropout` and `trainer precision = bf16`."""
    schema = json.loads(_output(cli, "schema"))
    found = {key for kind, part in schema["definitions"].items() for key in _schema_keys(part, kind)}
    return found | set(_schema_keys({"properties": schema["properties"]}, "config"))


def _schema_keys(node, path):
    if isinstance(node, list):
        for item in node:
            yield from _schema_keys(item, path)
    if not isinstance(node, dict):
        return
    if name := node.get("if", node).get("properties", {}).get("type", {}).get("const"):
        path = f"{path} {name}"
        yield path
    yield from (f"{path} = {choice}" for choice in node.get("enum", []))
    for key, part in node.get("properties", {}).items():
        if key != "type":
            yield f"{path} {key}"
            yield from _schema_keys(part, f"{path} {key}")
    for key in ("anyOf", "oneOf", "allOf", "then", "else", "items"):
        yield from _schema_keys(node.get(key), path)


def json_keys(cli):
    """Of what the commands print and write for a small table. The working directory must be empty."""
    for name in ("run.yaml", "train.csv"):
        shutil.copy(RUNS / "tabular_classes" / name, name)
    config = ["run.yaml", "data.test=0.1", "trainer.train_metrics=true"]
    commands = [
        ["train", *config, "trainer.out=run"],
        ["eval", "run", "--by-class"],
        ["check", *config, "optimizer.lr=0.03"],
        ["diagnose", *config, "--iterations", "1"],
        ["sweep", *config, "trainer.out=sweep", "--grid", "optimizer.lr=0.01"],
        ["compare", "run", "sweep"],
    ]
    documents = {f"{words[0]} --json": json.loads(_output(cli, *words, "--json")) for words in commands}
    documents["predict"] = _lines(_output(cli, "predict", "run", "--split", "dev", "--probabilities"))
    documents["metrics.jsonl"] = _lines(Path("run/metrics.jsonl").read_text())
    _output(cli, "export", "run", "--format", "safetensors", "--output", "weights")
    for path in map(Path, ("run/summary.json", "sweep/sweep.json", "weights/model.safetensors.json")):
        documents[path.name] = json.loads(path.read_text())
    for name in ("best.pt", "last.pt"):
        checkpoint = torch.load(Path("run", name), weights_only=True)
        documents[name] = {
            key: dict.fromkeys(value) if key in ("data", "resume") else None for key, value in checkpoint.items()
        }
    return {key for name, document in documents.items() for key in _paths(document, f"{name}: ")}


def _paths(value, prefix):
    if isinstance(value, list):
        for item in value:
            yield from _paths(item, prefix)
    if isinstance(value, dict):
        for key, item in value.items():
            yield prefix + key
            if key not in _DEPENDS_ON_VALUES:
                yield from _paths(item, f"{prefix}{key}.")


def _lines(text):
    return [json.loads(line) for line in text.splitlines()]


def _output(cli, *arguments):
    result = cli(*arguments)
    assert result.status == 0, result.out + result.err
    return result.out
