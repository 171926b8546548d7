"""How long commands take to answer, each in a new process."""

import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.speed.ours import CONFIGS
from benchmarks.speed.race import Settings
from benchmarks.speed.tables import Target, ratios, show, spread

_FLOOR = f"""
import runpy, torch
runpy.run_path({str(CONFIGS / "examples" / "digits.py")!r})["Digits"]()
torch.optim.AdamW(torch.nn.Linear(64, 10).parameters())
print("ready")
"""
_DEMO = ["-m", "trainkit", "train", str(CONFIGS / "digits.yaml"), "trainer.print_every_step=1"]


def _cpu_time_of_children() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _seconds_until(answer: str, arguments: list[str], settings: Settings) -> float:
    """Up to the first line that matches, so that no command pays for shutting torch down."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "broken.yaml").write_text("data: {type: tabular\ntrainer: [\n")
        environment = os.environ | {"PYTHONUNBUFFERED": "1"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        start, used, lines = time.perf_counter(), _cpu_time_of_children(), []
        with subprocess.Popen([sys.executable, *arguments], cwd=folder, env=environment, **pipes) as process:
            for line in process.stdout:
                if re.search(answer, line):
                    seconds = time.perf_counter() - start
                    process.kill()
                    process.wait()
                    return _cpu_time_of_children() - used if settings.cpu_time else seconds
                lines.append(line)
    raise RuntimeError(f"python {' '.join(arguments)} never printed {answer!r}:\n{''.join(lines)}")


def run(settings: Settings) -> list[Target]:
    commands = {
        "`import torch`": ("ready", ["-c", "import torch; print('ready')"]),
        "`trainkit --help`": ("predict", ["-m", "trainkit", "--help"]),
        "a YAML syntax error": (r"broken\.yaml:\d", ["-m", "trainkit", "train", "broken.yaml"]),
        "importing torch, building an optimizer, reading the digits": ("ready", ["-c", _FLOOR]),
        "the demo, up to its first step": (r"step +1\b", [*_DEMO, f"trainer.device={settings.device}"]),
    }
    rounds = [[_seconds_until(*command, settings) for command in commands.values()] for _ in range(settings.rounds + 1)]
    importing, helping, refusing, floor, demo = times = list(zip(*rounds[1:], strict=True))
    show(f"Starting; {settings.rounds} rounds", ("", "seconds"), zip(commands, map(spread, times), strict=True))
    beyond = [ours - least for ours, least in zip(demo, floor, strict=True)]
    return [
        Target("`--help`: × importing torch", ratios(helping, importing), "at most", 0.25),
        Target("a YAML syntax error: × importing torch", ratios(refusing, importing), "at most", 0.25),
        Target("the demo's first step: seconds beyond torch and the data", beyond, "at most", 1),
    ]
