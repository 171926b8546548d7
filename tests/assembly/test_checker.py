from pathlib import Path

import pytest
import yaml

from tests.support import TOY

TEXT = """\
data:
  type: text_classification
  train: train.csv
model: {type: text_cnn, dropout: 0.5}
optimizer: {type: adam, lr: 1e-3}
trainer:
  epochs: 1
"""


def saved(section):
    return yaml.safe_load(Path("run/config.yaml").read_text())[section]


@pytest.fixture
def write():
    Path("train.csv").write_text("text,label\n" + "good film,yes\nbad film,no\n" * 10)
    return lambda text: Path("run.yaml").write_text(text) and "run.yaml"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("lr:", "lrr:", ["run.yaml:5 optimizer.lrr: unknown option; did you mean lr?"]),
        ("text_cnn", "text_cn", ["run.yaml:4 model.type", "did you mean text_cnn?"]),
        ("trainer:", "traner:", ["run.yaml:6 traner", "did you mean trainer?"]),
        ("trainer:\n  epochs", "epochs", ["did you mean trainer.epochs?"]),
        ("1e-3", "true", ["run.yaml:5 optimizer.lr: expected a number"]),
        ("1e-3", "-1", ["run.yaml:5 optimizer", "learning rate"]),
        ("epochs: 1", "epochs: many", ["run.yaml:7 trainer.epochs: expected a whole number"]),
        ("epochs: 1", "epochs: 1\n  epochs: 2", ["lines 7 and 8"]),
        ("  epochs", "\tepochs", ["run.yaml:7", "tab"]),
        ("epochs: 1", "monitor: acuracy", ["run.yaml:7 trainer.monitor", "loss, accuracy, macro_f1"]),
        ("epochs: 1", "validate: true", ["run.yaml:7 trainer.validate", "data.dev"]),
        ("epochs: 1", "validate_every: 100", ["trainer.validate_every", "200 steps"]),
        ("epochs: 1", "device: cuda:99", ["no device cuda:99"]),
        ("train.csv", "trian.csv", ["run.yaml:3 data.train: there is no file", "did you mean train.csv?"]),
        ("train.csv", "train.csv\n  label: stars", ["stars", "train.csv"]),
        ("train.csv", "train.csv\n  batch_size: 0", ["run.yaml:4 data.batch_size: must be greater than 0"]),
        ("  train: train.csv\n", "", ["data.train: missing"]),
        ("trainer:", "extensions: [early_stopping]\ntrainer:", ["extensions.0", "needs data.dev"]),
        ("1e-3", "1e-3, params: nothing", ["optimizer.params", "matches no parameter"]),
        ("1e-3", "1e-3, groups: [{params: '*', rl: 1}]", ["optimizer.groups.0.rl"]),
    ],
)
def test_a_mistake_is_named_before_the_first_step(cli, write, old, new, words):
    cli("train", write(TEXT.replace(old, new))).assert_refused(*words)
    assert not Path("runs").exists()


def test_all_problems_come_in_one_go_and_before_any_data_is_read(cli, write):
    Path("train.csv").write_bytes(b"\xff not a table")
    result = cli("train", write(TEXT.replace("dropout", "dropuot").replace("lr:", "lrr:")), "trainer.epochs=0")
    wheres = [line.split(": ")[0] for line in result.err.removeprefix("error: ").splitlines()]
    assert wheres == [
        "run.yaml:4 model.dropuot",
        "run.yaml:5 optimizer.lrr",
        "argument trainer.epochs=0",
    ]


def test_only_data_is_required_and_an_option_changes_the_default_component(cli, write):
    name = write("data: {type: text_classification, train: train.csv}")
    assert cli("train", name, "optimizer.lr=0.5", "metrics+=auroc", "~scheduler", "trainer.out=run").status == 0
    assert saved("optimizer")["lr"] == 0.5 and saved("scheduler") is None
    assert [metric["type"] for metric in saved("metrics")] == ["accuracy", "macro_f1", "auroc"]
    assert saved("trainer")["epochs"] is None


@pytest.mark.parametrize(
    "arguments",
    [
        ["sgd.yaml", "optimizer.type=adam", "optimizer.eps=0.1"],
        ["sgd.yaml", "optimizer.eps=0.1", "optimizer=adam"],
        ["adam.yaml"],
    ],
)
def test_switching_a_type_drops_and_lists_what_it_lacks(cli, config, arguments):
    config("sgd.yaml", optimizer={"type": "sgd", "lr": 0.05, "momentum": 0.9})
    Path("adam.yaml").write_text("base: sgd.yaml\noptimizer: {eps: 0.1, type: adam}")
    assert "dropped momentum" in cli("train", *arguments).err
    assert (saved("optimizer")["type"], saved("optimizer")["lr"], saved("optimizer")["eps"]) == ("adam", 0.05, 0.1)


def test_a_misspelt_option_beside_the_new_type_is_still_an_error(cli, config):
    cli("train", config(), "optimizer=sgd", "optimizer.momentun=0.9").assert_refused("did you mean momentum?")


def test_values_reach_a_constructor_as_its_annotations_ask(cli, config):
    Path("sub").mkdir()
    Path("sub/table.csv").touch()
    Path("sub/my.py").write_text(
        "from pathlib import Path\nfrom torch import nn, Tensor\n"
        "def net(a: str, b: str, c: Path, d, e: tuple[int, int], f: Tensor, g: type, h: nn.Module,\n"
        "        num_classes, i=(1,)):\n"
        "    print(repr((a, b, c, d, e, f, g.__name__, h, num_classes, i)))\n"
        "    return nn.Linear(4, 3)\n"
    )
    config("base.yaml", model=...)
    options = "a: no, b: 1.10, c: x, d: table.csv, e: [1, 2], f: [1], g: 'torch.nn:GELU', h: 'torch.nn:Tanh'"
    Path("sub/run.yaml").write_text(f"base: ../base.yaml\nmodel: {{type: ./my.py:net, {options}}}")
    sub = Path("sub").absolute()
    expected = f"('no', '1.10', {sub / 'x'!r}, '{sub}/table.csv', (1, 2), tensor([1.]), 'GELU', Tanh(), 3, (1,))"
    assert expected in cli("train", "sub/run.yaml").out
    assert expected in cli("train", "run/config.yaml").out


def test_several_optimizers_share_the_parameters(cli, config):
    optimizers = [
        {"type": "sgd", "name": "head", "params": "last", "lr": 0.1, "scheduler": {"type": "step", "every": "1 epoch"}},
        {"type": "adamw", "lr": 0.01, "groups": [{"params": "*.bias", "lr": 0.02}]},
    ]
    assert cli("train", config(optimizer=optimizers)).status == 0
    last = yaml.safe_load(Path("run/metrics.jsonl").read_text().splitlines()[-1])
    assert [last["lr/head"], last["lr/1.0"], last["lr/1.1"]] == pytest.approx([0.001, 0.01, 0.02])
    cli("train", "run.yaml", "optimizer.1.params=*", "--overwrite").assert_refused("last.weight has two owners")
    assert "no optimizer owns 2 trainable" in cli("train", "run.yaml", "optimizer.1.params=first", "--overwrite").err


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        ({"loss": ...}, ["loss: missing"]),
        ({"model": ...}, ["model: missing"]),
        ({"model": f"{TOY}:Nett"}, ["did you mean Net?"]),
        ({"model": "./gone.py:Net"}, ["there is no file"]),
        ({"model": "gone.module:Net"}, ["there is no module gone.module"]),
        ({"model": f"{TOY}:Blobs"}, ["not a torch.nn.Module"]),
        ({"data": {"type": f"{TOY}:Blobs"}}, ["is no task", "type: dataset"]),
        ({"loss": "mse"}, ["(8, 3)", "(8,)"]),
        ({"loss": {"type": "cross_entropy", "output": "logits"}}, ["the output has no 'logits'"]),
        ({"metrics": ["accuracy", "accuracy"]}, ["two are called accuracy"]),
        (
            {"extensions": [{"type": "schedule", "attribute": "model.temprature", "start": 1, "end": 2}]},
            ["temperature?"],
        ),
    ],
)
def test_mistakes_about_user_code_are_named_and_leave_no_run(cli, config, sections, words):
    cli("train", config(**sections)).assert_refused(*words)
    assert not Path("run").exists()
