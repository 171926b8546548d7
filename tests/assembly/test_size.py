import pytest
import torch

from tests.support import assert_same_weights
from trainkit.assembly import size
from trainkit.errors import InputError


@pytest.mark.parametrize("width", [10**5, 10**13, 10**30])
def test_a_model_that_cannot_fit_is_refused(cli, config, monkeypatch, width):
    monkeypatch.setattr(size, "machine_memory", lambda: 2**20)
    cli("train", config(), f"model.width={width}").assert_refused("model: is too large", "memory")


def test_a_built_in_model_is_measured_without_a_trace(cli, config, monkeypatch):
    assert cli("train", config(model="mlp"), "trainer.out=first").status == 0
    monkeypatch.setattr(size, "_SURELY_FITS", 100)
    assert cli("train", "run.yaml", "trainer.out=second").status == 0
    assert_same_weights("first/last.pt", "second/last.pt")
    monkeypatch.setattr(size, "_MOST_BUILT_IN_TENSORS", 1)
    cli("train", "run.yaml").assert_refused("over 1 tensors")


def test_an_unusual_size_is_refused_before_any_tensor_is_filled():
    devices = []

    def build():
        devices.append(torch.zeros(1).device.type)
        return torch.nn.Linear(10**7, 10**7)

    with pytest.raises(InputError, match="too large"):
        size.built_if_it_fits(build, True, {"hidden": [8, 10**7]})
    assert devices == ["meta"]
