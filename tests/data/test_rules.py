import shutil
from pathlib import Path

import pytest
import torch

import trainkit
from tests.release import old_runs
from tests.support import ROOT
from trainkit.data.rules import LATEST, Rules

FIXTURES = ROOT / "tests" / "fixtures" / "format1"


def version_of(run):
    return torch.load(Path(run, "last.pt"), weights_only=True)["data"]["state"]["rules"]


def test_a_resumed_run_keeps_its_version():
    shutil.copytree(FIXTURES / "messy_dates", Path(), dirs_exist_ok=True)
    trainkit.train("run.yaml", [*old_runs.moved(), "trainer.out=run"], resume=True)
    assert version_of("run") == 1


def test_rules_of_a_later_trainkit_are_refused():
    with pytest.raises(trainkit.InputError, match="upgrade trainkit"):
        Rules().load_state_dict({"rules": LATEST + 1})
