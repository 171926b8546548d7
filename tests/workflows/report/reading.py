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
        self.charts = {title: (data := json.loads(chart))["traces"] or data["curves"] for title, chart in charts}

    def table(self, name):
        """The rows below the heading, of all tables of this class."""
        tables = re.findall(rf'<table class="{name}\b.*?</table>', self.html, re.DOTALL)
        rows = [row for table in tables for row in table.split("<tr>")[2:]]
        return [list(map(text_of, re.findall(r"<t[dh].*?>(.*?)</t[dh]>", row, re.DOTALL))) for row in rows]

    def standings(self):
        """For each section, each group's rank, whether it is marked, its runs' names and its first score."""
        return [
            [
                (
                    next(map(int, re.findall(r'class="rank"[^>]*>(\d+)', group)), None),
                    group.startswith(' class="winner"'),
                    list(map(text_of, re.findall(r"<a href[^>]*>(.*?)</a>", group))),
                    "".join(re.findall(r'class="n ranks"[^>]*>([^<]*)', group)),
                )
                for group in re.findall("<tbody(.*?)</tbody>", section, re.DOTALL)
            ]
            for section in self.html.split("<section ")[1:]
        ]

    def star(self, title):
        [best] = [curve["best"] for curve in self.charts[title] if curve["best"]]
        return best["places"]["step"][0], best["value"]


def text_of(markup):
    return html.unescape(" ".join(re.sub("<.*?>", " ", markup, flags=re.DOTALL).split()))


def train_task(task, *overrides, out="run"):
    """Hardly trained, so that it makes mistakes."""
    sample = importlib.import_module(f"tests.samples.{task}")
    Path("data").mkdir()
    data = sample.write(Path("data").absolute())
    Path("run.yaml").write_text(yaml.safe_dump({"data": data, "model": sample.MODELS[0], "trainer": {"out": out}}))
    trainkit.train("run.yaml", ["trainer.epochs=2", "optimizer.lr=1e-9", *overrides])
