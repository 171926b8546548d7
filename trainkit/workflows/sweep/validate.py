"""Finds the mistakes in a sweep's space before its first trial. It needs torch, and runs in a process of its own."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trainkit.assembly.assemble import build_trainer, fitted_task, located
from trainkit.assembly.checking.experiment import check_config
from trainkit.config.load import load_config
from trainkit.data.task import FitsDefaults, Task
from trainkit.engine.options import Watch
from trainkit.errors import InputError, RunError
from trainkit.workflows.sweep.children import in_one_line
from trainkit.workflows.sweep.space import Settings, Space

_MOST_PROBLEMS = 8
_MOST_CRASHES = 8


def validate_space(config: Path, overrides: Sequence[str], space: Space) -> InputError | RunError | None:
    """Builds trials until each value has been in one, and checks the configs of the rest of a grid.

    An exception in the user's code is the failure of that trial, unless no trial gets past it.
    """
    builder, cover = _TrialBuilder(config, overrides, space), space.cover()
    rest = [] if space.is_search else [settings for settings in space.grid() if settings not in cover]
    problems: dict[str, str] = {}
    crashes: list[str] = []
    for index, settings in enumerate([*cover, *rest]):
        try:
            builder.try_out(settings, build=index < len(cover) or not (builder.monitors or problems))
        except InputError as error:
            where = space.text(settings)
            problems |= {line: where for line in str(error).splitlines() if line not in problems}
        except Exception as error:
            crashes.append(in_one_line(error))
        if len(problems) >= _MOST_PROBLEMS or (len(crashes) >= len(cover) + _MOST_CRASHES and not builder.monitors):
            break
    if problems:
        is_partial = bool(builder.monitors)  # so the fault is not in the config itself
        lines = [f"{line} (with {where})" if is_partial else line for line, where in problems.items()]
        return InputError("\n".join(lines))
    if len(builder.monitors) > 1:
        scores = " and ".join(f"{watch.key} ({watch.mode})" for watch in list(builder.monitors)[:2])
        return InputError(f"the trials would be ranked by different scores, {scores}; set trainer.monitor")
    return None if builder.monitors else RunError(f"no trial could be built: {crashes[0]}")


class _TrialBuilder:
    def __init__(self, config: Path, overrides: Sequence[str], space: Space) -> None:
        self.config, self.overrides, self.space = config, overrides, space
        self.monitors: dict[Watch, None] = {}  # of the trials that were built
        self._task: tuple[str, Task] | None = None  # the latest alone, as data may be large
        self._defaults: dict[str, Any] = {}  # what each task chose once it had read its data

    def try_out(self, settings: Settings, build: bool) -> None:
        root = load_config(self.config, [*self.overrides, *self.space.overrides(settings)])
        data = repr(root.nearest("data").plain())
        with located(root):
            experiment = check_config(root, False, fitted=self._defaults.get(data))
            if not build:
                return
            fitted_on = f"{data} after {experiment.option('init_from')}"
            if not self._task or self._task[0] != fitted_on:
                self._task = None
                self._task = fitted_on, fitted_task(experiment)
            task = self._task[1]
            self._defaults[data] = task.fitted_defaults() if isinstance(task, FitsDefaults) else None
            trainer = build_trainer(experiment, None, task)
            if not trainer.validation:
                key = "data.dev" if trainer.dev_set is None else "trainer.validate"
                raise InputError("a sweep ranks trials on dev scores, so it needs dev data and validation", key)
            trainer.validation.dry_run(trainer)
        self.monitors[trainer.validation.watch] = None
