"""Mistakes that no single option shows, and that still take no data to find."""

from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from trainkit.assembly.checking.checker import Checker
from trainkit.assembly.spec import Experiment, Spec
from trainkit.data.readers.shards import is_glob, shards_of
from trainkit.data.task import Declared
from trainkit.engine.scoring.monitor import monitored_key, unknown_monitor
from trainkit.engine.scoring.objective import LOSS
from trainkit.errors import InputError


def check_conflicts(checker: Checker, experiment: Experiment) -> None:
    root, data = experiment.root, experiment.specs["data"]

    def complain(key: str, message: str) -> None:
        checker.complain(root.nearest(key), key, message)

    if data is None:
        return
    for section in ("model", "optimizer"):
        is_left_to_task = experiment.defaults_pending and section not in root.value
        is_empty = not root.get(section) or root.value[section].value == []
        if is_empty and not experiment.specs[section] and not is_left_to_task:
            complain(section, f"missing; name one of `trainkit list {section}`, or your own as ./file.py:Name")
    if _is_built_in(data):
        # What an encoder reads goes into checkpoints, so a resumed run can do without those files.
        for name in [name for name in data.settings if name not in Declared.by(data.factory).encoder_options]:
            paths = [item for item in _items(data.settings[name].value) if isinstance(item, Path)]
            for path in (path for path in paths if not path.exists() and not is_glob(path)):
                near = get_close_matches(path.name, [file.name for file in path.parent.glob("*")], 1, 0.8)
                complain(f"data.{name}", f"there is no file {path}" + (f"; did you mean {near[0]}?" if near else ""))
        for name, shard in _also_in_train(data):
            problem = f"{shard} is among the shards of data.train too"
            complain(f"data.{name}", f"{problem}; move it, or narrow data.train with a glob")
    if "dev" in data.options and not root.get("data.dev"):
        if root.nearest("trainer.validate").value is True:
            complain("trainer.validate", "is true, but there is no dev data; set data.dev, or remove this")
        for spec in [*experiment.all("extensions"), *experiment.all("scheduler")]:
            if spec.type in ("early_stopping", "plateau"):
                complain(spec.key, f"{spec.type} follows dev scores, so it needs data.dev")
    if (monitor := experiment["trainer"].settings.get("monitor")) and isinstance(monitor.value, str):
        key, known = monitored_key(monitor.value, []), _dev_scores(experiment)
        if known and key not in known:
            complain("trainer.monitor", unknown_monitor(key, known).message)


def _dev_scores(experiment: Experiment) -> list[str]:
    """Empty where the user's code could add to them. One dev batch settles it then."""
    specs = [spec for section in ("model", "loss", "metrics", "extensions") for spec in experiment.all(section)]
    is_whole = all(experiment.specs["metrics"] or ()) and all(map(_is_built_in, specs))
    if experiment.defaults_pending or not is_whole or any(spec.type == "from_output" for spec in specs):
        return []
    is_list = isinstance(experiment.specs["loss"], list)
    terms = [_name_of(spec) for spec in experiment.all("loss") if is_list or not spec.extras["name"].is_default]
    return [LOSS, *terms, *map(_name_of, experiment.all("metrics"))]


def _name_of(spec: Spec) -> str:
    return str(spec.extras["name"].value or spec.type)


def _is_built_in(spec: Spec) -> bool:
    return spec.factory.__module__.startswith("trainkit.")


def _items(value: Any) -> list[Any]:
    return list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else [value]


def _also_in_train(data: Spec) -> Iterator[tuple[str, Path]]:
    """A glob or a folder easily takes in the test file. To score all of train, though, is what some runs mean."""

    def shards(name: str) -> set[Path]:
        given = _items(data.settings[name].value) if name in data.settings else ()
        with suppress(InputError):  # its reader reports it
            return {shard for path in given if isinstance(path, Path) for shard in shards_of(path)}
        return set()

    trained = shards("train")
    for name in ("dev", "test") if len(trained) > 1 else ():
        if (shared := trained & shards(name)) and shared != trained:
            yield name, min(shared)
