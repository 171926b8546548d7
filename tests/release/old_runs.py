"""What a run folder gives. The release's answers are recorded through these functions, and the tests ask again.

They work in a copy of a fixture's folder, which must be the working directory.
"""

import json
from pathlib import Path

import yaml

import trainkit

_PREDICTED = ("prediction", "probabilities", "spans")


def data_section():
    return yaml.safe_load(Path("run.yaml").read_text(encoding="utf-8"))["data"]


def moved():
    """Overrides that say where the data files are now."""
    data = data_section()
    return [f"data.{split}={data[split]}" for split in ("train", "dev") if isinstance(data[split], str)]


def trust():
    return {"trust_code": True, "code_dir": "."} if Path("own_code.py").exists() else {}


def scores(checkpoint):
    trained = trainkit.load(checkpoint, moved(), **trust())
    splits = [split for split in ("dev", "test") if split in data_section()]
    found = {split: trained.evaluate(split, by_class=True) for split in splits}
    if data_section()["type"] != "dataset":
        found["file"] = trained.evaluate(data=data_section()["train"])
    return found


def predictions(checkpoint, probabilities):
    trained = trainkit.load(checkpoint, moved(), **trust())
    rows = trained.predict_file(split="dev", probabilities=probabilities)
    return [{key: row[key] for key in _PREDICTED if key in row} for row in rows]


def resumed():
    """Trains the run to its end. Each step has a row, so the rows show which samples came in which order."""
    result = trainkit.train("run", moved(), resume=True, **trust())
    rows = [json.loads(line) for line in Path("run/metrics.jsonl").read_text().splitlines()]
    summary = json.loads(Path("run/summary.json").read_text())
    return {
        "result": result,
        "rows": [{key: value for key, value in row.items() if key != "elapsed"} for row in rows],
        "summary": {key: summary[key] for key in ("status", "monitor", "fingerprints")},
        "last": trainkit.load("run/last.pt", moved(), **trust()).evaluate("dev"),
    }
