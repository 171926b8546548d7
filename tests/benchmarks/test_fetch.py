import gzip
import hashlib
import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from benchmarks import fetch
from tests.support import ROOT

QUESTIONS = 'LOC:city Where is the "café" ?\n'.encode("latin-1")


@pytest.fixture
def sources(tmp_path, monkeypatch):
    """Serves files from this machine, and writes a list of them with the hashes that are given."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    Path("served").mkdir()
    Path("served/questions").write_bytes(QUESTIONS)
    Path("served/packed").write_bytes(gzip.compress(b"pixels"))
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "served"))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()

    def write(*rows):
        address = f"http://127.0.0.1:{server.server_port}"
        lines = [f"{path}\t{hashlib.sha256(content).hexdigest()}\t{address}/{name}" for path, content, name in rows]
        Path("list.tsv").write_text("\n".join(["path\tsha256\turl", *lines]))
        return Path("list.tsv")

    yield write
    server.shutdown()
    server.server_close()


def test_files_are_downloaded_once_and_trec_becomes_a_table(sources):
    listed = sources(("trec/TREC_10.label", QUESTIONS, "questions"), ("images/a.gz", b"pixels", "packed"))
    assert fetch.fetch(Path("data"), listed) == 0
    assert Path("data/trec/test.tsv").read_text("utf-8") == 'label\ttext\nLOC\tWhere is the "café" ?\n'
    Path("served/questions").unlink()
    assert fetch.fetch(Path("data"), listed) == 0


def test_cmudict_keeps_first_variants_of_plain_words_without_stress():
    Path("cmudict.dict").write_text("a AH0\na(2) EY1\na.m. EY2 EH1 M\no'er AO1 R # poetic\n")
    fetch.convert_cmudict(Path("cmudict.dict"), Path("train.tsv"), Path("test.tsv"))
    assert Path("test.tsv").read_text() == "word\tsounds\na\tAH\n"
    assert Path("train.tsv").read_text() == "word\tsounds\no'er\tAO R\n"


def test_a_wrong_or_missing_file_is_reported_and_leaves_nothing(sources, capsys):
    listed = sources(("wrong", b"other", "questions"), ("gone", b"", "gone"), ("fine", QUESTIONS, "questions"))
    assert fetch.fetch(Path("data"), listed) == 2
    assert [path.name for path in Path("data").iterdir()] == ["fine"]
    errors = capsys.readouterr().err
    assert "listed hash" in errors and "404" in errors


def test_the_list_has_every_file_that_a_recipe_reads():
    offered = {line.split("\t")[0] for line in fetch.SOURCES.read_text().splitlines()}
    assert fetch.CONVERSIONS.keys() <= offered
    offered |= {
        Path(path).with_name(name).as_posix() for path, (_, names) in fetch.CONVERSIONS.items() for name in names
    }
    texts = "\n".join(path.read_text() for path in ROOT.glob("configs/**/*.yaml"))
    needed = set(re.findall(r"TRAINKIT_DATA,[^}]*}/([\w./-]+)", texts))
    assert needed and needed <= offered
