"""What a display that redraws itself shows: how far the run is, and a table of dev scores."""

import time

from trainkit.files.run_files import read_rows
from trainkit.formatting import clock_text, number_text
from trainkit.training.extensions.logging.lines import Console, Record, under
from trainkit.training.view import TrainerView

BEST = "best"
_MOST_ROWS = 10


class Display(Console):
    """Drawn from the training loop, not from a thread: loader workers are forked while it is on screen."""

    groups = ("summary", "test")
    seconds_between_draws = 0.2

    def initialize(self, trainer: TrainerView) -> None:
        super().initialize(trainer)
        self._rows = [row for row in read_rows(trainer.out) if "dev/loss" in row] if trainer.out else []
        self._start = (time.monotonic(), trainer.step, trainer.total_number_of_samples_seen)
        self._drawn_at = 0.0

    def write(self, record: Record) -> None:
        super().write(record)
        if "dev/loss" in record:
            self._rows.append(dict(record))

    def refresh(self) -> None:
        if time.monotonic() - self._drawn_at > self.seconds_between_draws:
            self.draw()
            self._drawn_at = time.monotonic()

    def draw(self) -> None:
        raise NotImplementedError

    def finalize(self) -> None:
        raise NotImplementedError

    def pace(self) -> list[str]:
        """The steps done, the speed, and the time left."""
        trainer, (since, first_step, first_sample) = self.trainer, self._start
        seconds, total = max(time.monotonic() - since, 1e-9), trainer.total_steps
        left = total and seconds / max(trainer.step - first_step, 1) * max(total - trainer.step, 0)
        return [
            f"{trainer.step}/{total}" if total else f"step {trainer.step}",
            f"{(trainer.total_number_of_samples_seen - first_sample) / seconds:,.0f} samples/s",
            "" if left is None else f"{clock_text(left)} left",
        ]

    def scores(self) -> list[list[str]]:
        """A header, the newest rows, and the best wherever it is. Empty before the first validation."""
        if not self._rows:
            return []
        best = self.trainer.best and self.trainer.best.result
        best_step, names = best and best["step"], list(under("dev", self._rows[-1]))
        table = [["epoch", "step", *(f"dev {name}" for name in names), ""]]
        older_best = [row for row in self._rows[:-_MOST_ROWS] if row["step"] == best_step]
        for row in older_best + self._rows[-_MOST_ROWS:]:
            cells = [str(row.get("epoch")), str(row["step"]), *(number_text(row.get(f"dev/{name}")) for name in names)]
            table.append([*cells, BEST if row["step"] == best_step else ""])
        return table
