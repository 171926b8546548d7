"""Builds `data.sampler` and `data.batch_sampler`, which may need the training set."""

from dataclasses import replace
from functools import partial
from typing import Any

from trainkit.assembly.spec import Experiment, Facts, Setting, Spec, built, map_specs
from trainkit.engine.devices.randomness import isolated
from trainkit.signature import REQUIRED

SAMPLERS = ("sampler", "batch_sampler")
TRAIN_SET_NAMES = ("dataset", "data_source")  # a sampler that requires such a parameter gets the training set


def build_samplers(experiment: Experiment, facts: Facts, train_set: Any) -> dict[str, Any]:
    settings = {name: _given(train_set, it) for name, it in experiment["data"].extras.items() if name in SAMPLERS}
    with isolated(experiment.seed, "samplers"):  # what a constructor draws is the same on resume and in each process
        return built(settings, facts, "data")


def _given(train_set: Any, setting: Setting) -> Setting:
    if not setting.is_nested:
        return setting
    return replace(setting, value=map_specs(partial(_with_train_set, train_set), setting.value))


def _with_train_set(train_set: Any, spec: Spec) -> Spec:
    """A copy, so that the config that is saved does not hold the data."""
    asked = [option for name, option in spec.options.items() if name in TRAIN_SET_NAMES and option.default is REQUIRED]
    own = {name: _given(train_set, setting) for name, setting in spec.settings.items()}
    return replace(spec, settings={option.name: Setting(option, train_set, None) for option in asked} | own)
