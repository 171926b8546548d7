"""The extensions of a run: what runs, when, and in which order."""

import inspect
import itertools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Annotated, Any

from trainkit.engine.devices.randomness import isolated
from trainkit.engine.options import When
from trainkit.engine.protocols import StandIn, has_state
from trainkit.engine.scoring.routing import default_name
from trainkit.errors import InputError, RunError, suggest
from trainkit.notes import note
from trainkit.registry import is_built_in
from trainkit.signature import about
from trainkit.training.triggers import Trigger, as_trigger, is_certain
from trainkit.training.view import TrainerView

# Priorities. Higher runs first. Below zero an extension only records: the decision to stop is already taken.
CHANGE, EVALUATE, DECIDE, READ, LOG, KEEP, SNAPSHOT = 400, 300, 200, 100, -100, -200, -1_000_000


@dataclass(frozen=True)
class Placement:
    """The options that every extension takes in a config."""

    trigger: Annotated[When | None, about("default: the extension's own, else every step")] = None
    name: Annotated[str | None, about("what its state is saved under")] = None
    priority: Annotated[int | None, about("higher runs first; default: its own, else 100")] = None


@dataclass
class Preparation:
    """An extension whose work is done before the first step."""

    initialize: Callable[[TrainerView], None]

    def __call__(self, trainer: TrainerView) -> None:
        pass


class _Entry:
    def __init__(self, extension: Callable[[TrainerView], Any], name: str, trigger: Trigger | None, priority: int):
        self.extension, self.name, self.trigger, self.priority = extension, name, trigger, priority
        self.is_built_in = is_built_in(extension)
        self.is_bare = self.is_built_in and trigger is None  # it runs at every step, and draws no random numbers
        self.is_due = None if trigger is None else asking(trigger)

    @property
    def at_end(self) -> bool:
        return getattr(self.extension, "at_end", False)


def asking(trigger: Trigger) -> Trigger:
    """The trigger, made to give all processes one answer, and to leave training's random numbers alone."""

    def by_first_clock(trainer: TrainerView) -> bool:
        return trainer.group.any(trigger(trainer) and trainer.group.rank == 0)

    def by_any_process(trainer: TrainerView) -> bool:
        with apart(trainer, "trigger"):
            return trainer.group.any(bool(trigger(trainer)))

    return trigger if is_certain(trigger) else by_first_clock if is_built_in(trigger) else by_any_process


@contextmanager
def apart(trainer: TrainerView, *place: str) -> Iterator[None]:
    """With random numbers of its own, so that how often something runs cannot change training."""
    with isolated(trainer.seed, *place, trainer.step, device=trainer.device) as outer:
        before, trainer.random_state = trainer.random_state, trainer.random_state or outer
        try:
            yield
        finally:
            trainer.random_state = before


class ExtensionList:
    def __init__(self) -> None:
        self.entries: list[_Entry] = []
        self._initialized: list[Any] = []
        self._acting: list[_Entry] = []
        self._recording: list[_Entry] = []
        self._skipped: list[_Entry] = []
        self._loaded: dict[str, Any] = {}

    def add(self, extension: Any, placement: Placement) -> None:
        if not callable(extension) or isinstance(extension, type):
            raise InputError(f"{extension!r} must be an object to call as extension(trainer)", "extensions")
        stem = placement.name or default_name("extension", extension)
        names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(1)))
        name = next(name for name in names if all(name != entry.name for entry in self.entries))
        when = placement.trigger or getattr(extension, "trigger", None)
        priority = getattr(extension, "priority", READ) if placement.priority is None else placement.priority
        self.entries.append(_Entry(extension, name, None if when is None else as_trigger(when), priority))
        self.entries.sort(key=lambda entry: -entry.priority)
        self._acting = [entry for entry in self.entries if entry.priority >= 0]
        self._recording = self.entries[len(self._acting) :]

    def get(self, name: str) -> Any:
        by_name = {entry.name: entry.extension for entry in self.entries}
        if name not in by_name:
            raise InputError(f"no extension has the name {name!r}; {suggest(name, by_name)}")
        return by_name[name]

    def initialize(self, trainer: TrainerView) -> None:
        """Each extension is initialized once, and only then gets the state that was loaded for it."""
        for name, thing in [("updater", trainer.updater), *((e.name, e.extension) for e in self.entries)]:
            if not any(thing is other for other in self._initialized):
                with isolated(trainer.seed, "initialize", name, device=trainer.device):
                    call_hook(thing, "initialize", trainer)
                self._initialized.append(thing)
        state, self._loaded = self._loaded, {}
        for entry in self.entries:
            for role, thing in _stateful(entry).items():
                if role in state.get(entry.name, {}):
                    thing.load_state_dict(state[entry.name][role])

    def prepare(self, trainer: TrainerView) -> None:
        """For a command that takes steps and runs no extensions."""
        for entry in self.entries:
            if isinstance(entry.extension, Preparation):
                entry.extension.initialize(trainer)

    def trigger_of(self, extension: Any) -> Trigger | None:
        return next(entry.trigger for entry in self.entries if entry.extension is extension)

    @property
    def has_own(self) -> bool:
        """Whether any extension is the user's, which could put anything into the observation."""
        return any(not entry.is_built_in for entry in self.entries)

    @property
    def stand_ins(self) -> list[StandIn]:
        extensions: list[object] = [entry.extension for entry in self.entries]
        return [extension for extension in extensions if isinstance(extension, StandIn)]

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        with ExitStack() as stack:
            for extension in self.stand_ins:
                stack.enter_context(extension.evaluating())
            yield

    def act(self, trainer: TrainerView) -> None:
        """Run the extensions that are due and may affect the run."""
        self._skipped = []
        for entry in self._acting:
            if entry.is_due is None or entry.is_due(trainer):
                self._run(entry, trainer)
            else:
                self._skipped.append(entry)

    def record(self, trainer: TrainerView, is_last_step: bool) -> None:
        """Run the rest. On the last step, those marked `at_end` run too, after every decision was taken.

        So a closing validation cannot reach a plateau scheduler or early stopping, and a run whose limit is
        raised later has the weights of one that had the higher limit from the start.
        """
        for entry in self._skipped if is_last_step else ():
            if entry.at_end:
                self._run(entry, trainer)
        for entry in self._recording:
            if entry.is_due is None or entry.is_due(trainer) or (is_last_step and entry.at_end):
                self._run(entry, trainer)

    def finalize(self, trainer: TrainerView, failing: bool) -> None:
        """Every finalizer runs. One that fails hides neither the run's own error nor the other finalizers."""
        errors = []
        while self._initialized:
            try:
                call_hook(self._initialized.pop(0), "finalize", trainer)
            except Exception as error:
                errors.append(error)
        for other in errors if failing else errors[1:]:
            if not isinstance(other, RunError):  # a log that met the same full disk
                note(f"a finalizer failed too: {other!r}")
        if errors and not failing:
            raise errors[0]

    def state_dict(self) -> dict[str, Any]:
        return {
            entry.name: {role: thing.state_dict() for role, thing in _stateful(entry).items()} for entry in self.entries
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._loaded = state

    def _run(self, entry: _Entry, trainer: TrainerView) -> None:
        if entry.is_bare:
            entry.extension(trainer)
            return
        with apart(trainer, "extension", entry.name), trainer.train_step.reporter.into(trainer.observation.__setitem__):
            entry.extension(trainer)


def call_hook(thing: Any, name: str, trainer: TrainerView) -> None:
    """Call an optional method, with the trainer if it takes an argument."""
    if hook := getattr(thing, name, None):
        hook(*([trainer] if inspect.signature(hook).parameters else []))


def _stateful(entry: _Entry) -> dict[str, Any]:
    things = {"state": entry.extension, "trigger": entry.trigger}
    return {role: thing for role, thing in things.items() if has_state(thing)}
