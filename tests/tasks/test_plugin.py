"""The task on the page about writing one, installed as a package, goes through every command."""

import csv
import json
import random
import tomllib
from pathlib import Path

import onnxruntime
import torch
import yaml

import trainkit
from tests.test_docs import blocks, commands
from trainkit import registry

PAGE = "docs/writing-a-task.md"


def install(monkeypatch):
    site = Path("site").absolute()
    (site / "trainkit_fasta").mkdir(parents=True)
    (site / "trainkit_fasta/__init__.py").write_text(blocks(PAGE, "python")[0])
    (metadata := site / "trainkit_fasta-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: trainkit-fasta\nVersion: 1\n")
    ((group, entries),) = tomllib.loads(blocks(PAGE, "toml")[0])["project"]["entry-points"].items()
    (metadata / "entry_points.txt").write_text(f"[{group}]\n" + "".join(f"{k} = {v}\n" for k, v in entries.items()))
    monkeypatch.syspath_prepend(site)
    registry._load_plugins.cache_clear()


def write_genes():
    """The sequence on line 9, in dev, is a virus's under the wrong label."""
    generator, lines = random.Random(0), []
    for number in range(200):
        is_virus = number % 2 == 0
        bases = generator.choices("ACGT", [1, 5, 5, 1] if is_virus else [5, 1, 1, 5], k=60)
        lines += [f">gene-{number} {'virus' if is_virus and number != 4 else 'yeast'}", "".join(bases)]
    Path("genes.fasta").write_text("\n".join(lines))


def test_a_task_from_a_plugin_works_with_every_command(cli, monkeypatch):
    install(monkeypatch)
    write_genes()
    results = {command[0]: cli(*command) for command in commands(blocks(PAGE, "sh")[0])}
    assert {name: result.err for name, result in results.items() if result.status} == {}

    assert yaml.safe_load(Path("genes.yaml").read_text())["data"]["type"] == "fasta"
    assert "genes.fasta:1" in results["check"].out
    scores = cli("eval", "runs/genes/1", "--by-class", "--json").json
    assert scores["confusions"] == [{"true": "yeast", "predicted": "virus", "count": 1}]
    rows = list(csv.DictReader(Path("families.csv").read_text().splitlines()))
    assert [row["prediction"] for row in rows] == ["virus", "yeast"] * 100
    assert rows[4]["sequence"] in Path("report.html").read_text()

    from trainkit_fasta import encode

    (described,) = [path for path in Path("exported").glob("*.json") if "pairs" in path.read_text()]
    assert "virus" in json.dumps(json.loads(described.read_text()))
    session, inputs = onnxruntime.InferenceSession("exported/model.onnx"), encode(rows[0]["sequence"])[None]
    (logits,) = session.run(None, {session.get_inputs()[0].name: inputs.numpy()})
    torch.testing.assert_close(torch.from_numpy(logits), trainkit.load("runs/genes/1").model(inputs).detach())
