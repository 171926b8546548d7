"""Averages the steps since the last line, and hands records to the writers."""

import sys
from collections.abc import Mapping
from contextlib import ExitStack, nullcontext
from typing import Any

from trainkit.engine.options import TrainerOptions
from trainkit.engine.protocols import Writer, has_state
from trainkit.engine.scoring.totals import Totals
from trainkit.errors import InputError
from trainkit.files.writing import without_nan
from trainkit.training.extension_list import LOG, apart, call_hook
from trainkit.training.extensions.logging.display import Display
from trainkit.training.extensions.logging.lines import Console, Lines, LogFile
from trainkit.training.extensions.logging.notebook import Notebook, in_notebook
from trainkit.training.extensions.logging.writers import JsonLines, TensorBoard
from trainkit.training.view import TrainerView


class Log:
    """A record is due at each step line, at the end, and whenever an extension adds to the observation."""

    priority = LOG

    def __init__(self, options: TrainerOptions) -> None:
        if not all(isinstance(writer, Writer) for writer in options.writers):
            raise InputError("a writer needs the method write(record)", "trainer.writers")
        self.options, self.window = options, Totals()
        self.result: dict[str, Any] | None = None  # of a run that has finished, for the writers' finalizers
        self._writers: list[Any] = []
        self._display: Display | None = None
        self._notes: list[str] = []
        self._file: LogFile | None = None
        self._exits = ExitStack()

    def initialize(self, trainer: TrainerView) -> None:
        if trainer.rank:
            return
        if in_notebook():
            self._display = Notebook()
        elif sys.stdout.isatty():
            from trainkit.training.extensions.logging.terminal import Terminal

            self._display = Terminal()
        self._file = LogFile(trainer.out, [*trainer.provenance.notes, *self._notes]) if trainer.out else None
        files = [self._file, JsonLines(trainer.out), TensorBoard(trainer.out)] if trainer.out else []
        self._writers = [*files, self._display or Console(), *self.options.writers]
        with ExitStack() as exits:
            for writer in self._writers:
                call_hook(writer, "initialize", trainer)
                exits.callback(call_hook, writer, "finalize", trainer)
            self._exits = exits.pop_all()

    def __call__(self, trainer: TrainerView) -> None:
        self.window.add(trainer.totals)
        every = self.options.print_every_step
        is_line, is_news = every and trainer.step % every == 0, False
        for key in trainer.observation:
            is_news |= key != "lr" and not key.startswith(("train/", "lr/"))
        ends_silent_epoch = not every and trainer.epoch_ended
        if is_line or is_news or ends_silent_epoch or trainer.progress.is_over:
            scoring = trainer.eval_loop.scoring if self.options.train_metrics else None
            with apart(trainer, "log") if scoring else nullcontext():
                means = self.window.scores(scoring) if self.window.num_samples else {}
            own = {key: float(value) for key, value in trainer.observation.items() if _is_number(value)}
            skipped = {"skipped_steps": trainer.train_step.num_skipped} if trainer.train_step.num_skipped else {}
            train = {f"train/{name}": mean for name, mean in means.items()}
            self.write(trainer, own | train | trainer.scheduled_values.values | skipped)
            if is_line or ends_silent_epoch or (is_news and not every and not trainer.progress.is_over):
                self.window = Totals()
        if self._display:
            self._display.refresh()

    def write(self, trainer: TrainerView, values: Mapping[str, float]) -> None:
        place = {"step": trainer.step, "epoch": trainer.epoch, "elapsed": round(trainer.elapsed_time, 3)}
        record = without_nan(place | {key: value for key, value in values.items() if key not in place})
        with apart(trainer, "writers") if self.options.writers else nullcontext():
            for writer in self._writers:
                writer.write(dict(record))

    def say(self, line: str) -> None:
        """A closing line, which goes below the table of dev scores."""
        if self._display:
            self._display.finalize()
        for writer in self._writers:
            if isinstance(writer, Lines):
                writer.say(line)

    def keep_note(self, line: str) -> None:
        if self._file:
            self._file.say(line)
        else:
            self._notes.append(line)

    def rewind(self, trainer: TrainerView) -> None:
        """Drop the rows of steps that a restored checkpoint has taken back."""
        for writer in self._writers:
            if isinstance(writer, JsonLines | TensorBoard):
                call_hook(writer, "finalize", trainer)
                writer.initialize(trainer)

    def finalize(self) -> None:
        self._file = None
        self._exits.close()

    def state_dict(self) -> dict[str, Any]:
        writers = {  # stored under their classes' names, which therefore must stay
            f"{type(writer).__name__}.{index}": writer.state_dict()
            for index, writer in enumerate(self.options.writers)
            if has_state(writer)
        }
        return {"window": self.window.state_dict(), "writers": writers}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.window.load_state_dict(state["window"])
        for index, writer in enumerate(self.options.writers):
            if (name := f"{type(writer).__name__}.{index}") in state["writers"]:
                writer.load_state_dict(state["writers"][name])


def _is_number(value: Any) -> bool:
    """An extension may leave anything in the observation for another one to read."""
    return hasattr(value, "__float__") and all(size == 1 for size in getattr(value, "shape", ()))
