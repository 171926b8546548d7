"""The quick version of benchmarks/kill.py."""

import random
from pathlib import Path

import pytest

from benchmarks import kill
from tests.support import ROOT, summary

OFTEN = ["trainer.max_steps=60", "trainer.checkpoint_every=7 steps", "trainer.validate_every=10 steps"]
RESUMED_ELSEWHERE = {"recurrent", "staged", "token_gpt", "two_towers"}  # beside their plain loops
EXAMPLES = [path for path in sorted(ROOT.glob("configs/examples/*.yaml")) if path.stem not in RESUMED_ELSEWHERE]
CASES = [ROOT / "benchmarks/kill.yaml", *EXAMPLES, "texts"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: Path(case).stem)
def test_a_run_that_is_killed_twice_ends_as_one_left_alone(case, tmp_path):
    arguments = [*(kill.write_texts(tmp_path) if case == "texts" else [str(case)]), *OFTEN, "trainer.threads=1"]
    if Path(case).stem == "distillation":
        kill.attempt([str(ROOT / "configs/digits.yaml"), "trainer.epochs=1"], tmp_path / "teacher")
        arguments.append(f"trainer.init_from.path={tmp_path / 'teacher'}")
    whole, run = tmp_path / "whole", tmp_path / "run"
    kill.attempt(arguments, whole)
    assert kill.attempt(arguments, run, delay=0, wait_for_save=True)
    kill.kill_and_resume(arguments, run, 2 * summary(whole)["elapsed"], random.Random(0), most=1)
    assert kill.differences(run, whole) == []


def test_the_comparison_sees_a_difference(tmp_path):
    for seed in (0, 1):
        kill.attempt([str(ROOT / "configs/digits.yaml"), "trainer.epochs=1", f"seed={seed}"], tmp_path / str(seed))
    assert len(kill.differences(tmp_path / "0", tmp_path / "1")) == 4
