import pytest
import torch

from tests.fixtures.toy import Net
from tests.support import weights


@pytest.mark.parametrize("source", ["run", "run/best.pt", "plain.pt", "wrapped.pt"])
def test_init_from_takes_what_fits_and_freeze_keeps_it(cli, config, source):
    cli("train", config())
    start = weights("run/best.pt")
    torch.save(start, "plain.pt")
    torch.save({"state_dict": {f"module.{name}": value for name, value in start.items()}}, "wrapped.pt")
    cli("train", "run.yaml", f"trainer.init_from={source}", "trainer.freeze=[first, norm.*]", "trainer.out=tuned")
    unchanged = {name for name, value in weights("tuned/last.pt").items() if torch.equal(value, start[name])}
    assert unchanged == start.keys() - {"last.weight", "last.bias"}


def test_init_from_lists_what_it_did_not_take(cli, config):
    state = Net().state_dict() | {"last.weight": torch.zeros(5, 8), "extra": torch.zeros(1)}
    del state["last.bias"]
    torch.save(state, "other.pt")
    notes = cli("train", config(), "trainer.init_from=other.pt").err
    for text in ("loaded 7 of 9", "initialized: last.bias", "last.weight (5, 8) for (3, 8)", "not in the model: extra"):
        assert text in notes


def test_weights_that_fit_nowhere_and_a_glob_that_matches_nothing_are_errors(cli, config):
    torch.save({"other": torch.zeros(1)}, "other.pt")
    cli("train", config(), "trainer.init_from=other.pt").assert_refused("trainer.init_from", "nothing in")
    cli("train", "run.yaml", "trainer.freeze=frist.*").assert_refused("trainer.freeze", "matches no parameter")
