import json
from pathlib import Path

import numpy as np
import pytest
import torch

import trainkit
from tests.support import ROOT, contents


def test_it_prints_a_report_and_leaves_no_trace(cli, own_code):
    tattler = f"{ROOT}/tests/fixtures/faulty.py:Tattler"
    before, random_state = contents("."), torch.get_rng_state()
    result = cli("check", own_code, f"extensions+={tattler}", f"trainer.writers=[{tattler}]", "model.fault=unused")
    assert result.status == 0 and result.out.endswith("0 errors, 1 warning\n")
    for words in ("as the model sees them", "Adam, lr 0.02", "chance is 1.099", "[no_gradient]", "(tattler, Tattler)"):
        assert words in result.out
    assert contents(".") == before and not Path("run").exists() and torch.equal(torch.get_rng_state(), random_state)


def test_json_is_what_python_returns(cli, own_code):
    printed, returned = cli("check", own_code, "--json").json, trainkit.check(own_code)
    assert printed.pop("cost").keys() == returned.pop("cost").keys() and printed == returned


@pytest.mark.parametrize(
    ("override", "words", "sections"),
    [
        ("optimizer.lrr=1", "did you mean lr?", []),
        ("data={", "argument", []),
        ("optimizer.params=absent", "matches no parameter", ["data"]),
        ("model.outputs=2", "do not fit", ["data", "model"]),
        ("trainer.out=run.yaml/run", "is a file", ["data", "model", "cost"]),
    ],
)
def test_an_error_exits_with_2_and_still_reports(cli, own_code, override, words, sections):
    text, as_json = cli("check", own_code, override), cli("check", own_code, override, "--json")
    result = json.loads(as_json.out)
    assert (text.status, as_json.status, result["ok"]) == (2, 2, False)
    assert words in text.out and words in result["findings"][0]["message"] and "Traceback" not in text.err
    assert [name for name in ("data", "model", "cost") if result[name]] == sections


def test_debug_shows_the_traceback(cli, own_code):
    assert "in __getitem__" in cli("check", own_code, "data.dev.fault=unreadable", "--debug").err


def test_a_folder_that_holds_a_run(cli, check, own_code):
    assert cli("train", own_code, "trainer.max_steps=1").status == 0
    before = contents(".")
    assert check().only("folder_in_use") and contents(".") == before


def test_augmented_samples_are_not_compared(check, config):
    config()
    result = check()
    assert result.codes == set() and "duplicates and overlap in train" in [one["what"] for one in result["not_checked"]]


def test_control_characters_in_the_data_do_not_reach_the_terminal(cli, sample):
    train = sample("text_classification")["train"]
    train.write_text(train.read_text().replace(",good", ",\x1b[2Jgood"))
    assert "\x1b" not in cli("check", "run.yaml", "~data.dev").out


@pytest.mark.parametrize("example", sorted(ROOT.glob("configs/examples/*.yaml")), ids=lambda path: path.stem)
def test_the_examples_pass(cli, example):
    overrides = {"distillation": ["~trainer.init_from"], "segmentation": ["data.train.size=50"]}.get(example.stem, [])
    if example.stem == "token_gpt":
        for seed, split in enumerate(("train", "dev")):
            np.random.default_rng(seed).integers(0, 256, 500, np.uint16).tofile(f"{split}.bin")
            overrides.append(f"data.{split}.path={split}.bin")
    result = cli("check", example, *overrides, "--json").json
    # The stream draws from 1,300 sequences, so they do repeat.
    assert {one["code"] for one in result["findings"]} == (
        {"duplicates", "overlap"} if example.stem == "stream" else set()
    )
    assert result["model"]["round_trip"] and result["cost"]["seconds"]
    assert not [one for one in result["not_checked"] if "attempt failed" in one["reason"]]
