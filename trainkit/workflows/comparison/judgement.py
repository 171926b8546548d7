"""Says which runs compare, which of them is best, and whether its lead is noise. Every command asks here."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from trainkit.config.save import flattened
from trainkit.errors import listed
from trainkit.files.folds import HELD_OUT
from trainkit.formatting import number_text
from trainkit.noise import margin_over_folds, margin_over_samples, margin_over_seeds
from trainkit.workflows.comparison.candidates import Candidate
from trainkit.workflows.comparison.runs import Run


@dataclass(frozen=True)
class Lead:
    """Of one candidate over the next. The margin is None where nothing shows how large chance is."""

    size: float
    margin: float | None
    sources: tuple[str, ...] = ()  # what the margin covers

    @property
    def is_noise(self) -> bool | None:
        return True if not self.size else None if self.margin is None else self.size <= self.margin

    def text(self, first: str, second: str) -> str:
        if not self.size:
            return f"{first} ties with {second}."
        leads = f"{first} leads {second} by {number_text(self.size)}"
        if self.margin is None:
            return f"{leads}. One seed each cannot tell whether that is noise."
        noise = f"the noise of {' and '.join(self.sources)} (up to {number_text(self.margin)})"
        return f"{leads}, which is {'within' if self.is_noise else 'beyond'} {noise}."


@dataclass
class Ranking:
    """Candidates that compare, the best first."""

    candidates: list[Candidate]

    @property
    def lead(self) -> Lead | None:
        return lead_between(*self.candidates[:2]) if self.candidates[1:] else None

    @property
    def verdict(self) -> str | None:
        return self.lead.text(self.candidates[0].name, self.candidates[1].name) if self.lead else None

    def plain(self) -> dict[str, Any]:
        lead = self.lead
        told = lead and {"size": lead.size, "margin": lead.margin, "within_noise": lead.is_noise, "text": self.verdict}
        return {"names": [candidate.name for candidate in self.candidates], "lead": told}


@dataclass
class Judgement:
    rankings: list[Ranking]
    unranked: list[Candidate]
    warnings: list[str]  # why runs do not compare, and which are unfinished or have no rank

    @property
    def in_order(self) -> list[tuple[Candidate, int | None]]:
        """Each with its rank among those that it compares with."""
        ranked = [(it, rank) for ranking in self.rankings for rank, it in enumerate(ranking.candidates, 1)]
        return [*ranked, *((candidate, None) for candidate in self.unranked)]

    @property
    def grouped(self) -> list[tuple[Ranking, list[Candidate]]]:
        """Each ranking with the unranked that are of its kind. Those of another kind come with an empty ranking."""
        ranked = [candidate for ranking in self.rankings for candidate in ranking.candidates]
        groups = {_kind(ranking.candidates[0], ranked): (ranking, list[Candidate]()) for ranking in self.rankings}
        for candidate in self.unranked:
            kind = _kind(candidate, ranked)
            if not candidate.fingerprints:  # it has no dev, or has not begun
                siblings = (_kind(other, ranked) for other in ranked if other.sweep and other.sweep == candidate.sweep)
                other_data = frozenset(candidate.runs[0].fingerprints.items())
                kind = next(siblings, (*kind, other_data) if other_data else kind)
            groups.setdefault(kind, (Ranking([]), []))[1].append(candidate)
        return list(groups.values())


def judge(candidates: Sequence[Candidate]) -> Judgement:
    """Those compare that have the same monitor and data, and the same loss if that is the monitor."""
    ranked, unranked = [it for it in candidates if it.scores], [it for it in candidates if not it.scores]
    alike: dict[tuple[object, ...], list[Candidate]] = {}
    for candidate in ranked:
        alike.setdefault(_kind(candidate, ranked), []).append(candidate)
    rankings = [Ranking(sorted(group, key=_standing)) for group in alike.values()]
    warnings = [*_data_warnings([run for it in candidates for run in it.runs]), *_other_measures(ranked)]
    return Judgement(rankings, unranked, [*warnings, *(_shortfalls(candidates) if candidates[1:] else ())])


def lead_between(first: Candidate, second: Candidate) -> Lead:
    size = abs(_standing(first)[0] - _standing(second)[0])
    if first.has_folds:
        return Lead(size, margin_over_folds(first.scores, second.scores), ("the folds",))
    margins = {"the seeds": margin_over_seeds(first.scores, second.scores)}
    if len(first.jackknife) == len(second.jackknife) > 1 and first.fingerprints == second.fingerprints:
        margins["the dev samples"] = margin_over_samples(first.jackknife, second.jackknife)
    known = {source: margin for source, margin in margins.items() if margin is not None}
    return Lead(size, math.hypot(*known.values()) if known else None, tuple(known))


def lead_over_trivial(folds: Candidate) -> Lead | None:
    """Of a cross-validation over the trivial predictor. Below 0 if that does better."""
    if not (folds.scores and folds.monitor):
        return None
    key, mode = folds.monitor
    trivial = [score for run in folds.runs if (score := run.trivial_scores.get(HELD_OUT, {}).get(key)) is not None]
    if len(trivial) != len(folds.scores):
        return None
    size = (statistics.mean(folds.scores) - statistics.mean(trivial)) * (1 if mode == "max" else -1)
    return Lead(size, margin_over_folds(folds.scores, trivial), ("the folds",))


def _data_warnings(runs: Sequence[Run]) -> list[str]:
    """A line for each scored split whose data is not the same in all runs. The folds of a cv differ by design."""
    first_with: dict[str, dict[str, Run]] = {}
    for run in runs:
        for split, fingerprint in run.fingerprints.items():
            if split != "train" and not (run.fold and split in ("dev", HELD_OUT)):
                first_with.setdefault(split, {}).setdefault(fingerprint, run)
    return [
        f"{_joined([str(run.path) for run in found.values()])} were scored on different {split} data,"
        " so those scores do not compare"
        for split, found in first_with.items()
        if len(found) > 1
    ]


def _standing(candidate: Candidate) -> tuple[float, float]:
    """Sorts by mean, then by the smaller spread. Means that differ by rounding alone are a tie."""
    if not (score := candidate.score):
        return math.inf, 0.0
    sign = 1 if candidate.monitor and candidate.monitor[1] == "min" else -1
    return float(f"{score['mean']:.12g}") * sign, score["std"] or 0.0


def _kind(candidate: Candidate, ranked: Sequence[Candidate]) -> tuple[object, ...]:
    return candidate.monitor, _data_of(candidate, ranked), _loss_of(candidate)


def _data_of(candidate: Candidate, everyone: Sequence[Candidate]) -> object:
    """A sweep that varies the data has asked for one ranking all the same, and gets it with a warning."""
    of_sweep = {other.fingerprints for other in everyone if candidate.sweep and other.sweep == candidate.sweep}
    return candidate.sweep if len(of_sweep) > 1 else candidate.fingerprints


def _loss_of(candidate: Candidate) -> str | None:
    """Without one in the config, the loss is the model's own."""
    config = next((run.config for run in candidate.runs if "model" in run.config), None)
    if not (config and candidate.monitor and candidate.monitor[0] == "loss"):
        return None
    return repr(sorted(flattened(config.get("loss") or flattened(config).get("model.type")).items()))


def _other_measures(ranked: Sequence[Candidate]) -> Iterator[str]:
    monitors = {it.monitor: f"{it.name} by {it.monitor[0]}" for it in reversed(ranked) if it.monitor}
    if len(monitors) > 1:
        yield f"runs that monitor different scores are ranked apart: {_joined(sorted(monitors.values()))}"
    if len({it.has_folds for it in ranked}) > 1:
        yield "a cross-validation is ranked by its held-out rows, and so apart from runs that are ranked by dev"
    by_folds = {it.fingerprints: it.name for it in reversed(ranked) if it.has_folds}
    if len(by_folds) > 1:
        yield f"{_joined(sorted(by_folds.values()))} have different data or folds, so their scores do not compare"
    on_data: dict[object, dict[str, str]] = {}
    for candidate in ranked:
        if loss := _loss_of(candidate):
            on_data.setdefault(_data_of(candidate, ranked), {}).setdefault(loss, candidate.name)
    for names in on_data.values():
        if len(names) > 1:
            yield f"{_joined([*names.values()])} monitor different losses, which do not compare; monitor a metric"


def _shortfalls(candidates: Sequence[Candidate]) -> Iterator[str]:
    """Names those that are left out, or judged before their end."""
    by_remark: dict[str, list[str]] = {}
    for candidate in candidates:
        if not candidate.scores:
            by_remark.setdefault(f"not ranked, {candidate.why_unranked}", []).append(candidate.name)
        elif any(run.status != "finished" for run in candidate.runs if run.summary):
            by_remark.setdefault("unfinished, and ranked by the best score so far", []).append(candidate.name)
    return (f"{remark}: {listed(names)}" for remark, names in by_remark.items())


def _joined(names: Sequence[str]) -> str:
    return f"{listed(names[:-1])} and {names[-1]}"
