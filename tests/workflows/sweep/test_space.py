from pathlib import Path

import pytest

from tests.support import toy_config
from trainkit.config.load import load_config
from trainkit.workflows.sweep.job import share
from trainkit.workflows.sweep.space import read_space


def space_of(path, *overrides, grid=(), ranges=(), **flags):
    return read_space(load_config(Path(path), overrides), overrides, grid, ranges, flags)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "nothing to sweep"),
        ("--grid optimizer.lr", "KEY=A,B"),
        ("--grid optimizer.lr=", "one or more values"),
        ("--grid optimizer.lr=1,,2", "one comma"),
        ("--grid optimizer.lr=1e-3,0.001", "twice"),
        ("--grid optimizer.lr=1 --range optimizer.lr=1,5", "swept twice"),
        ("optimizer.lr=3 --grid optimizer.lr=1,2", "also set by an override"),
        ("--grid trainer.out=a,b", "cannot be swept"),
        ("--grid trainer.monitor=loss,accuracy", "one score"),
        ("--range optimizer.lr=0.1", "LOW,HIGH"),
        ("--range optimizer.lr=0.1,1,lin", "LOW,HIGH,log"),
        ("--range optimizer.lr=0.1,.inf", "LOW,HIGH"),
        ("--range optimizer.lr=1,0.1", "not below"),
        ("--range optimizer.lr=0,0.1,log", "above 0"),
        ("--range model.dropout=0,1", "0.0,1.0"),
        ("--seeds 0", "--seeds: "),
        ("--grid seed=1,2 --seeds 2", "either"),
        ("--grid seed=a,b", "whole numbers"),
        ("--grid optimizer.lr=1,2 --seeds 6000", "12,000 runs"),
        ("sweep.trails=3 --seeds 2", "did you mean trials?"),
        ("sweep=3", "expected a mapping"),
        ("--seeds 2 --retry", "needs --resume"),
    ],
)
def test_a_malformed_space_is_refused(cli, config, arguments, words):
    cli("sweep", config(), *arguments.split()).assert_refused(words)
    assert not Path("run").exists()


def test_flags_go_above_the_config(config):
    section = {"grid": {"model.width": [4, 8], "optimizer": {"lr": [1, 2, 3]}}, "seeds": 3}
    space = space_of(config(sweep=section, seed=7), grid=["model.width=16"], seeds=2)
    assert list(space.grid()) == [{"model.width": 16, "optimizer.lr": rate} for rate in (1, 2, 3)]
    assert space.seeds == [7, 8] and not space.is_search
    assert space_of("run.yaml", grid=["seed=5,1"]).seeds == [5, 1]
    assert list(space_of("run.yaml", "~sweep", seeds=2).grid()) == [{}]


def test_a_budget_is_no_larger_than_its_space(config):
    assert space_of(config(), ranges=["model.width=2,4"], grid=["model.norm=true,false"]).num_trials == 6
    assert space_of(config(), ranges=["model.dropout=0,0.5"]).num_trials == 20


def test_values_are_read_where_they_were_written(config, tmp_path):
    Path("sub").mkdir()
    grid = {"model.width": [3], "model": [{"width": 1, "name": "$${x}"}], "data.train": ["a.csv"]}
    trainer = toy_config()["trainer"] | {"epochs": "${model.width}"}
    path = config("sub/run.yaml", sweep={"grid": grid}, model={"width": 9}, trainer=trainer)
    space = space_of(path, grid=["data.dev=b.csv", "model.version=1.10", "model.limit=.inf"])
    root = load_config(Path(path), space.overrides(next(space.grid())))
    assert root.nearest("data.train").origin.folder == tmp_path / "sub"
    assert root.nearest("data.dev").origin.folder == tmp_path
    assert root.nearest("model").plain(as_typed=True) == {
        "width": "3",
        "name": "${x}",
        "version": "1.10",
        "limit": ".inf",
    }
    assert root.nearest("trainer.epochs").value == 3


def test_rounding_keeps_a_narrow_range_apart(config):
    axes = space_of(config(), ranges=["wide=1e-4,1e-1,log", "narrow=0.999,0.9999"]).axes
    assert axes["wide"].rounded(0.00123456) == 0.00123
    assert axes["narrow"].rounded(0.99945678) == 0.999457


@pytest.mark.parametrize(
    ("gpus", "least", "shares"),
    [
        ("0123", 1, ["01", "23"]),
        ("357", 1, ["3", "5", "7"]),
        ("01", 1, ["0", "1", "0"]),
        ("0123", 2, ["01", "23", "01"]),
        ("0", 2, ["0", "0"]),
    ],
)
def test_gpus_are_shared_out(gpus, least, shares):
    assert ["".join(share(list(gpus), slot, len(shares), least)) for slot in range(len(shares))] == shares
