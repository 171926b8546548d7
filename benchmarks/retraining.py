"""Trains on five of TREC's six classes, goes on with all six, and compares that with a run from scratch.

TRAINKIT_DATA=... python benchmarks/retraining.py [SEED]...
"""

import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import trainkit

CONFIG = Path(__file__).parent.parent / "configs" / "trec.yaml"
LATER = "LOC"


def train(out, *overrides):
    trainkit.train(CONFIG, [f"trainer.out={out}", "trainer.threads=1", "~data.test", *overrides])
    rows = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
    return {row["step"]: row["dev/accuracy"] for row in rows if "dev/accuracy" in row}


def accuracy(rows):
    return sum(row["prediction"] == row["label"] for row in rows) / len(rows)


def summary(curve, goals):
    """With the first step that reaches each goal, or None."""
    scores = {"first": curve[min(curve)], "best": max(curve.values()), "last": curve[max(curve)]}
    reached = {
        f"step at the {name} score from scratch": next((step for step, score in curve.items() if score >= goal), None)
        for name, goal in goals.items()
    }
    return {name: round(score, 4) for name, score in scores.items()} | reached


def compare(folder, seed):
    five, start, seeded = folder / "five", folder / "start", f"seed={seed}"
    train(five, seeded, f"data.skip_labels=[{LATER}]")
    train(start, seeded, f"trainer.init_from={five}", "trainer.max_steps=1", "optimizer.lr=0")
    old_dev = list(trainkit.load(five).predict_file(split="dev"))
    as_begun = trainkit.load(start).predict([{"text": row["text"], "label": row["label"]} for row in old_dev])

    # The run from scratch gets the same rows for training and for dev as the run that goes on.
    for split in ("train", "dev"):
        rows = trainkit.load(start).predict_file(split=split)
        lines = [json.dumps({"text": row["text"], "label": row["label"]}) + "\n" for row in rows]
        (folder / f"{split}.jsonl").write_text("".join(lines))
    scratch = train(folder / "scratch", seeded, *(f"data.{split}={folder / split}.jsonl" for split in ("train", "dev")))
    curves = {"from scratch": scratch, "going on": train(folder / "six", seeded, f"trainer.init_from={five}")}
    goals = {"last": scratch[max(scratch)], "best": max(scratch.values())}
    return {
        "seed": seed,
        "old classes": {"before": round(accuracy(old_dev), 4), "at the start": round(accuracy(as_begun), 4)},
        "steps": max(scratch),
    } | {name: summary(curve, goals) for name, curve in curves.items()}


if __name__ == "__main__":
    for seed in sys.argv[1:] or "123":
        with TemporaryDirectory() as temporary, redirect_stdout(StringIO()), redirect_stderr(StringIO()):
            result = compare(Path(temporary), int(seed))
        print(json.dumps(result), flush=True)
