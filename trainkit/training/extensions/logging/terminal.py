"""Progress in a terminal: a bar, and above it a table of dev scores."""

import time

from rich.console import Console as RichConsole
from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from trainkit.files.run_files import read_rows
from trainkit.formatting import clock_text, number_text
from trainkit.training.extensions.logging.lines import Console, Record, under
from trainkit.training.view import TrainerView

_MOST_ROWS = 10


class Terminal(Console):
    """Drawn from the training loop, not from a thread: loader workers are forked while it is on screen."""

    groups = ("summary", "test")

    def initialize(self, trainer: TrainerView) -> None:
        super().initialize(trainer)
        self._rows = [row for row in read_rows(trainer.out) if "dev/loss" in row] if trainer.out else []
        self._start = (time.monotonic(), trainer.step, trainer.total_number_of_samples_seen)
        self._drawn_at = 0.0
        self._live = Live(console=RichConsole(), auto_refresh=False, transient=True)
        self._live.start()

    def write(self, record: Record) -> None:
        super().write(record)
        if "dev/loss" in record:
            self._rows.append(dict(record))

    def refresh(self) -> None:
        if time.monotonic() - self._drawn_at > 0.2:
            self._live.update(Group(*self._table(), self._bar()), refresh=True)
            self._drawn_at = time.monotonic()

    def finalize(self) -> None:
        if self._live.is_started:
            self._live.stop()
            self._live.console.print(*self._table(), end="")

    def _bar(self) -> RenderableType:
        trainer, (since, first_step, first_sample) = self.trainer, self._start
        seconds, total = max(time.monotonic() - since, 1e-9), trainer.total_steps
        speed = f"{(trainer.total_number_of_samples_seen - first_sample) / seconds:,.0f} samples/s"
        left = total and seconds / max(trainer.step - first_step, 1) * max(total - trainer.step, 0)
        bar = Table.grid(padding=(0, 2))
        bar.add_row(
            f"epoch {trainer.epoch}",
            ProgressBar(total, trainer.step, width=20),
            f"{trainer.step}/{total}" if total else f"step {trainer.step}",
            speed,
            "" if left is None else f"{clock_text(left)} left",
        )
        return bar

    def _table(self) -> list[Table]:
        """The newest rows, and the best wherever it is."""
        if not self._rows:
            return []
        best = self.trainer.best and self.trainer.best.result
        best_step, names = best and best["step"], list(under("dev", self._rows[-1]))
        table = Table(box=None, header_style="bold")
        for title in ("epoch", "step", *(f"dev {name}" for name in names), ""):
            table.add_column(Text(title), justify="right")
        older_best = [row for row in self._rows[:-_MOST_ROWS] if row["step"] == best_step]
        for row in older_best + self._rows[-_MOST_ROWS:]:
            is_best = row["step"] == best_step
            cells = [str(row.get("epoch")), str(row["step"]), *(number_text(row.get(f"dev/{name}")) for name in names)]
            table.add_row(*cells, "best" if is_best else "", style="bold green" if is_best else None)
        return [table]
