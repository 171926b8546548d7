"""The quick version of benchmarks/kill.py."""

import random
from pathlib import Path

import numpy as np
import pytest

from benchmarks import kill
from tests.support import ROOT, summary

OFTEN = ["trainer.max_steps=60", "trainer.checkpoint_every=7 steps", "trainer.validate_every=10 steps"]
CASES = [ROOT / "benchmarks/kill.yaml", *sorted(ROOT.glob("configs/examples/*.yaml")), "texts"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: Path(case).stem)
def test_a_run_that_is_killed_twice_ends_as_one_left_alone(case, tmp_path):
    arguments = [*(kill.write_texts(tmp_path) if case == "texts" else [str(case)]), *OFTEN, "trainer.threads=1"]
    if Path(case).stem == "distillation":
        kill.attempt([str(ROOT / "configs/digits.yaml"), "trainer.epochs=1"], tmp_path / "teacher")
        arguments.append(f"trainer.init_from.path={tmp_path / 'teacher'}")
    if Path(case).stem == "token_gpt":
        np.arange(200, dtype=np.uint16).tofile(tokens := tmp_path / "tokens.bin")
        arguments += [f"data.train.path={tokens}", f"data.dev.path={tokens}", "data.max_dev_batches=2"]
        arguments += ["model.length=8", "model.width=16", "model.depth=1"]
    whole, run = tmp_path / "whole", tmp_path / "run"
    kill.attempt(arguments, whole)
    assert kill.attempt(arguments, run, delay=0, wait_for_save=True)
    kill.kill_and_resume(arguments, run, 2 * summary(whole)["elapsed"], random.Random(0), most=1)
    assert kill.differences(run, whole) == []


def test_the_comparison_sees_a_difference(tmp_path):
    for seed in (0, 1):
        kill.attempt([str(ROOT / "configs/digits.yaml"), "trainer.epochs=1", f"seed={seed}"], tmp_path / str(seed))
    assert len(kill.differences(tmp_path / "0", tmp_path / "1")) == 4
