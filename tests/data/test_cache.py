import errno
import os
import pickle
import shutil
import sys
import threading
import time
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import numpy as np
import pytest

from trainkit.data import progress
from trainkit.data.cache import cached, entries, writer
from trainkit.errors import InputError
from trainkit.notes import note, silenced

NUMBERS = np.arange(6000).reshape(-1, 2)


class Job:
    """Stores a file's bytes and some numbers, and counts how often it ran."""

    def __init__(self, name="data.txt", midway=lambda: None):
        self.path, self.midway, self.runs = Path(name), midway, 0
        self.path.write_text("abc")

    def __call__(self, out):
        self.runs += 1
        out.append("bytes", np.frombuffer(self.path.read_bytes(), np.uint8))
        out.append("none", np.empty((0, 3), np.float32))
        out.append("numbers", NUMBERS[:1000])
        self.midway()
        out.append("numbers", NUMBERS[1000:])
        note(f"{self.path}:3: a remark")
        return {"pair": (1, 0.1)}

    def load(self, decided_by="job"):
        entry = cached(self.path, decided_by, self)
        assert entry.values == {"pair": [1, 0.1]}
        assert np.array_equal(entry.arrays["numbers"], NUMBERS)
        assert entry.arrays["none"].shape == (0, 3)
        assert not any(array.flags.writeable for array in entry.arrays.values())
        return entry


def test_a_warm_cache_builds_nothing_and_says_the_same(cache, capfd):
    job = Job()
    with silenced():
        job.load()
    job.path = job.path.absolute()
    job.load()
    assert job.runs == 1
    assert capfd.readouterr().err == f"note: {job.path}:3: a remark\n"
    job.load("other options")
    assert job.runs == 2


def test_an_edit_that_keeps_size_and_date_is_seen(cache):
    job = Job()
    job.load()
    before = job.path.stat()
    job.path.write_text("abd")
    os.utime(job.path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert job.load().arrays["bytes"].tobytes() == b"abd"


def test_a_file_that_changes_while_it_is_read_leaves_no_entry(cache):
    job = Job(midway=lambda: job.path.write_text("longer"))
    job.load()
    assert not list(cache.iterdir())


def _flip(file):
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)


@pytest.mark.parametrize("damage", [_flip, Path.unlink, lambda file: os.truncate(file, 8), lambda f: os.truncate(f, 0)])
@pytest.mark.parametrize("name", ["2.bin", "entry.json"])
def test_a_damaged_entry_is_rebuilt(cache, damage, name):
    job = Job()
    damage(cache / job.load().key / name)
    job.load()
    job.load()
    assert job.runs == 2


def test_ctrl_c_leaves_no_entry_and_what_a_kill_left_is_removed(cache):
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Job(midway=interrupt).load()
    assert not any(path.is_dir() for path in cache.iterdir())
    (cache / f"{'a' * 64}.xyz.tmp").mkdir()
    (cache / "mine").mkdir()
    key = Job().load().key
    assert {path.name for path in cache.iterdir() if path.is_dir()} == {key, "mine"}


@pytest.mark.parametrize("trouble", ["full", "deleted", "unwritable"])
def test_without_a_disk_the_data_stays_in_memory(cache, monkeypatch, capfd, trouble):
    def write_half(folder, array, data):
        array.file.write(data[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    if trouble == "unwritable":
        cache.parent.write_text("a file, which stops root too")
    midway = {
        "full": lambda: monkeypatch.setattr(writer, "_write", write_half),
        "deleted": lambda: shutil.rmtree(cache),
    }
    job = Job(midway=midway.get(trouble, lambda: None))
    assert job.load().key is None
    assert job.runs == 1
    assert "cannot write the cache" in capfd.readouterr().err
    assert not list(cache.glob("*/*"))


def test_runs_that_start_together_build_once(cache):
    job = Job(midway=lambda: time.sleep(0.05))
    other = threading.Thread(target=job.load)
    other.start()
    job.load()
    other.join()
    assert job.runs == 1


def test_the_entries_that_were_used_longest_ago_go(cache, monkeypatch):
    monkeypatch.setenv("TRAINKIT_CACHE_GB", "0.0001")  # room for two
    job = Job()
    first, second = job.load(1), job.load(2)
    for entry in (first, second):
        os.utime(cache / entry.key, (0, 0))
    job.load(1)
    monkeypatch.setattr(entries, "_in_use", set())
    third = job.load(3)
    assert {path.name for path in cache.iterdir()} == {first.key, third.key}
    assert np.array_equal(second.arrays["numbers"], NUMBERS)
    monkeypatch.setenv("TRAINKIT_CACHE_GB", "lots")
    with pytest.raises(InputError, match="TRAINKIT_CACHE_GB is 'lots'"):
        job.load()


def test_it_can_be_turned_off_and_small_data_skips_it(cache, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TRAINKIT_CACHE", "off")
        Job().load()
    monkeypatch.setattr(entries, "LEAST_BYTES", 4)
    Job().load()
    assert os.listdir() == ["data.txt"]  # noqa: PTH208


def test_another_process_gets_the_name_of_the_file_while_there_is_one(cache):
    part = Job().load().arrays["numbers"][::-1][100:, 1]
    sent = ForkingPickler.dumps(part)
    assert len(sent) < 1000
    assert np.array_equal(pickle.loads(sent), NUMBERS[::-1][100:, 1])
    shutil.rmtree(cache)
    assert np.array_equal(pickle.loads(ForkingPickler.dumps(part)), NUMBERS[::-1][100:, 1])


@pytest.mark.parametrize("place", ["cache", "off"])
def test_a_second_pass_and_a_derived_entry(cache, monkeypatch, place):
    def doubled(out):
        out.append("numbers", first.arrays["numbers"])
        out.append("numbers", 2 * out.take("numbers"))

    monkeypatch.setenv("TRAINKIT_CACHE", place)
    first = Job().load()
    assert np.array_equal(first.derived("twice", doubled).arrays["numbers"], 2 * NUMBERS)
    assert bool(first.derived("twice", lambda out: None).arrays) == (place == "cache")


@pytest.mark.parametrize("is_terminal", [True, False])
def test_long_loading_shows_a_bar_on_a_terminal(monkeypatch, capsys, is_terminal):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setenv("TERM", "xterm")
    with progress.progress("reading [a].csv", "rows", 4000) as advance:
        advance(1500)
    shown = capsys.readouterr().err
    assert ("reading [a].csv" in shown and "1,500 of 4,000 rows" in shown) if is_terminal else not shown
