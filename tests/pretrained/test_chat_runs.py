"""Runs of the tasks on dialogues: their arithmetic, their checkpoints and their exports."""

import json
import random
import shutil
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file

import trainkit
from tests.support import TOY, assert_same_run
from trainkit.inference.trained import parts_of_trained
from trainkit.models.pretrained.chat import ChatModel

SIZES = {"vocab_size": 9, "num_hidden_layers": 2, "num_attention_heads": 2, "hidden_size": 8, "initializer_range": 0.5}
SIZES |= {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0}
LLAMA = SIZES | {"intermediate_size": 16, "num_key_value_heads": 1, "head_dim": 4}


@pytest.mark.parametrize(
    ("kind", "settings", "packs"),
    [
        ("llama", LLAMA, True),
        ("gpt2", SIZES, True),
        ("gemma2", LLAMA | {"sliding_window": 12, "final_logit_softcapping": 2.0}, True),
        ("mistral", LLAMA | {"sliding_window": 5}, True),
        ("granite", LLAMA | {"logits_scaling": 4.0}, False),
        ("bloom", SIZES, False),
    ],
)
def test_packed_rows_and_chunked_logits_give_the_padded_batchs_scores_and_gradients(kind, settings, packs, monkeypatch):
    monkeypatch.setattr("trainkit.models.pretrained.packing._ROW", 20)
    monkeypatch.setattr("trainkit.models.pretrained.chat._MOST_LOGITS", 50)
    torch.manual_seed(0)
    network = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(kind, **settings))
    model, draw = ChatModel(network, 0).eval(), random.Random(0)
    tokens = torch.tensor([[1, 2, *draw.choices([3, 4], k=8)] for _ in range(12)])
    labels = torch.tensor([[draw.choice([-100, -100, 5, 6]) for _ in range(10)] for _ in range(12)])
    labels[3] = -100
    padded = -torch.nn.functional.cross_entropy(network(tokens).logits.mT, labels, reduction="none")
    packed = model(tokens.view(6, 2, 10), labels.view(6, 2, 10)).view(12, 10)
    assert model.packs == packs
    torch.testing.assert_close(packed, padded, rtol=1e-4, atol=1e-4)
    gradients = [torch.autograd.grad(scores.mean(), list(model.parameters())) for scores in (packed, padded)]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)


def log_probabilities(network, tokenizer, prompt, answer):
    asked = tokenizer.apply_chat_template([{"role": "user", "content": prompt}], add_generation_prompt=True)[
        "input_ids"
    ]
    tokens = torch.tensor(asked + tokenizer.encode(f"{answer}<|end|>"))
    scores = network(tokens[None]).logits[0, :-1].log_softmax(1).gather(1, tokens[1:, None])
    return scores[len(asked) - 1 :, 0]


def exported(cli, run, *flags):
    assert cli("export", run, "--format", "hf", "--output", f"{run}_hf", *flags).status == 0
    return opened(f"{run}_hf")


def opened(folder):
    network = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return network, transformers.AutoTokenizer.from_pretrained(folder)


def dev_rows():
    return [json.loads(line) for line in Path("data/dev.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(("base_dtype", "flags"), [("float32", ()), ("bfloat16", ()), ("float32", ("--adapter",))])
@torch.no_grad()
def test_the_export_has_the_runs_loss_and_writes_its_texts(cli, experiment, base_dtype, flags):
    experiment("chat", lora={"base_dtype": base_dtype})
    with torch.enable_grad():
        result = cli("train", "run.yaml", "optimizer.lr=0.05", "trainer.activation_checkpointing=true", "--json")
    network, tokenizer = exported(cli, "run", *flags)
    scores = [log_probabilities(network, tokenizer, row["prompt"], row["completion"]) for row in dev_rows()]
    assert result.json["best"]["metrics"]["loss"] == pytest.approx(-torch.cat(scores).mean().item(), abs=1e-4)
    assert f"{dev_rows()[0]['prompt']!r} -> " in result.err
    for row in trainkit.load("run").predict(dev_rows()[:3]):
        asked = tokenizer.apply_chat_template([{"role": "user", "content": row["prompt"]}], add_generation_prompt=True)
        tokens = torch.tensor([asked["input_ids"]])
        written = network.generate(tokens, max_new_tokens=6, eos_token_id=[0, 1])[0, tokens.shape[1] :]
        assert row["prediction"] == tokenizer.decode(written, skip_special_tokens=True).strip()


@pytest.mark.parametrize("start", ["adapters off", "whole model", "tuned adapters"])
def test_dpo_compares_with_the_model_that_the_run_began_with_also_after_a_resume(cli, experiment, start, monkeypatch):
    options = ["optimizer.lr=0.02", "trainer.max_steps=3", f"extensions+={TOY}:signal_at"]
    if start == "tuned adapters":
        experiment("chat", lora=True)
        cli("train", "run.yaml", "optimizer.lr=0.05", "trainer.out=tuned")
        options.append("trainer.init_from=tuned")
    experiment("preference", lora=start != "whole model")
    loss = cli("train", "run.yaml", *options, "trainer.out=whole", "--json").json["best"]["metrics"]["loss"]
    monkeypatch.setenv("TOY_SIGNAL", "SIGTERM@1")
    assert cli("train", "run.yaml", *options).status == 143
    assert cli("train", "run", "--resume", "--trust-code").status == 0
    assert_same_run("run", "whole")

    policy = exported(cli, "run", "--trust-code")
    reference = exported(cli, "tuned") if start == "tuned adapters" else opened("model")

    def gain(row, side):
        now, before = (log_probabilities(*one, row["prompt"], row[side]).sum() for one in (policy, reference))
        return now - before

    margins = 0.1 * torch.stack([gain(row, "chosen") - gain(row, "rejected") for row in dev_rows()]).detach()
    assert margins.abs().min() > 0.01 and loss == pytest.approx(-margins.sigmoid().log().mean().item(), abs=1e-4)
    scores = cli("eval", "run", "--trust-code", "--json").json["metrics"]
    assert scores["loss"] == loss and scores["reward_margin"] == pytest.approx(margins.mean().item(), abs=1e-4)
    Path("other.csv").write_text("prompt,chosen,rejected\nleft,right,no\n")
    other = cli("eval", "run", "--trust-code", "--data", "other.csv")
    assert other.status == 0 if start == "adapters off" else "data.test" in other.err


def test_a_checkpoint_holds_the_adapter_and_knows_its_base(cli, experiment, monkeypatch):
    monkeypatch.setattr("trainkit.assembly.trust._SPARE_NUMBERS", 0)  # a real base is far larger than its adapter
    experiment("chat", lora={"rank": 1})
    scores = cli("train", "run.yaml", "--json").json["best"]["metrics"]
    assert all(".lora_" in name for name in torch.load("run/last.pt")["model"])
    cli("export", "run", "--format", "safetensors", "--output", "weights")
    assert "model.embed_tokens.weight" in load_file("weights/model.safetensors")

    shutil.move("model", "moved")
    cli("eval", "run").assert_refused("holds an adapter", "model.name=FOLDER")
    assert cli("eval", "run", "model.name=./moved", "--json").json["metrics"] == scores
    network = opened("moved")[0]
    network.lm_head.weight.data[0, 0] += 1
    network.save_pretrained("moved")
    cli("eval", "run", "model.name=./moved").assert_refused("has other weights")


@pytest.mark.parametrize(("task", "store"), [("chat", "model"), ("text_classification", "adapter")])
def test_any_task_can_store_either(cli, experiment, task, store):
    experiment(task, lora={"store": store})
    scores = cli("train", "run.yaml", "--json").json["best"]["metrics"]
    has_base = any("embed" in name for name in torch.load("run/best.pt")["model"])
    assert has_base == (store == "model") and cli("eval", "run", "--json").json["metrics"] == scores


def test_a_part_of_the_base_that_is_unfrozen_is_saved(cli, experiment):
    experiment("chat", lora=True)
    cli("train", "run.yaml")
    model = trainkit.load("run").model
    model.lm_head.weight.requires_grad_()
    assert "lm_head.weight" in model.state_dict()


def test_init_check_and_the_report_know_dialogues(cli, experiment):
    experiment("chat", lora=True)
    assert "type: chat" in cli("init", "data/train.jsonl", "--output", "guessed.yaml").out
    checked = cli("check", "run.yaml")
    assert checked.status == 0 and "<|end|>⟧" in checked.out
    cli("train", "run.yaml", "model=gpt").assert_refused("needs a pretrained model")
    cli("train", "run.yaml")
    cli("report", "run", "--output", "page.html")
    (example,) = parts_of_trained(trainkit.load("run")).task.examples("dev", 1)
    assert example.question in Path("page.html").read_text()
