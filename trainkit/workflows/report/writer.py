"""Writes the page. If asked again, it reads and scores only the runs that have changed."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from trainkit.errors import listed
from trainkit.files.layout import METRICS, SUMMARY
from trainkit.files.writing import replacing
from trainkit.notes import note, recorded, silenced
from trainkit.workflows.comparison.candidates import candidates_of
from trainkit.workflows.comparison.judgement import judge
from trainkit.workflows.comparison.runs import Run
from trainkit.workflows.report.curves import Curves, points_for, read_curves
from trainkit.workflows.report.diagnosis import DIAGNOSIS
from trainkit.workflows.report.mistakes import Mistakes, find_mistakes
from trainkit.workflows.report.page import render
from trainkit.workflows.report.sections import Entry, sections_of

Kept = TypeVar("Kept")


@dataclass
class Writer:
    output: Path
    trust_code: bool
    code_dir: Path | None
    waits_for_ends: bool = False  # scoring a run after each change would take its processor
    _written: object = None
    _kept: dict[tuple[str, Path], tuple[object, Any]] = field(default_factory=dict)
    _told: set[str] = field(default_factory=set)

    def write(self, runs: Sequence[Run], *, is_live: bool) -> None:
        state = is_live, [(it.path, it.status, it.trial, _stamps(it, (SUMMARY, METRICS, DIAGNOSIS))) for it in runs]
        if state == self._written:
            return
        with silenced(), recorded() as notes:
            page = self._page(runs, is_live)
        for text in notes:
            if text not in self._told:
                self._told.add(text)
                note(text)
        with replacing(self.output) as file:
            file.write(page.encode(errors="replace"))
        self._written = state

    def _page(self, runs: Sequence[Run], is_live: bool) -> str:
        candidates = candidates_of(runs)
        judgement = judge(candidates)
        for warning in judgement.warnings:
            note(warning)
        sections = sections_of(candidates, judgement, lambda run: self._curves(run, points_for(len(runs))))
        entries = [entry for section in sections for entry in section.entries]
        mistakes = list(map(self._mistakes, entries))
        for reason in dict.fromkeys(found.why_not for found in mistakes if found.why_not):
            names = listed((it.name for it in entries if mistakes[it.number].why_not == reason), 3)
            note(f"no mistakes are shown for {names}: {reason if reason.isprintable() else ascii(reason)}")
        return render(sections, judgement.warnings, mistakes, is_live)

    def _curves(self, run: Run, most_points: int) -> Curves:
        state = most_points, run.best_step, _stamps(run, [METRICS])
        return self._once(("curves", run.path), state, lambda: read_curves(run, most_points))

    def _mistakes(self, entry: Entry) -> Mistakes:
        if self.waits_for_ends and entry.run.status == "running":
            return Mistakes("--watch scores a run when it has ended")
        state = entry.colour, entry.is_in_full, _stamps(entry.run, [SUMMARY, METRICS])
        return self._once(
            ("mistakes", entry.run.path), state, lambda: find_mistakes(entry, self.trust_code, self.code_dir)
        )

    def _once(self, key: tuple[str, Path], state: object, make: Callable[[], Kept]) -> Kept:
        if key not in self._kept or self._kept[key][0] != state:
            self._kept[key] = state, make()
        kept: Kept = self._kept[key][1]
        return kept


def _stamps(run: Run, names: Iterable[str]) -> list[tuple[int, int]]:
    stamps = []
    for name in names:
        with suppress(OSError):
            found = (run.path / name).stat()
            stamps.append((found.st_mtime_ns, found.st_size))
    return stamps
