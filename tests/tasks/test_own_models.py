"""Whatever form a user's model gives its scores, metrics, `eval --by-class`, `predict` and the report agree."""

import json
from collections import Counter
from pathlib import Path

import pytest
import yaml

from tests.samples import tabular

MODEL = """
from torch import nn

class Net(nn.Module):
    def __init__(self, num_numbers, form):
        super().__init__()
        self.form, self.linear = form, nn.Linear(num_numbers, 2 if form in ("dict", "tuple") else 1)

    def forward(self, numbers, categories):
        scores = self.linear(numbers.nan_to_num())
        forms = {"dict": {"logits": scores}, "tuple": (numbers, scores), "logit": scores, "flat": scores[:, 0]}
        return forms.get(self.form, scores.sigmoid())
"""
LOSSES = {
    "dict": "cross_entropy",
    "tuple": {"type": "cross_entropy", "output": 1},
    "logit": "bce_with_logits",
    "flat": "bce_with_logits",
    "probability": "bce",
}


@pytest.mark.parametrize("form", LOSSES)
def test_all_commands_read_the_output_alike(cli, form):
    Path("my.py").write_text(MODEL)
    metric = {"type": "accuracy", "output": 1} if form == "tuple" else "accuracy"
    config = {"data": tabular.write(Path()), "model": {"type": "./my.py:Net", "form": form}, "loss": LOSSES[form]}
    config |= {"metrics": [metric], "optimizer": {"type": "sgd", "lr": 2}, "trainer": {"epochs": 10, "out": "run"}}
    Path("run.yaml").write_text(yaml.safe_dump(config))
    lines = Path("dev.csv").read_text().splitlines()
    Path("dev.csv").write_text("\n".join([*lines, "155,red,plum,4"]))  # as heavy as an apple
    assert cli("train", "run.yaml").status == 0

    scores = cli("eval", "run", "--by-class", "--json", "--trust-code").json
    assert scores["metrics"]["accuracy"] == pytest.approx(20 / 21)
    assert scores["confusions"] == [{"true": "plum", "predicted": "apple", "count": 1}]
    printed = cli("predict", "run", "--split", "dev", "--probabilities", "--trust-code").out
    rows = [json.loads(line) for line in printed.splitlines()]
    assert Counter(row["prediction"] for row in rows) == {"apple": 11, "plum": 10}
    assert all(row["probabilities"][row["prediction"]] > 0.5 for row in rows)
    assert cli("report", "run", "--trust-code").status == 0
    assert "line 22" in Path("report.html").read_text()
