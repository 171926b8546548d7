"""A run leaves the process as it found it, and its precision works on any processor."""

import os
import signal
import subprocess
import sys
import warnings

import pytest
import torch

import trainkit
from tests.fixtures.toy import Blobs, Net
from tests.support import toy_trainer


def settings():
    matmul = torch.backends.cuda.matmul
    return {
        "threads": torch.get_num_threads(),
        "tf32": (matmul.allow_tf32, matmul.fp32_precision, torch.get_float32_matmul_precision()),
        "onednn": torch.backends.mkldnn.enabled,
        "filters": list(warnings.filters),
        "handlers": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)],
    }


@pytest.mark.parametrize("way", ["run", "failure", "by hand"])
def test_a_trainers_settings_hold_in_its_steps_and_nowhere_else(way):
    toy_trainer().run()  # what torch imports on first use adds warning filters
    before, seen, model = settings(), [], Net()
    model.register_forward_hook(lambda *_: seen.append((torch.get_num_threads(), settings()["tf32"][0])))
    trainer = toy_trainer(model, Blobs(nan_at=3 if way == "failure" else None), dev=Blobs(), threads=2, tf32=True)
    if way == "run":
        trainer.run()
    elif way == "failure":
        with pytest.raises(trainkit.RunError):
            trainer.run()
    else:
        trainer.train_minibatch((Blobs().points, Blobs().targets))
        assert settings() == before
        trainer.close()
    assert set(seen) == {(2, True)} and settings() == before


@pytest.mark.parametrize("function", [trainkit.train, trainkit.check])
def test_a_configs_settings_end_with_the_call(config, function):
    function(config(), ["trainer.threads=2", "trainer.tf32=true", "trainer.epochs=1"])
    assert torch.get_num_threads() == 1 and not torch.backends.cuda.matmul.allow_tf32


RECURRENT = """
import itertools, torch, trainkit
from torch import nn

class Own(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.rnn = kind(4, 3, batch_first=True)

    def forward(self, steps):
        return self.rnn(steps)[0][:, -1]

data = torch.utils.data.TensorDataset(torch.randn(4, 5, 4), torch.arange(4) % 3)
for kind, precision, again in itertools.product([nn.LSTM, nn.GRU], ["bf16", "fp16"], [False, True]):
    first = (model := Own(kind)).rnn.weight_hh_l0.clone()
    options = {"precision": precision, "activation_checkpointing": again, "blocks": "rnn", "max_steps": 6}
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    trainkit.Trainer(model, optimizer, data, dev=data, loss="cross_entropy", **options).run()
    assert not torch.equal(first, model.rnn.weight_hh_l0) and torch.backends.mkldnn.enabled
assert trainkit.train("run.yaml")["steps"] == 2
"""


def test_recurrent_models_train_in_half_precision_on_a_processor_with_avx2_alone(tmp_path):
    """oneDNN reads its variable once, so this takes a process."""
    rows = "".join(f"a {word} film {number},{word}\n" for number in range(20) for word in ("good", "bad"))
    (tmp_path / "rows.csv").write_text(f"text,label\n{rows}")
    (tmp_path / "run.yaml").write_text(
        "{data: {type: text_classification, train: rows.csv}, model: text_bilstm,"
        " trainer: {max_steps: 2, precision: bf16}}"
    )
    subprocess.run([sys.executable, "-c", RECURRENT], env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}, check=True)
