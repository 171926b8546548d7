"""Progress as lines of text, on the console and in `train.log`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from trainkit.files.layout import LOG
from trainkit.files.writing import writing
from trainkit.formatting import clock_text, number_text
from trainkit.training.view import TrainerView

Record = Mapping[str, Any]


def scores_text(scores: Mapping[str, float | None]) -> str:
    return "  ".join(f"{name} {number_text(value)}" for name, value in scores.items())


def under(prefix: str, record: Record) -> dict[str, Any]:
    return {key.removeprefix(f"{prefix}/"): value for key, value in record.items() if key.startswith(f"{prefix}/")}


class Lines:
    groups: tuple[str, ...] = ("dev", "summary", "test")
    prints_steps = True

    def initialize(self, trainer: TrainerView) -> None:
        self.trainer = trainer

    def write(self, record: Record) -> None:
        for line in self._lines(record):
            self.say(line)

    def say(self, line: str) -> None:
        raise NotImplementedError

    def _lines(self, record: Record) -> Iterator[str]:
        every = self.trainer.options.print_every_step
        place = f"epoch {record['epoch']}  step {record['step']}"
        elapsed = f"elapsed {clock_text(record['elapsed'])}"
        is_summary = under("summary", record) or under("test", record)
        if self.prints_steps and every and record["step"] % every == 0 and not is_summary:
            rate = f"lr {record['lr']:.3g}  " if record.get("lr") is not None else ""
            yield f"{place}  {scores_text({'loss': None} | under('train', record))}  {rate}{elapsed}"
        for group in self.groups:
            if scores := under(group, record):
                best = self.trainer.best and self.trainer.best.result
                mark = "  (best)" if group == "dev" and best and best["step"] == record["step"] else ""
                yield f"{place}  {group}  {scores_text(scores)}  {elapsed}{mark}"


class Console(Lines):
    def say(self, line: str) -> None:
        print(line, flush=True)


class LogFile(Lines):
    def __init__(self, folder: Path, first_lines: list[str]) -> None:
        self.path = folder / LOG
        self._append("".join(f"{line}\n" for line in first_lines))

    def say(self, line: str) -> None:
        self._append(f"{line}\n")

    def _append(self, text: str) -> None:
        with writing(self.path), self.path.open("a", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
