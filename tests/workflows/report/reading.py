"""Reads a report from its HTML, as a browser without JavaScript would."""

import html
import importlib
import json
import re
from pathlib import Path

import yaml

import trainkit


class Page:
    def __init__(self, result):
        assert result.status == 0, result.err
        self.notes = result.err
        self.html = Path("report.html").read_text().partition("<script>")[0]  # without the library
        charts = re.findall(r"<figcaption>([^<]*) <small>[^\n]*\n[^\n]*\n *<script[^>]*>(.*)</script>", self.html)
        self.charts = {title: json.loads(chart)["traces"] for title, chart in charts}

    def table(self, name):
        """The rows below the heading."""
        table = re.search(rf'<table \w+="{name}\b.*?</table>', self.html, re.DOTALL)
        cells = (re.findall(r"<t[dh].*?>(.*?)</t[dh]>", row, re.DOTALL) for row in table[0].split("<tr>")[2:])
        return [
            [html.unescape(" ".join(re.sub("<.*?>", " ", cell, flags=re.S).split())) for cell in row] for row in cells
        ]

    def star(self, title):
        [trace] = [trace for trace in self.charts[title] if trace.get("marker", {}).get("symbol") == "star"]
        return trace["x"][0], trace["y"][0]


def train_task(task, *overrides, out="run"):
    """Hardly trained, so that it makes mistakes."""
    sample = importlib.import_module(f"tests.samples.{task}")
    Path("data").mkdir()
    data = sample.write(Path("data").absolute())
    Path("run.yaml").write_text(yaml.safe_dump({"data": data, "model": sample.MODELS[0], "trainer": {"out": out}}))
    trainkit.train("run.yaml", ["trainer.epochs=2", "optimizer.lr=1e-9", *overrides])
