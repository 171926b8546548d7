"""Progress in a terminal: a bar, and above it a table of dev scores."""

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from trainkit.training.extensions.logging.display import BEST, Display
from trainkit.training.view import TrainerView


class Terminal(Display):
    def initialize(self, trainer: TrainerView) -> None:
        super().initialize(trainer)
        self._live = Live(console=Console(), auto_refresh=False, transient=True)
        self._live.start()

    def draw(self) -> None:
        trainer, bar = self.trainer, Table.grid(padding=(0, 2))
        bar.add_row(f"epoch {trainer.epoch}", ProgressBar(trainer.total_steps, trainer.step, width=20), *self.pace())
        self._live.update(Group(*self._table(), bar), refresh=True)

    def finalize(self) -> None:
        if self._live.is_started:
            self._live.stop()
            self._live.console.print(*self._table(), end="")

    def _table(self) -> list[Table]:
        if not (scores := self.scores()):
            return []
        table = Table(box=None, header_style="bold")
        for title in scores[0]:
            table.add_column(Text(title), justify="right")
        for row in scores[1:]:
            table.add_row(*row, style="bold green" if row[-1] == BEST else None)
        return [table]
