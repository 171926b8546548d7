"""The examples in the docs run, and their links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader

import trainkit
from tests.fixtures.toy import Blobs, Net
from tests.support import ROOT, rows

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
REVIEWS = "text,label\n" + "a good film,5\na bad film,1\n" * 20


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def commands(block):
    return [shlex.split(line, comments=True)[1:] for line in block.splitlines()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


@pytest.mark.parametrize("page", ["docs/from-a-script.md", "README.md"])
def test_the_way_from_a_script_to_a_config(cli, page):
    Path("my.py").write_text(blocks("docs/from-a-script.md", "python")[0])
    Path("run.yaml").write_text(blocks(page, "yaml")[0])
    assert [cli(*command).status for command in commands(blocks("docs/from-a-script.md", "sh")[0])] == [0, 0, 0]
    assert rows("runs/run/1")[-1]["dev/accuracy"] > 0.8


def test_the_readmes_commands(cli):
    texts = [f"the film number {n} was really very {word}" for n in range(30) for word in ("good,5", "bad,1")]
    Path("reviews.csv").write_text("\n".join(["review,stars", *texts]))
    Path("new.csv").write_text("review\na good one")
    assert [cli(*command).status for command in commands(blocks("README.md", "sh")[1])] == [0] * 7
    assert Path("scored.csv").read_text().startswith("review,prediction\na good one,")


def test_the_config_page(cli, config):
    whole, optimizers = blocks("docs/config.md", "yaml")
    for name, text in {"common.yaml": "", "plugins.py": "", "train.tsv": REVIEWS.replace(",", "\t")}.items():
        Path(name).write_text(text)
    Path("whole.yaml").write_text(whole)
    assert cli("train", "whole.yaml").status == 0
    Path("two.yaml").write_text(f"base: {config(model='mlp')}\n{optimizers}")
    assert cli("train", "two.yaml").status == 0


def test_the_python_snippets():
    Path("train.csv").write_text(REVIEWS)
    Path("run.yaml").write_text("data: {type: text_classification, train: train.csv, test: 0.2}")
    model = Net()
    names = {"trainkit": trainkit, "model": model, "optimizer": torch.optim.Adam(model.parameters())}
    names |= {"train_set": Blobs(), "dev_set": Blobs(seed=1), "loss": "cross_entropy", "loader": DataLoader(Blobs(), 8)}
    for block in [*blocks("README.md", "python"), *blocks("docs/python.md", "python")]:
        exec(block, names)
    assert names["trainer"].step == 5 and names["scores"]["samples"] == 40


def test_the_extending_pages_code():
    names = {"trainkit": trainkit, "nn": torch.nn}
    for block in blocks("docs/extending.md", "python"):
        exec(block, names)
    model = torch.nn.ModuleDict({"critic": torch.nn.Linear(1, 1), "generator": torch.nn.Linear(1, 1)})
    names["critic_loss"] = lambda model, inputs: model.critic(inputs).square()
    names["generator_loss"] = lambda model, size: model.generator(torch.ones(size, 1)).square()
    optimizers = {name: torch.optim.SGD(module.parameters()) for name, module in model.items()}
    options = {"updater": names["alternate"], "batch_size": 2, "device": "cpu"}
    trainer = trainkit.Trainer(model, optimizers, torch.ones(10, 1), **options)
    trainer.run()
    assert {"train/critic", "train/generator"} <= trainer.observation.keys()
    evaluator = trainkit.Evaluator(torch.nn.Identity(), metrics=names["WithinOne"]())
    assert evaluator.run([(0.0, 0.5), (0.0, 2.0)])["metrics"]["within_one"] == 0.5
