"""The runs as the page shows them: in sections of those that compare, by rank, each with a short name and a colour."""

import itertools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from trainkit.config.save import flattened
from trainkit.errors import listed
from trainkit.workflows.comparison.candidates import Candidate
from trainkit.workflows.comparison.judgement import Judgement, Ranking
from trainkit.workflows.comparison.runs import Run
from trainkit.workflows.report.charts import COLOURS
from trainkit.workflows.report.curves import Curves

FEW_RUNS = 3

_DASHES = ("solid", "dash", "dot")


@dataclass
class Entry:
    number: int  # by which the page hides the run
    run: Run
    name: str
    curves: Curves
    style: int  # the seeds of one experiment share it
    is_in_full: bool  # whether it gets what would be too slow or too large for each of many runs

    @property
    def colour(self) -> str:
        return COLOURS[self.style % len(COLOURS)]

    @property
    def dash(self) -> str:
        return _DASHES[self.style // len(COLOURS) % len(_DASHES)]


@dataclass
class Group:
    """The seeds of one experiment, or the folds of a cross-validation."""

    candidate: Candidate
    rank: int | None
    entries: list[Entry]


@dataclass
class Section:
    ranking: Ranking
    groups: list[Group]

    @property
    def entries(self) -> list[Entry]:
        return [entry for group in self.groups for entry in group.entries]

    @property
    def title(self) -> str:
        """The data, and what the runs are ranked by."""
        configs, first = [flattened(entry.run.config) for entry in self.entries], self.groups[0].candidate
        files = {Path(file).name: None for config in configs if isinstance(file := config.get("data.train"), str)}
        data = listed(files, 3) or self.entries[0].name
        if not (self.ranking.candidates and first.monitor):
            return f"{data}, not ranked"
        loss = configs[0].get("loss.type") if first.monitor[0] == "loss" else None
        return f"{data}, by {'held-out' if first.has_folds else 'dev'} {first.monitor[0]}{f' ({loss})' if loss else ''}"


def sections_of(
    candidates: Sequence[Candidate], judgement: Judgement, curves_of: Callable[[Run], Curves]
) -> list[Section]:
    """Colours go by the order of the folders, so that they stay when the ranks change."""
    runs = [run for candidate in candidates for run in candidate.runs]
    root, numbers, ranks = common_folder(runs), itertools.count(), dict(judgement.in_order)
    sections = []
    for ranking, unranked in judgement.grouped:
        members, groups = [*ranking.candidates, *unranked], []
        styles = {it: style for style, it in enumerate(sorted(members, key=candidates.index))}
        for candidate in members:
            entries = []
            for run in candidate.runs:
                is_in_full = len(runs) <= FEW_RUNS or run is members[0].runs[0]
                name = str(run.path.resolve().relative_to(root))
                entries.append(Entry(next(numbers), run, name, curves_of(run), styles[candidate], is_in_full))
            groups.append(Group(candidate, ranks[candidate], entries))
        sections.append(Section(ranking, groups))
    return sections


def common_folder(runs: Sequence[Run]) -> Path:
    return Path(os.path.commonpath([run.path.resolve().parent for run in runs]))
