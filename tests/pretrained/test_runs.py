"""Fine-tuning keeps the promises of any other run. `tests/tasks/test_contract.py` holds each task to its contract."""

import json
import shlex
import shutil
import signal
from pathlib import Path

import pytest
import torch
import transformers
import yaml
from safetensors.torch import load_file

import trainkit
from tests.forks import Python
from tests.pretrained import tiny
from tests.support import ROOT, TOY, assert_same_run, weights
from tests.test_docs import blocks

RECIPES = {
    "trec": ("text_classification", "bert"),
    "sick": ("sentence_pair", "bert"),
    "sick_relatedness": ("sentence_pair", "bert"),
    "goemotions": ("text_classification", "bert"),
    "wnut17": ("sequence_labeling", "bert"),
    "fashion_mnist": ("image_classification", "resnet"),
    "e2e": ("text_to_text", "t5"),
    "shakespeare_lora": ("language_modeling", "gpt2"),
}


def changed(start, prefix="bert."):
    now = weights("run/last.pt")
    return {name for name, was in start.items() if not torch.equal(was, now[prefix + name])}


def test_the_model_brings_defaults_that_the_config_overrides(cli, experiment):
    config = experiment("text_classification")
    del config["data"]["batch_size"]
    Path("run.yaml").write_text(yaml.safe_dump(config | {"optimizer": {"weight_decay": 0}}))
    assert "no use for data.min_count" in cli("train", "run.yaml", "data.min_count=5").err
    saved = yaml.safe_load(Path("run/config.yaml").read_text())
    assert [saved["optimizer"][key] for key in ("type", "lr", "weight_decay")] == ["adamw", 2e-4, 0]
    assert saved["scheduler"]["warmup"] == "10%" and saved["trainer"]["clip_grad_norm"] == 1


def test_freeze_and_groups_go_by_the_names_of_transformers(experiment):
    experiment("text_classification")
    groups = "optimizer.groups=[{params: bert.encoder, lr: 0}]"
    trainkit.train("run.yaml", ["trainer.freeze=bert.embeddings", groups])
    assert changed(load_file("model/model.safetensors")) == {"pooler.dense.weight", "pooler.dense.bias"}


def test_an_old_head_is_dropped_even_if_it_fits(experiment):
    experiment("image_classification", "resnet")
    trainkit.train("run.yaml", ["optimizer.lr=0", "seed=1"])
    moved = changed(load_file("model/model.safetensors"), "")
    assert {name for name in moved if "normalization" not in name} == {"classifier.1.weight", "classifier.1.bias"}


@pytest.mark.parametrize(
    ("task", "lora", "adapted"),
    [
        ("text_classification", {"rank": 2, "targets": ["*.query", "*.value"]}, 2),
        ("sequence_labeling", True, 6),
        ("language_modeling", True, 4),
    ],
)
def test_lora_trains_adapters_and_the_head_and_merges(experiment, task, lora, adapted):
    experiment(task, lora=lora)
    trainkit.train("run.yaml", ["optimizer.lr=0.05"])
    loaded, start = trainkit.load("run"), load_file("model/model.safetensors")
    trainable = [name for name, parameter in loaded.model.named_parameters() if parameter.requires_grad]
    head = [] if task == "language_modeling" else ["classifier.weight", "classifier.bias"]
    assert [name for name in trainable if "lora_" not in name] == head and len(trainable) == 2 * adapted + len(head)
    now = {name.replace(".base_layer", "").removeprefix("bert."): one for name, one in weights("run/last.pt").items()}
    assert all(torch.equal(now[name], start[name]) for name in start if "pooler" not in name)

    merged, tokens = loaded.model.merged(), torch.tensor([[2, 9, 7, 3]])
    after = {name.removeprefix("bert."): one for name, one in merged.state_dict().items()}
    assert sum(not torch.equal(start[name], after[name]) for name in start.keys() & after.keys()) == adapted
    assert not any("lora" in name for name in after)
    torch.testing.assert_close(merged(tokens).logits, loaded.model.network(tokens).logits, atol=1e-4, rtol=1e-4)


def test_init_from_can_add_lora_and_never_loses_adapters(cli, experiment):
    experiment("text_classification")
    plain = cli("train", "run.yaml", "optimizer.lr=0.05", "--json").json["best"]["metrics"]
    adapting = ["train", "run.yaml", "model.lora=true", "trainer.init_from=run", "trainer.out=lora", "optimizer.lr=0"]
    assert cli(*adapting, "--json").json["best"]["metrics"] == pytest.approx(plain)
    for lora in ("false", "{rank: 2}"):
        back = cli("train", "run.yaml", f"model.lora={lora}", "trainer.init_from=lora", "trainer.out=back")
        back.assert_refused("trainer.init_from", "adapters", "--format hf")


def test_likely_slips_get_a_word(cli, experiment):
    experiment("text_classification", lora=True)
    frozen = cli("train", "run.yaml", "trainer.freeze=bert", "data.max_length=8")
    assert "leaves 2 tensors to train: classifier.weight" in frozen.err
    Path("long.txt").write_text(("a fine film " * 9 + "\n") * 2)
    assert cli("predict", "run", "long.txt").err.count("texts are cut to data.max_length, 8") == 1
    cli("train", "run.yaml", "model.lora={targets: query}", "--overwrite").assert_refused("did you mean '*.query'?")
    cli("train", "run.yaml", "model=distilbert/distilgpt2").assert_refused("{type: pretrained, name: distilbert/")


@pytest.mark.parametrize("task", tiny.FOR_TASK)
def test_check_finds_no_fault_in_the_model(cli, experiment, task):
    experiment(task)
    report = cli("check", "run.yaml", "optimizer.lr=0.02", "--json").json
    assert report["model"]["round_trip"] and report["model"]["independent"] and report["data"]["samples"]


def test_check_reads_prompts_and_responses(cli, experiment):
    Path("pairs.csv").write_text("prompt,response\n" + "".join(f"{'x' * n},y\n" for n in range(1, 21)))
    experiment("language_modeling", "chat", {"train": "pairs.csv", "context_length": 24})
    report = cli("check", "run.yaml", "optimizer.lr=0.03", "--json").json
    assert report["data"]["splits"]["train"]["truncated"] == 5 and report["model"]["round_trip"]


def test_a_killed_run_resumes_bit_for_bit_without_its_repository(cli, experiment, monkeypatch):
    experiment("text_classification", lora={"dropout": 0.1})
    options = ["trainer.max_steps=12", "trainer.checkpoint_every=3 steps", f"extensions+={TOY}:signal_at"]
    assert cli("train", "run.yaml", *options, "trainer.out=whole").status == 0
    with monkeypatch.context() as patch:
        patch.setenv("TOY_SIGNAL", "SIGKILL@8")
        assert Python("trainkit", "train", "run.yaml", *options).finish().status == -signal.SIGKILL
    shutil.rmtree("model")
    assert "resuming from step 6" in cli("train", "run.yaml", *options, "--resume").err
    assert_same_run("run", "whole")


@pytest.mark.parametrize("task", ["text_classification", "language_modeling", "image_classification"])
def test_the_files_for_transformers_load_there(experiment, task):
    experiment(task, "chat" if task == "language_modeling" else None)
    trainkit.train("run.yaml")
    loaded = trainkit.load("run")
    loaded.model.merged().save_pretrained("out")
    for name, text in loaded._task.encoder.files().items():
        Path("out", name).write_text(text)
    pipeline = transformers.pipeline(loaded.model.pipeline, "out")
    if task == "language_modeling":
        assert pipeline.tokenizer.chat_template == tiny.CHAT
        assert pipeline.model.generation_config.max_new_tokens == 8
    else:
        key, value = ("text", "a fine film") if task == "text_classification" else ("image", "data/dev/down/0.png")
        (row,), best = loaded.predict([{key: value}], probabilities=True), pipeline(value)[0]
        assert best == {"label": row["prediction"], "score": pytest.approx(max(row["probabilities"].values()))}


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_takes_a_few_steps_on_generated_data(cli, experiment, name):
    assert {path.stem for path in ROOT.glob("configs/pretrained/*.yaml")} == RECIPES.keys()
    data = experiment(*RECIPES[name])["data"]
    pairs = {"text": "sentence1", "text_pair": "sentence2", "label": "gold_label", "label_type": "classes"}
    columns = pairs if "sick" in name else {"label": "label", "columns": None} if name == "goemotions" else {}
    overrides = [f"data={json.dumps(data | columns)}", "model.name=model", "trainer.max_steps=2"]
    assert cli("train", ROOT / f"configs/pretrained/{name}.yaml", *overrides, "--json").json["steps"] == 2


def test_the_pages_examples(cli):
    reviews, frozen, chat, lora = blocks("docs/pretrained.md", "yaml")
    Path("reviews.csv").write_text("text,label\n" + "a fine film,5\na poor film,1\n" * 10)
    Path("reviews.yaml").write_text(reviews)
    small = f"model.name={tiny.write('bert')['name']}"
    for number, change in enumerate([frozen, lora]):
        Path(f"{number}.yaml").write_text(f"base: reviews.yaml\n{change}")
        assert cli("train", f"{number}.yaml", small, "trainer.max_steps=2").status == 0
    Path("answers.yaml").write_text(chat)
    Path("answers.jsonl").write_text(blocks("docs/pretrained.md", "json")[0] * 10)
    Path("questions.txt").write_text("Why?\n")
    train, predict = (shlex.split(line)[1:] for line in blocks("docs/pretrained.md", "sh")[-1].splitlines())
    assert cli(*train, f"model.name={tiny.write('chat')['name']}").status == 0
    assert cli(*predict).json.keys() == {"prompt", "prediction"}
