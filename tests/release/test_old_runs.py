"""Run folders of the release, stopped in mid-epoch, give what they gave then. `making` wrote them.

They stay as they are for good: when a test here fails, mend the code or add a migration. Those named `messy` hold
files that a new run may read differently, and an old run may not.
"""

import json
import shutil
from pathlib import Path

import pytest

import trainkit
from tests.release import old_runs
from tests.release.compare import differences

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format1"
EXPECTED = {path.parent.name: json.loads(path.read_text()) for path in sorted(FIXTURES.glob("*/expected.json"))}
CLEAN = [name for name in EXPECTED if not name.startswith(("messy", "pretrained"))]


@pytest.fixture
def expected(name, _clean_slate):
    shutil.copytree(FIXTURES / name, Path(), dirs_exist_ok=True)
    return EXPECTED[name]


@pytest.mark.parametrize("name", EXPECTED)
def test_it_scores_and_predicts_as_it_did(expected):
    assert differences(expected["scores"], old_runs.scores("run")) == []
    if rows := expected.get("predictions"):
        assert differences(rows, old_runs.predictions("run", "probabilities" in rows[0])) == []


@pytest.mark.parametrize("name", EXPECTED)
def test_it_resumes_with_the_samples_and_arithmetic_that_it_began_with(expected):
    assert differences(expected["resumed"], old_runs.resumed()) == []


@pytest.mark.parametrize("name", CLEAN)
def test_a_new_run_on_clean_data_has_the_same_fingerprints(expected):
    """Or else `compare` would warn that an old run and a new one were scored on different data."""
    trainkit.train("run.yaml", ["trainer.out=new", "trainer.max_steps=1"])
    fingerprints = json.loads(Path("new/summary.json").read_text())["fingerprints"]
    assert fingerprints == expected["resumed"]["summary"]["fingerprints"]


def test_every_task_and_model_of_the_release_has_a_run():
    configs = "".join((FIXTURES / name / "run/config.yaml").read_text() for name in EXPECTED)
    tasks = "dataset image_classification language_modeling sentence_pair sequence_labeling tabular text_classification"
    models = "bilstm_crf esim gpt image_cnn mlp ngram_bag pretrained resnet tabular_mlp text_bilstm text_cnn"
    assert [name for name in f"{tasks} {models}".split() if f"type: {name}\n" not in configs] == []
