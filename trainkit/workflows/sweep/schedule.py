"""Starts a sweep's runs as slots come free, and records how each ends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import wait
from pathlib import Path

from trainkit.config.save import value_text
from trainkit.data.task import Declared
from trainkit.errors import Interrupted
from trainkit.files.layout import LAST
from trainkit.formatting import clock_text, number_text
from trainkit.registry import components
from trainkit.signals import caught_signals
from trainkit.workflows.comparison.runs import Run, run_in
from trainkit.workflows.comparison.sweep_record import Entry, Monitor, SweepRecord, Trial, write_record
from trainkit.workflows.sweep.children import Child
from trainkit.workflows.sweep.folder import add_trial
from trainkit.workflows.sweep.job import Job
from trainkit.workflows.sweep.search import PRUNED, Pruner, suggest_trial
from trainkit.workflows.sweep.space import Space

_SIGNAL_DELAY = 0.1


@dataclass
class Schedule:
    config: Path
    overrides: Sequence[str]
    space: Space
    out: Path
    record: SweepRecord
    jobs: int
    say: Callable[[str], None]
    _running: dict[int, tuple[Child, Trial, Entry]] = field(default_factory=dict)  # by slot
    _curves: dict[int, list[float | None]] = field(default_factory=dict)  # of first runs that are over, by trial

    def run(self) -> None:
        """After a signal, each run saves and none is started."""
        self.jobs = min(self.jobs, self._num_left())
        with caught_signals() as signals:
            try:
                while not signals and self._fill_slots():
                    self._collect(signals)
                for child, _, _ in self._running.values():
                    child.ask_to_stop()
                while self._running:
                    self._collect(signals)
            finally:
                for child, _, _ in self._running.values():
                    child.kill()
        if signals:
            raise Interrupted(signals[0], self.out)

    def _num_left(self) -> int:
        pending = sum(entry.status == "pending" for trial in self.record.trials for entry in trial.runs)
        return pending + max(self.space.num_trials - len(self.record.trials), 0) * len(self.space.seeds)

    def _fill_slots(self) -> bool:
        for slot in range(self.jobs):
            if slot not in self._running and (found := self._next()):
                self._start(slot, *found)
        return bool(self._running)

    def _next(self) -> tuple[Trial, Entry] | None:
        """With pruning, a trial's other seeds wait for the verdict on its first."""
        busy = {id(entry) for _, _, entry in self._running.values()}
        for trial in self.record.trials:
            is_undecided = self.space.prune and trial.runs[0].status == "pending"
            for entry in trial.runs[:1] if is_undecided else trial.runs:
                if entry.status == "pending" and id(entry) not in busy:
                    return trial, entry
        if len(self.record.trials) >= self.space.num_trials:
            return None
        lengths = {trial.number: len(self._curve(trial)) for trial in self.record.trials if trial.status == "pruned"}
        trial = add_trial(self.record, suggest_trial(self.space, self.record, lengths), self.space)
        write_record(self.out, self.record)
        return trial, trial.runs[0]

    def _start(self, slot: int, trial: Trial, entry: Entry) -> None:
        folder = self.out / trial.folder(entry.seed)
        own = [f"seed={entry.seed}", f"trainer.out={value_text(str(folder.absolute()))}"]
        if self.record.defaults == 1 and not (folder / LAST).exists():
            own += _first_defaults(self.record)
        overrides = [*self.overrides, *self.space.overrides(trial.settings), *own]
        pruners = []
        if self.space.prune and entry is trial.runs[0]:
            finished = [other for other in self.record.trials if other.runs[0].status == "finished"]
            pruners = [Pruner([self._curve(other) for other in finished])]
        job = Job(self.config, overrides, pruners, slot, self.jobs)
        self._running[slot] = Child(job, folder.with_suffix(".log")), trial, entry
        self._tell(trial, entry, f"started  {self.space.text(trial.settings)}")

    def _collect(self, signals: list[int]) -> None:
        ready = wait([child.answers for child, _, _ in self._running.values()], _SIGNAL_DELAY)
        for slot in [slot for slot, (child, _, _) in self._running.items() if child.answers in ready]:
            child, trial, entry = self._running.pop(slot)
            try:
                entry.status, entry.error = child.answer()
            except ChildProcessError as error:
                entry.status, entry.error = "killed", str(error)
            if signals and entry.error:  # the signal may have hit its workers too
                entry.status, entry.error = "interrupted", None
            self._conclude(trial, entry)

    def _conclude(self, trial: Trial, entry: Entry) -> None:
        run = self._run(trial, entry)
        if run.monitor and not entry.error:
            key, mode = run.monitor
            entry.score, self.record.monitor = run.score, Monitor(key=key, mode=mode)
        if entry.status == "finished" and run.status != "finished":  # paused by trainer.max_time
            entry.status = "interrupted"
        elif entry.status == "finished" and str(run.summary.get("stop_reason")).startswith(PRUNED):
            for other in trial.runs:
                if other is entry or other.status == "pending":
                    other.status = "pruned"
        write_record(self.out, self.record)
        score = f"dev {run.monitor[0]} {number_text(entry.score)}  " if run.monitor else ""
        done = f"{score}step {run.steps or 0}  elapsed {clock_text(run.elapsed or 0)}"
        self._tell(trial, entry, f"{entry.status}  {entry.error or done}")

    def _run(self, trial: Trial, entry: Entry) -> Run:
        folder = self.out / trial.folder(entry.seed)
        return run_in(folder) or Run(folder, entry.status)

    def _curve(self, trial: Trial) -> list[float | None]:
        if trial.number not in self._curves:
            self._curves[trial.number] = [score for score, _ in self._run(trial, trial.runs[0]).validations()]
        return self._curves[trial.number]

    def _tell(self, trial: Trial, entry: Entry, text: str) -> None:
        total = max(self.space.num_trials, len(self.record.trials))
        self.say(f"trial {trial.number}/{total}  seed {entry.seed}  {text}".rstrip())


def _first_defaults(record: SweepRecord) -> list[str]:
    """Overrides that give an old sweep's remaining trials the monitor and the model that its earlier ones had."""
    given = {*record.config, *record.keys}
    by_accuracy = record.monitor == Monitor(key="accuracy", mode="max") and "trainer.monitor.key" not in given
    task = components("data").get(record.config.get("data.type", ""))
    former = given.isdisjoint(("model", "model.type")) and Declared.by(task).former_model
    return ["trainer.monitor=accuracy"] * by_accuracy + ([f"model.type={former.name}"] if former else [])
