import collections
import resource
import shutil
import zipfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch

import trainkit
from tests.support import assert_same_run, contents, toy_trainer, weights

EACH_EPOCH = "trainer.checkpoint_every=1 epoch"


def truncate(path):
    path.write_bytes(path.read_bytes()[:-2000])


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[data.index(weights(path)["first.weight"].numpy().tobytes())] ^= 1
    path.write_bytes(data)


def replace_with_text(path):
    path.write_text("no checkpoint")


@pytest.mark.parametrize("damage", [truncate, flip_a_bit, replace_with_text])
def test_a_damaged_checkpoint_is_named_and_a_resume_falls_back(cli, config, damage):
    cli("train", config(), EACH_EPOCH, "trainer.epochs=4", "trainer.out=whole")
    cli("train", "run.yaml", EACH_EPOCH)
    damage(Path("run/last.pt"))
    cli("eval", "run/last.pt", "--trust-code").assert_refused("run/last.pt")
    assert "using last.previous.pt, from step 10" in cli("train", "run.yaml", "trainer.epochs=4", "--resume").err
    assert_same_run("run", "whole")
    assert Path("run/last.damaged.pt").exists()


def test_with_both_damaged_nothing_is_started_over(cli, config):
    cli("train", config(), EACH_EPOCH)
    for path in Path("run").glob("last*.pt"):
        truncate(path)
    before = contents("run")
    cli("train", "run.yaml", "--resume").assert_refused("no older checkpoint")
    assert contents("run") == before


@contextmanager
def no_file_larger_than(size):
    """A write past it fails as one on a full disk does."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_failed_write_leaves_the_checkpoint_whole_and_no_temporary_file(cli, config):
    cli("train", config(), "trainer.epochs=4", "trainer.out=whole")
    cli("train", "run.yaml")
    before = Path("run/last.pt").read_bytes()
    with no_file_larger_than(len(before) - 1000):
        result = cli("train", "run.yaml", "trainer.epochs=4", "--resume")
    result.assert_refused("cannot write run/last.pt", status=1)
    assert Path("run/last.pt").read_bytes() == before and not list(Path("run").glob(".*.tmp"))
    cli("train", "run.yaml", "trainer.epochs=4", "--resume")
    assert_same_run("run", "whole")


@pytest.mark.parametrize(
    "value",
    [np.float64(1), np.ones(2), Path(), collections.defaultdict(int), collections.deque(), torch.__version__],
)
def test_state_that_could_not_be_read_back_is_refused_with_its_key_before_training(value):
    class Holder:
        def __call__(self, trainer): ...

        def state_dict(self):
            return {"kept": [value]}

    trainer = toy_trainer(out="run")
    trainer.extend(Holder())
    with pytest.raises(trainkit.InputError, match=r"extensions\.holder\.state\.kept\.0"):
        trainer.run()
    assert trainer.step == 0


class Marker:
    def __reduce__(self):
        return open, ("mark", "w")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"format": 3}, ["format 3", "upgrade"]),
        ({"format": 2}, ["damaged", "shards"]),
        ({"format": None}, ["not a trainkit checkpoint"]),
        ({"model": Marker()}, ["could run code"]),
        ({"model": {"first.weight": torch.zeros(1).expand(10**6, 10**6)}}, ["larger than the bytes"]),
        ({"data": {}}, ["damaged"]),
    ],
)
def test_a_crafted_or_newer_checkpoint_is_refused(cli, config, change, words):
    cli("train", config())
    torch.save(torch.load("run/best.pt") | change, "other.pt")
    cli("eval", "other.pt", "--trust-code").assert_refused(*words)
    assert not Path("mark").exists()


def test_a_compressed_archive_is_not_unpacked(cli):
    with zipfile.ZipFile("bomb.pt", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("archive/data.pkl", bytes(10**7))
    cli("eval", "bomb.pt").assert_refused("compressed")


def test_a_link_in_a_run_folder_is_not_written_through(cli, config):
    cli("train", config())
    shutil.move("run/train.log", "precious")
    Path("run/train.log").symlink_to("../precious")
    cli("train", "run.yaml", "trainer.epochs=4", "--resume").assert_refused("is a link")
