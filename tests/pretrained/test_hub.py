"""Where a model comes from: what goes wrong there is one line, and none of its code runs."""

import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import torch
from huggingface_hub import constants
from huggingface_hub.utils import _http

import trainkit
from tests.support import ROOT
from trainkit.errors import InputError

REAL = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """An empty cache, and a hub on this machine that has one answer to everything. Status 0 hangs up."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.asked.append(self.path)
            if server.status:
                self.send_response(server.status)
                self.send_header("X-Error-Code", server.code)
                self.end_headers()

        do_GET = do_HEAD

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.status, server.code = [], 0, ""
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        changes = {"ENDPOINT": address, "HUGGINGFACE_CO_URL_TEMPLATE": template, "HF_HUB_OFFLINE": False}
        for name, value in (changes | {"HF_HUB_CACHE": str(tmp_path / "cache")}).items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(_http.time, "sleep", lambda _: None)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def assert_one_line(result, words):
    result.assert_refused(words)
    assert len(result.err.splitlines()) == 1, result.err


def edit(path, **changes):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | changes))


@pytest.mark.parametrize(
    ("status", "code", "words"),
    [
        (401, "RepoNotFound", "model.name: the hub has no model 'some/model'"),
        (403, "", "model.name: the hub has no model 'some/model'"),
        (403, "GatedRepo", "some/model is gated"),
        (404, "RevisionNotFound", "model.revision: some/model has no branch, tag or commit 'v2'"),
        (404, "EntryNotFound", "some/model has no config.json"),
        (503, "", "cannot reach the Hugging Face hub"),
        (0, "", "cannot reach the Hugging Face hub"),
    ],
)
def test_what_the_hub_refuses_is_one_line(cli, experiment, hub, status, code, words):
    experiment("text_classification", name="some/model", revision="v2")
    hub.status, hub.code = status, code
    assert_one_line(cli("train", "run.yaml"), words)
    assert "/some/model/resolve/v2/config.json" in hub.asked and not Path("run").exists()


def test_offline_mode_is_named(cli, experiment, hub, monkeypatch):
    experiment("text_classification", name="some/model")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert_one_line(cli("train", "run.yaml"), "is not in its cache; unset HF_HUB_OFFLINE")


@pytest.mark.parametrize(
    ("task", "kind", "change", "words"),
    [
        ("text_classification", "bert", "model.name=./absent", "absent/config.json"),
        ("text_classification", "bert", "model.name=a/b/c", "neither a folder nor a name"),
        ("text_classification", "bert", "model.revision=main", "has no revisions"),
        ("text_classification", "bert", "model.lora={r: 4}", "r is an unknown option"),
        ("text_classification", "bert", "model.lora={targets: q_proj}", "model.lora.targets: 'q_proj' matches no"),
        ("text_classification", "bert", "data.max_length=2", "leaves no room"),
        ("text_classification", "bert", lambda: Path("model/tokenizer.json").unlink(), "has no tokenizer"),
        ("text_classification", "bert", lambda: Path("model/model.safetensors").write_text("x"), "load the weights"),
        ("text_classification", "bert", lambda: edit("model/config.json", hidden_size=8), "do not belong"),
        ("text_classification", "bert", lambda: edit("model/config.json", pretrained_cfg={}), "timm"),
        ("text_classification", "vit", "seed=0", "a vit model cannot classify texts"),
        ("language_modeling", "bert", "seed=0", "a bert model cannot continue a text"),
        ("image_classification", "vit", "data.image_size=12", "cannot take this size"),
        ("image_classification", "resnet", "model.lora=true", "no linear layer"),
        ("tabular", "bert", "seed=0", "not for tabular"),
    ],
)
def test_a_mistake_is_one_line(cli, experiment, hub, task, kind, change, words):
    experiment(task, kind)
    if callable(change):
        change()
    assert_one_line(cli("train", "run.yaml", *[change] * isinstance(change, str)), words)


def test_a_folder_is_relative_to_its_config(cli, experiment, monkeypatch):
    experiment("text_classification", name="model")
    monkeypatch.chdir("data")
    assert cli("train", "../run.yaml").status == 0


def test_a_repositorys_code_never_runs(cli, experiment):
    experiment("text_classification")
    Path("model/own.py").write_text(f"open({str(Path('ran').absolute())!r}, 'w')")
    classes = dict.fromkeys(("AutoConfig", "AutoModel", "AutoModelForSequenceClassification"), "own.Own")
    edit("model/config.json", auto_map=classes)
    edit("model/tokenizer_config.json", auto_map={"AutoTokenizer": ["own.Own", "own.Own"]})
    assert cli("train", "run.yaml", "--trust-code").status == 0
    assert b"own.Own" not in Path("run/best.pt").read_bytes()
    edit("model/config.json", model_type="own")
    assert_one_line(cli("train", "run.yaml", "--trust-code", "--overwrite"), "own code is never run")
    assert not Path("ran").exists()


def test_a_checkpoint_asks_for_nothing(cli, experiment, hub):
    experiment("text_classification")
    scores = cli("train", "run.yaml", "--json").json["best"]["metrics"]
    shutil.rmtree("model")
    stored = torch.load("run/best.pt", weights_only=True)
    stored["config"]["model"]["name"] = "some/model"
    architecture = stored["data"]["facts"]["pretrained_config"]["config"]
    architecture["auto_map"] = {"AutoModelForSequenceClassification": "some/model--own.Own"}
    architecture["attn_implementation"] = architecture["_attn_implementation"] = "some/kernel"
    torch.save(stored, "edited.pt")
    assert cli("eval", "edited.pt", "--json").json["metrics"] == scores
    assert cli("predict", "edited.pt", "--split", "dev").status == 0
    architecture["model_type"] = "own"
    torch.save(stored, "edited.pt")
    assert_one_line(cli("eval", "edited.pt", "--trust-code"), "own code is never run")
    assert hub.asked == [] and not Path("cache").exists()


def test_only_this_model_needs_the_extra(experiment):
    experiment("text_classification")
    script = """
import sys
sys.modules |= dict.fromkeys(["transformers", "peft", "tokenizers", "huggingface_hub"])
import trainkit
from trainkit.cli import main
trainkit.train("run.yaml", ["model=ngram_bag", "trainer.out=own"])
trainkit.load("own").evaluate()
main(["train", "run.yaml"])
"""
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=environment)
    assert done.returncode == 2 and "needs trainkit's `hf` extra" in done.stderr.splitlines()[-1]


def test_a_real_model_knows_words_that_train_lacks(experiment, monkeypatch):
    words = {"animal": ["dog", "cat", "horse", "cow"], "fruit": ["apple", "pear", "plum", "cherry"]}
    Path("train.csv").write_text("text,label\n" + "".join(f"{w},{label}\n" for label in words for w in words[label]))
    experiment("text_classification", data={"train": "train.csv"}, name=REAL, lora=True)
    try:
        trainkit.train("run.yaml", ["trainer.max_steps=15", "optimizer.lr=3e-3", "trainer.checkpoint_every=1 hour"])
    except InputError as error:
        if "cannot reach the Hugging Face hub" not in str(error):
            raise
        pytest.skip(str(error))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", "empty")
    rows = trainkit.load("run").predict([{"text": word} for word in ("sheep", "peach", "rabbit", "grapes")])
    assert [row["prediction"] for row in rows] == ["animal", "fruit", "animal", "fruit"]
