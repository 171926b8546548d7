"""Progress in a notebook: one output that is updated in place, with no widgets."""

import sys

from trainkit.training.extensions.logging.display import Display
from trainkit.training.extensions.logging.lines import Record, scores_text, under
from trainkit.training.summary import html_table, html_text
from trainkit.training.view import TrainerView


def in_notebook() -> bool:
    """IPython in a terminal has no kernel."""
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


class Notebook(Display):
    prints_steps = False
    seconds_between_draws = 0.5

    def initialize(self, trainer: TrainerView) -> None:
        from IPython.display import display

        super().initialize(trainer)
        self._training = ""
        self._output = display(self._content(), raw=True, display_id=True)

    def write(self, record: Record) -> None:
        super().write(record)
        if scores := under("train", record):
            self._training = f"train {scores_text(scores)}"

    def draw(self) -> None:
        if self._output:
            self._output.update(self._content(), raw=True)

    def finalize(self) -> None:
        self.draw()
        self._output = None

    def _content(self) -> dict[str, str]:
        trainer, scores = self.trainer, self.scores()
        line = "  ".join(filter(None, [f"epoch {trainer.epoch}", *self.pace(), self._training]))
        bar = f'<progress value="{trainer.step}" max="{trainer.total_steps}"></progress>' if trainer.total_steps else ""
        return {
            "text/plain": "\n".join([line, *map("  ".join, scores)]),
            "text/html": bar + html_text(line, "pre") + (html_table(scores[0], scores[1:]) if scores else ""),
        }
