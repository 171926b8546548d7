import jsonschema
import pytest
import yaml

from tests.support import ROOT
from trainkit.registry import KINDS, components
from trainkit.signature import summary_of


def test_every_component_is_listed_with_a_description_and_its_options(cli):
    everything = cli("list").out
    for kind in KINDS:
        for name, factory in components(kind).items():
            assert summary_of(factory) and summary_of(factory) in everything
            assert cli("list", kind, name).out.startswith(f"{name}: ")


def test_options_show_their_defaults(cli):
    lines = [line.split() for line in (cli("list", "optimizer", "adam").out + cli("list", "trainer").out).splitlines()]
    starts = [line[:2] for line in lines]
    assert ["lr", "0.001"] in starts and ["print_every_step", "50"] in starts


def test_an_unknown_kind_or_name_gets_the_nearest(cli):
    cli("list", "modle").assert_refused("did you mean model?")
    cli("list", "model", "mpl").assert_refused("mlp")


@pytest.fixture
def validator(cli):
    schema = cli("schema").json
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def test_the_schema_accepts_every_shipped_config_and_a_saved_one(validator, cli, config, tmp_path):
    cli("train", config())
    for path in [*ROOT.glob("configs/**/*.yaml"), tmp_path / "run/config.yaml"]:
        assert [error.message for error in validator.iter_errors(yaml.safe_load(path.read_text()))] == [], path


def test_the_schema_refuses_mistakes(validator):
    mistakes = [
        {"modle": "mlp"},
        {"model": "mpl"},
        {"optimizer": {"type": "adam", "lrr": 1}},
        {"optimizer": [{"type": "adam", "lr": True}]},
        {"data": {"type": "dataset", "batch_size": 0}},
        {"trainer": {"precision": "fp8"}},
    ]
    assert [mistake for mistake in mistakes if validator.is_valid(mistake)] == []
