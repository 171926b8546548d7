"""The names of a run folder's files. No torch is imported, so that runs can be listed quickly."""

import re
from pathlib import Path

CONFIG, METRICS, LOG, SUMMARY = "config.yaml", "metrics.jsonl", "train.log", "summary.json"
LAST, PREVIOUS, DAMAGED, AVERAGED = "last.pt", "last.previous.pt", "last.damaged.pt", "ema.pt"
TENSORBOARD, KEPT, LOCK, REPLACED = "tensorboard", "checkpoints", ".lock", ".replaced"
TRACKED = "trackers.json"
SWEEP_RECORD = "sweep.json"
FRAMES, SHARDS = "frames", "shards"
EVENTS = f"{TENSORBOARD}/events.out.tfevents.*.trainkit"

FILES = (SUMMARY, CONFIG, METRICS, LOG, TRACKED, LAST, PREVIOUS, DAMAGED, AVERAGED)
_SHARD_FILES = f"{SHARDS}/[0-9]*-{'[0-9a-f]' * 8}/*"
PATTERNS = (EVENTS, _SHARD_FILES, f"{KEPT}/{_SHARD_FILES}", f"{KEPT}/last-*.pt", f"{KEPT}/best-*.pt")


def check_best_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.+ -]{0,100}\.pth?", name) or name.lower() in FILES:
        raise ValueError(f"{name!r} must be a file name such as model.pt, with no folder, and not {LAST}")
    return name


def numbered_runs(parent: Path) -> list[Path]:
    runs = [path for path in parent.glob("*") if re.fullmatch("[0-9]+", path.name)]
    return sorted(runs, key=lambda path: int(path.name))
