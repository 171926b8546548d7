"""Checks a whole config, as far as that takes no data, and fills in its task's defaults."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from trainkit.assembly.checking.checker import Checker
from trainkit.assembly.checking.conflicts import check_conflicts
from trainkit.assembly.checking.groups import check_groups
from trainkit.assembly.code import load_module
from trainkit.assembly.default_model import key_for_former
from trainkit.assembly.kinds import EXTRAS, home_of
from trainkit.assembly.spec import SECTIONS, Experiment, Spec
from trainkit.assembly.trust import admit_code
from trainkit.config.merge import merge
from trainkit.config.node import Node, from_plain
from trainkit.data.task import Declared, FitsDefaults
from trainkit.engine.options import TrainerOptions
from trainkit.errors import InputError, suggest
from trainkit.notes import note
from trainkit.registry import KINDS, components
from trainkit.signature import Option, Seed, signature_of

_COMPONENT_SECTIONS = ("model", "loss", "optimizer", "scheduler", "metrics", "extensions")
_IN_PLACE_OF_TOKENS = ("batch_size", "drop_last", "sampler", "batch_sampler")
_FOR_ANY_TASK = {"optimizer": {"type": "adam", "lr": 1e-3}}


def check_config(
    root: Node, trust_code: bool, code_dir: Path | None = None, training: bool = True, fitted: Any = None
) -> Experiment:
    """Raises one error with every problem that was found. `fitted` is what `fitted_defaults()` gave."""
    admit_code(root, trust_code, code_dir)
    checker, experiment = Checker(trust_code), Experiment(root, trust_code)
    known = ["base", *SECTIONS, "sweep"]  # the first is gone by now, and only `trainkit sweep` reads the last
    for name in [name for name in root.value if name not in known]:
        checker.complain(root.value[name], name, f"unknown key; {home_of(name) or suggest(name, known)}")
    _check_imports(checker, experiment)
    if "seed" in root.value and (seed := checker.setting(Option("seed", Seed), root.value["seed"], "seed")):
        experiment.seed = seed.value
    data = _check_data(checker, root)
    sections = _apply_defaults(checker, root, data, fitted or {})
    experiment.defaults_pending = data is None or (fitted is None and isinstance(data.factory, FitsDefaults))
    experiment.specs["data"] = data
    for section in _COMPONENT_SECTIONS:
        experiment.specs[section] = _check_section(checker, experiment, sections.get(section), section)
    experiment.specs["trainer"] = _check_trainer(checker, sections.get("trainer") or Node({}, root.origin))
    for spec in experiment.all("optimizer"):
        check_groups(checker, spec, root.nearest(spec.key))
    if training:
        check_conflicts(checker, experiment)
    if checker.problems:
        raise InputError("\n".join(dict.fromkeys(checker.problems)))
    for remark in checker.remarks if fitted is None else ():
        note(remark)
    return experiment


def _check_imports(checker: Checker, experiment: Experiment) -> None:
    node = experiment.root.get("imports")
    for item in [] if node is None else node.value if isinstance(node.value, list) else [node]:
        try:
            if not isinstance(item.value, str):
                raise InputError("expected a list of files or modules, such as [./plugins.py]")
            experiment.imports.append(load_module(item.value, item.origin)[1])
        except InputError as error:
            checker.complain(item, "imports", str(error))


def _check_data(checker: Checker, root: Node) -> Spec | None:
    if "data" not in root.value:
        checker.complain(root, "data", "missing; every config names its data, as in {type: dataset, train: ...}")
    data = checker.component("data", root.value["data"], "data") if "data" in root.value else None
    checker.fact_names = Declared.by(data and data.factory).fact_names
    return data


def _check_section(checker: Checker, experiment: Experiment, node: Node | None, section: str) -> Any:
    is_plural = section in ("metrics", "extensions")
    kind = section.removesuffix("s") if is_plural else section
    if node is None or node.value is None or node.value == []:
        return [] if is_plural else None
    if isinstance(node.value, list) and section not in ("model", "scheduler"):
        return [checker.component(kind, item, f"{section}.{index}") for index, item in node.children().items()]
    if isinstance(node.value, dict) and "type" not in node.value and experiment.defaults_pending:
        return None  # its type is the task's default
    spec = checker.component(kind, node, section)
    return [spec] if is_plural else spec


def _check_trainer(checker: Checker, node: Node) -> Spec:
    spec = Spec("trainer", "trainer", "", TrainerOptions, signature_of(TrainerOptions).options)
    if not isinstance(node.value, dict | None):
        checker.complain(node, "trainer", "expected a mapping of options, such as {epochs: 5}")
    checker.fill(spec, node.value if isinstance(node.value, dict) else {}, node)
    return spec


def _apply_defaults(checker: Checker, root: Node, data: Spec | None, fitted: dict[str, Any]) -> dict[str, Node]:
    """The config's sections. One with a `type` stands alone; one without changes the default component."""
    defaults: dict[str, Any] = {**_FOR_ANY_TASK, **Declared.by(data and data.factory).defaults, **fitted}
    former = Declared.by(data and data.factory).former_model
    if former and "model" not in fitted and (key := key_for_former(root, former)):
        advice = f"for {defaults['model']}, the default, set model.type"
        checker.remarks.append(f"{key} is for {former.name}, so that is the model; {advice}")
        defaults["model"] = former.name
    origin = replace(root.nearest("data").origin, layer=-1, trusted=True)
    sections = dict(root.value)
    for name, default in from_plain(defaults, origin).children().items():
        given = sections.get(name)
        if name == "data" and data:
            _default_batching(checker, data, default)
        elif given is None:
            sections[name] = default
        elif given.appends:
            items = default.value if isinstance(default.value, list) else [default]
            sections[name] = replace(given, value=[*items, *given.value])
        elif isinstance(given.value, dict) and "type" not in given.value:
            sections[name] = merge(default, given, name)
            named = given.value.get("name")
            if named and name in KINDS and str(named.value).lower() in components(name):
                message = f"only labels it; to pick the {name}, write type: {named.value}"
                checker.complain(named, f"{name}.name", message)
    return sections


def _default_batching(checker: Checker, data: Spec, defaults: Node) -> None:
    given = {name for name, setting in data.extras.items() if not setting.is_default}
    if not given.isdisjoint(_IN_PLACE_OF_TOKENS):
        given.add("batch_tokens")
    for name, node in defaults.children().items():
        is_open = name not in given
        if is_open and (setting := checker.setting(EXTRAS["data"][name], node, f"data.{name}")):
            data.extras[name] = setting
