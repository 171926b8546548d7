"""A run that two processes saved in shards, as format 2. It stays as it is for good."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import trainkit
from tests.support import ROOT, assert_same_weights, weights

FIXTURE = ROOT / "tests/fixtures/format2"
EXPECTED = json.loads((FIXTURE / "expected.json").read_text())
RESUME = ["--resume", "data.train=train.csv", "data.dev=dev.csv", "trainer.processes=1", "trainer.epochs=3", "--json"]


@pytest.fixture(autouse=True)
def _copy(_clean_slate):
    shutil.copytree(FIXTURE, Path(), dirs_exist_ok=True)


def index():
    return torch.load("run/last.pt", weights_only=True)


def shard(rank):
    return Path("run/shards", index()["shards"]["folder"], f"{rank}.safetensors")


def test_it_scores_as_it_did_and_reads_as_the_docs_say(cli):
    assert index()["format"] == 2
    assert cli("eval", "run/last.pt", "--data", "dev.csv", "--json").json["metrics"] == pytest.approx(EXPECTED["dev"])
    stored, parts = index(), [load_file(shard(rank)) for rank in (0, 1)]
    places = {id(tensor): str(place) for place, tensor in enumerate(stored["shards"]["tensors"])}
    joined = {
        name: torch.cat([part[places[id(tensor)]] for part in parts]) if tensor.is_meta else tensor
        for name, tensor in stored["model"].items()
    }
    assert_same_weights(joined, "run/last.pt")


def test_one_process_resumes_it_into_format_1_and_its_shards_go_with_the_last_index(cli):
    assert cli("train", "run", *RESUME, "trainer.checkpoint_every=1 step").json["steps"] == EXPECTED["steps"]
    scores = trainkit.load("run/last.pt").evaluate("dev")["metrics"]
    assert scores == pytest.approx(EXPECTED["dev_after_one_more_epoch"], abs=1e-4)
    assert index()["format"] == 1 and not Path("run/shards").exists()


def test_a_copy_takes_the_shards_and_a_new_run_takes_the_weights(cli):
    assert cli("train", "run", *RESUME, "trainer.out=copy").status == 0
    assert_same_weights("copy/last.previous.pt", "run/last.pt")
    first = weights("run/last.pt")
    fresh = ["trainer.init_from=copy/last.previous.pt", "optimizer.lr=0", "trainer.out=run", "--overwrite"]
    assert cli("train", "run/config.yaml", *RESUME[1:], *fresh).status == 0
    assert_same_weights(first, "run/last.pt")
    assert not Path("run/shards").exists() and not Path("run/.replaced").exists()


@pytest.mark.parametrize("damage", ["missing", "not as it was written"])
def test_a_damaged_shard_is_named_and_the_save_before_it_used(cli, damage):
    file = shard(1)
    file.unlink() if damage == "missing" else file.write_bytes(file.read_bytes()[:-1] + b"!")
    cli("eval", "run/last.pt", "--data", "dev.csv").assert_refused("1.safetensors", damage)
    resumed = cli("train", "run", *RESUME)
    assert resumed.json["steps"] == EXPECTED["steps"] and "using last.previous.pt" in resumed.err


@pytest.mark.parametrize("change", ["folder", "shape"])
def test_an_index_can_name_no_other_folder_and_no_larger_tensor(cli, change):
    stored = index()
    if change == "folder":
        stored["shards"]["folder"] = f"../shards/{stored['shards']['folder']}"
    else:
        stored["shards"]["tensors"][0] = torch.empty(10**6, 10**6, device="meta")
    torch.save(stored, "run/last.pt")
    cli("eval", "run/last.pt", "--data", "dev.csv").assert_refused("damaged", "shards")
