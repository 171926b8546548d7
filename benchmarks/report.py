"""How long a report of 100 runs of 100,000 steps takes to write, and to open in Chromium.

    python benchmarks/report.py [ROUNDS]

The runs are made up: each has a row every 50 steps, as by default, 100 validations and no checkpoint. The page is open
when the table of runs is there and every chart of curves is drawn, with all 100 runs in it.
"""

import json
import math
import random
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import yaml

from trainkit.workflows.report import write_report

NUM_RUNS, NUM_STEPS = 100, 100_000
ALL_DRAWN = "[...document.querySelectorAll('.curves .chart')].every(chart => chart.querySelector('.js-line'))"


def make_run(folder: Path, lr: float, num_steps: int, seed: int = 0) -> None:
    """An epoch has 1,000 steps, and a step takes 10 ms."""
    noise, rows = random.Random(f"{lr} {seed}"), []
    for step in range(50, num_steps + 1, 50):
        loss = 0.2 + 2 / math.sqrt(1 + lr * step)
        row = {"step": step, "epoch": math.ceil(step / 1000), "elapsed": step / 100, "lr": lr * (1 - step / num_steps)}
        row["train/loss"] = loss * noise.gauss(1, 0.05)
        if step % 1000 == 0:
            row |= {"dev/loss": loss + 0.1, "dev/accuracy": 1 - loss / 2.5 + noise.gauss(0, 0.004)}
        rows.append(row)
    best = max(rows, key=lambda row: row.get("dev/accuracy", -1))
    summary = {
        "status": "finished",
        "steps": num_steps,
        "elapsed": num_steps / 100,
        "monitor": {"key": "accuracy", "mode": "max"},
        "best": {"step": best["step"], "metrics": {name: best[f"dev/{name}"] for name in ("loss", "accuracy")}},
        "fingerprints": {"train": "one", "dev": "two"},
        "versions": {"trainkit": "made up"},
    }
    folder.mkdir(parents=True)
    (folder / "metrics.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    (folder / "summary.json").write_text(json.dumps(summary))
    (folder / "config.yaml").write_text(yaml.safe_dump({"seed": seed, "data": {}, "optimizer": {"lr": lr}}))


def time_to_open(browser: Any, page: Path) -> tuple[float, float]:
    """Seconds on the clock, and CPU seconds of all the browser's processes."""
    tab, session = browser.new_page(viewport={"width": 1280, "height": 900}), browser.new_browser_cdp_session()

    def now() -> tuple[float, float]:
        return time.perf_counter(), sum(
            it["cpuTime"] for it in session.send("SystemInfo.getProcessInfo")["processInfo"]
        )

    tab.set_default_timeout(300_000)
    start = now()
    tab.goto(page.as_uri())
    tab.evaluate("document.querySelector('.curves').scrollIntoView()")
    tab.wait_for_function(ALL_DRAWN, polling=50)
    end = now()
    if tab.locator(".curves .chart").first.locator(".js-line").count() < NUM_RUNS:
        raise RuntimeError("the first chart lacks some runs")
    tab.close()
    return end[0] - start[0], end[1] - start[1]


if __name__ == "__main__":
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        runs, page = Path(name, "runs"), Path(name, "report.html")
        for number in range(NUM_RUNS):
            make_run(runs / str(number), 1e-4 * 1.05**number, NUM_STEPS)
        begun = time.process_time()
        write_report([runs], page)
        print(f"written in {time.process_time() - begun:.1f} CPU seconds; {page.stat().st_size / 1e6:.1f} MB")
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        rounds = [time_to_open(chromium, page) for _ in range(int(sys.argv[1]) if sys.argv[1:] else 3)]
        for unit, times in zip(("seconds", "CPU seconds"), zip(*rounds, strict=True), strict=True):
            print(f"opened in {statistics.median(times):.2f} {unit} ({min(times):.2f} to {max(times):.2f})")
