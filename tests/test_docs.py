"""The examples in the docs run, and print what the docs show. Pages about one command are run beside its tests."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import torch
import yaml
from torch.utils.data import DataLoader

import trainkit
from tests.fixtures.toy import Blobs, Net
from tests.pretrained import tiny
from tests.samples import chat, image_classification, language_modeling, sequence_labeling
from tests.support import ROOT, rows

REVIEWS = "text,label\n" + "a good film,5\na bad film,1\n" * 20


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def commands(block):
    return [shlex.split(line, comments=True)[1:] for line in block.splitlines()]


def run_all(cli, lines):
    """Everything that the commands print."""
    printed = ""
    for line in lines:
        result = cli(*line)
        assert result.status == 0, (line, result.err)
        printed += result.err + result.out
    return printed


def assert_shown(shown, printed):
    """Line by line, but for the numbers, and for which epoch was a best one."""

    def forms(text):
        return {" ".join(re.sub(r"\d[\d.,]*(e-\d+)?|\(best\)", "", line).split()) for line in text.splitlines()}

    assert forms(shown) - forms(printed) <= {"...", ""}, printed


def write_reviews():
    texts = [f"the film number {n} was really very {word}" for n in range(30) for word in ("good,5", "bad,1")]
    Path("reviews.csv").write_text("\n".join(["review,stars", *texts]))
    Path("new.csv").write_text("review\na good one")


def test_the_demo(cli):
    Path("configs").symlink_to(ROOT / "configs")
    recipe = re.findall(r"^\t\$\(BIN\)/(trainkit .*)", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert_shown(blocks("README.md", "text")[0], run_all(cli, commands("\n".join(recipe))))


def test_the_tutorial(cli):
    exec(blocks("docs/tutorial.md", "python")[0], {})
    printed = run_all(cli, commands("".join(blocks("docs/tutorial.md", "sh"))))
    assert_shown("".join(blocks("docs/tutorial.md", "text")), printed + Path("scored.csv").read_text())


@pytest.mark.parametrize("page", ["docs/from-a-script.md", "README.md"])
def test_the_way_from_a_script_to_a_config(cli, page):
    Path("my.py").write_text(blocks("docs/from-a-script.md", "python")[0])
    Path("run.yaml").write_text(blocks(page, "yaml")[0])
    assert [cli(*command).status for command in commands(blocks("docs/from-a-script.md", "sh")[0])] == [0, 0, 0]
    assert rows("runs/run/1")[-1]["dev/accuracy"] > 0.8


def test_the_script_that_the_config_replaces():
    names = {"__name__": "my", "DataLoader": DataLoader}
    exec("".join(blocks("docs/from-a-script.md", "python")), names)
    points, targets = next(iter(DataLoader(names["Points"]("dev"), 500)))
    assert (names["model"](points).argmax(1) == targets).float().mean() > 0.8


def test_the_readmes_commands(cli):
    write_reviews()
    init, *others = commands(blocks("README.md", "sh")[2])
    run_all(cli, [init])
    Path("reviews.yaml").write_text(re.sub(r"epochs: \d+", "epochs: 2", Path("reviews.yaml").read_text()))
    run_all(cli, others)
    assert Path("scored.csv").read_text().startswith("review,prediction\na good one,")


def test_the_config_page(cli, config):
    whole, optimizers = blocks("docs/config.md", "yaml")
    for name, text in {"common.yaml": "", "plugins.py": "", "train.tsv": REVIEWS.replace(",", "\t")}.items():
        Path(name).write_text(text)
    Path("whole.yaml").write_text(whole)
    assert cli("train", "whole.yaml").status == 0
    table = (ROOT / "docs/config.md").read_text().partition("## Overrides")[2].partition("\n## ")[0]
    overrides = shlex.split(" ".join(re.findall(r"^\| `(.*?)` \|", table, re.MULTILINE)))
    assert len(overrides) == 4 and cli("train", "whole.yaml", *overrides, "trainer.max_steps=1").status == 0
    Path("two.yaml").write_text(f"base: {config(model='mlp')}\n{optimizers}")
    assert cli("train", "two.yaml").status == 0


@pytest.mark.parametrize("page", [ROOT / "docs/data.md", *sorted(ROOT.glob("docs/tasks/*.md"))], ids=lambda it: it.stem)
def test_a_tasks_configs(cli, page):
    write_reviews()
    for module, name in {image_classification: "photos", language_modeling: "book.txt"}.items():
        shutil.move(module.write(Path())["train"], name)
    sequence_labeling.write(Path())
    Path("pairs.tsv").write_text("premise\thypothesis\tlabel\n" + "a dog\tno dog\tno\na dog\ta dog\tyes\n" * 10)
    for task, name in {"chat": "dialogs.jsonl", "preference": "pairs.jsonl"}.items():
        shutil.move(chat.write(Path(), task)["train"], name)
    Path("words.tsv").write_text("word\tsounds\n" + "".join(f"{'a' * n}\t{'EY ' * n}\n" for n in range(1, 21)))
    Path("articles.csv").write_text("article,summary\n" + "".join(f"news {n},{n}\n" for n in range(20)))
    Path("houses.csv").write_text("id,area,price\n" + "".join(f"{n},{40 + n},{n * 1.5}\n" for n in range(40)))
    assert blocks(page, "yaml")
    for block in blocks(page, "yaml"):
        Path("run.yaml").write_text(block)
        kinds = [kind for name, kind in {"SmolLM2": "chat", "t5-small": "t5"}.items() if name in block]
        small = [f"model.name={tiny.write(kind)['name']}" for kind in kinds]
        assert cli("train", "run.yaml", *small, "trainer.max_steps=1", "--json").json["steps"] == 1


def test_the_resuming_page(cli):
    write_reviews()
    data = "{type: text_classification, train: reviews.csv, text: review, label: stars}"
    Path("run.yaml").write_text(f"data: {data}\ntrainer: {{epochs: 1}}")
    run_all(cli, commands(blocks("docs/resuming.md", "sh")[0]))
    assert rows("runs/fork") == rows("runs/run/1") and rows("runs/fork")[-1]["epoch"] == 20


def test_the_diagnose_page(cli, config):
    config(model="mlp")
    run_all(cli, commands(blocks("docs/diagnose.md", "sh")[0]))
    assert yaml.safe_load(Path("advised.yaml").read_text())["base"]
    Path("my.py").write_text(blocks("docs/from-a-script.md", "python")[0])
    Path("run.yaml").write_text(blocks("docs/from-a-script.md", "yaml")[0])
    exec(blocks("docs/diagnose.md", "python")[0], names := {"trainkit": trainkit})
    assert len(names["result"]["layers"]) == 2


def test_the_extending_pages_config(cli):
    Path("my.py").write_text(blocks("docs/from-a-script.md", "python")[0])
    Path("run.yaml").write_text(blocks("docs/extending.md", "yaml")[0])
    assert cli("train", "run.yaml", "model=mlp", "loss=cross_entropy", "--json").json["best"]


def test_the_python_snippets():
    Path("train.csv").write_text(REVIEWS)
    Path("run.yaml").write_text("data: {type: text_classification, train: train.csv, test: 0.2}")
    model = Net()
    names = {"trainkit": trainkit, "model": model, "optimizer": torch.optim.Adam(model.parameters())}
    names |= {"train_set": Blobs(), "dev_set": Blobs(seed=1), "loss": "cross_entropy", "loader": DataLoader(Blobs(), 8)}
    for block in [*blocks("README.md", "python"), *blocks("docs/python.md", "python")]:
        exec(block, names)
    assert names["trainer"].step == 5 and names["scores"]["samples"] == 40


def test_the_techniques_page(cli):
    Path("configs").symlink_to(ROOT / "configs")
    run_all(cli, [[*line, "trainer.max_steps=1"] for line in commands(blocks("docs/techniques.md", "sh")[0])])
    Path("run.yaml").write_text("base: configs/examples/staged.yaml\n" + blocks("docs/techniques.md", "yaml")[0])
    assert "unfroze" in run_all(cli, [["train", "run.yaml", "trainer.epochs=2"]])
    exec(blocks("docs/techniques.md", "python")[0], names := {"nn": torch.nn})
    model, data = names["Recurrent"](), [(torch.ones(3, 8), torch.ones(3, 8))] * 4
    options = {"loss": "mse", "batch_size": 2, "shuffle": False}
    assert trainkit.Trainer(model, torch.optim.SGD(model.parameters()), data, **options).run()["steps"] == 2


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


def test_a_data_loader_with_a_batch_sampler():
    exec(blocks("docs/batches.md", "python")[0], names := {})
    assert (names["trainer"].step, names["trainer"].total_number_of_samples_seen) == (6, 128)
