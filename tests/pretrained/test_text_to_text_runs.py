"""Runs of a pretrained encoder-decoder, against plain transformers."""

import json
from pathlib import Path

import pytest
import torch
import transformers

import trainkit
from tests.support import weights


@pytest.mark.parametrize(
    ("kind", "lora", "flags"), [("t5", True, ()), ("t5", True, ("--adapter",)), ("flan", False, ()), ("bart", True, ())]
)
def test_the_export_has_the_runs_loss_and_writes_its_texts(cli, experiment, kind, lora, flags):
    experiment("text_to_text", kind, lora=lora)
    options = ["optimizer.lr=0.02", "trainer.max_steps=8", "data.source_prefix='say: '", "data.max_new_tokens=6"]
    result = cli("train", "run.yaml", *options, "trainer.activation_checkpointing=true", "--json").json
    assert any("shared" in name or "lm_head" in name for name in weights("run/best.pt")) != lora
    assert cli("export", "run", "--format", "hf", "--output", "out", *flags).status == 0

    network = transformers.AutoModelForSeq2SeqLM.from_pretrained("out")
    tokenizer = transformers.AutoTokenizer.from_pretrained("out")
    rows = trainkit.load("run").predict([json.loads(line) for line in Path("data/dev.jsonl").read_text().splitlines()])
    inputs = tokenizer([f"say: {row['source']}" for row in rows], padding=True, return_tensors="pt")
    targets = tokenizer(text_target=[row["target"] for row in rows], padding=True, return_tensors="pt")
    with torch.no_grad():
        loss = network(**inputs, labels=targets.input_ids.masked_fill(targets.attention_mask == 0, -100)).loss
    assert result["best"]["metrics"]["loss"] == pytest.approx(loss.item(), abs=1e-4)
    written = tokenizer.batch_decode(network.generate(**inputs, max_new_tokens=6), skip_special_tokens=True)
    assert [row["prediction"] for row in rows] == [text.strip() for text in written]


def test_beams_find_the_texts_that_transformers_finds(cli, experiment):
    experiment("text_to_text")
    cli("train", "run.yaml", "optimizer.lr=0.02", "trainer.max_steps=15", "data.max_new_tokens=6")
    trained, sources = trainkit.load("run", ["data.num_beams=3"]), ["1 tick", "2 up", "33 ding ding"]
    tokenizer = transformers.AutoTokenizer.from_pretrained("model")
    inputs = tokenizer(sources, padding=True, return_tensors="pt")
    written = trained.model.merged().generate(**inputs, num_beams=3, early_stopping=True, max_new_tokens=6)
    predicted = [row["prediction"] for row in trained.predict([{"source": text} for text in sources])]
    assert predicted == tokenizer.batch_decode(written, skip_special_tokens=True) and all(predicted)


def test_a_decoder_alone_is_refused(cli, experiment):
    experiment("text_to_text", "gpt2")
    cli("train", "run.yaml").assert_refused("a gpt2 model cannot do text to text")
