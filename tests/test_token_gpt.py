"""The example of a GPT on memory-mapped tokens."""

import importlib
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from tests.support import ROOT, assert_same_run, assert_same_weights, summary
from trainkit.engine.devices.randomness import generator_for

EXAMPLES = ROOT / "configs" / "examples"
SMALL = ["model.length=8", "model.width=16", "data.max_dev_batches=2", "trainer.device=cpu"]
TRAIN = ["train", EXAMPLES / "token_gpt.yaml", "data.train.path=train.bin", "data.dev.path=dev.bin", *SMALL]


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    module = importlib.import_module("token_gpt")
    module.write_tokens(b"the quick brown fox jumps over the lazy dog. " * 40, Path())
    return module


def test_it_gives_the_weights_of_a_plain_loop(cli, example):
    assert cli(*TRAIN, "trainer.max_steps=4", "trainer.out=run", "optimizer.eps=1e-4").status == 0
    tokens = torch.from_numpy(np.fromfile("train.bin", np.uint16).astype(np.int64))
    torch.manual_seed(0)
    model = example.Gpt(256, 8, 16)
    # A key's bias has no gradient but for rounding, which the default eps would turn into whole steps.
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3, weight_decay=0.1, eps=1e-4)
    torch.manual_seed(0)
    for starts in torch.randperm(len(tokens) - 8, generator=generator_for(0, "order", 0)).split(16)[:4]:
        windows = tokens[starts[:, None] + torch.arange(9)]
        optimizer.zero_grad()
        cross_entropy(model(windows[:, :-1]).flatten(0, 1), windows[:, 1:].flatten()).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
    assert_same_weights("run/last.pt", model, 2e-6)


def test_it_resumes_bit_for_bit_and_scores_as_recorded(cli, example):
    command = [*TRAIN, "trainer.validate_every=3 steps", "--resume"]
    for out, steps in (("whole", 6), ("parts", 3), ("parts", 6)):
        assert cli(*command, f"trainer.max_steps={steps}", f"trainer.out={out}").status == 0
    assert_same_run("whole", "parts")
    scored = cli("eval", "whole", "--trust-code", "--json").json
    assert (scored["samples"], scored["metrics"]) == (32, summary("whole")["best"]["metrics"])
    assert cli("eval", "whole", "--trust-code", "--json", "data.max_dev_batches=null").json["samples"] == 172
