"""Samples that occur twice: in one split, with the same label or another, or in two splits."""

from collections.abc import Hashable

from trainkit.data.survey.findings import Findings, percent
from trainkit.data.survey.survey import Item, Survey


def check_duplicates(name: str, survey: Survey, report: Findings) -> dict[str, int]:
    first: dict[Hashable, Item] = {}
    with_target: dict[Hashable, Item] = {}
    duplicates, conflicts = [], []
    for item in (item for item in survey.items if item.inputs is not None):
        if (same := with_target.setdefault((item.inputs, item.target), item)) is not item:
            duplicates.append((item, same))
        elif not survey.has_many_answers and (other := first.setdefault(item.inputs, item)) is not item:
            conflicts.append((item, other))
    if len(duplicates) > survey.natural_repeats * len(survey.items):
        item, earlier = duplicates[0]
        report.warn(
            "duplicates",
            f"duplicates in {name}: {survey.out_of(len(duplicates))}; this one repeats {earlier.where}",
            "Remove the copies, unless they are meant to count twice.",
            item.where,
        )
    if conflicts:
        item, earlier = conflicts[0]
        report.warn(
            "conflicting_labels",
            f"conflicting labels in {name}: {survey.out_of(len(conflicts))};"
            f" this one has the inputs of {earlier.where} and another label",
            "Correct or remove one of each pair: no model can get both right.",
            item.where,
        )
    return {"duplicates": len(duplicates), "conflicts": len(conflicts)} if first else {}


def check_overlap(name: str, survey: Survey, earlier: dict[str, Survey], report: Findings) -> dict[str, int]:
    """Test sets may share samples with each other."""
    counts: dict[str, int] = {}
    for other in [other for other in ("train", "dev") if other in earlier]:
        places = {item.inputs: item.where for item in reversed(earlier[other].items) if item.inputs is not None}
        if not places or all(item.inputs is None for item in survey.items):
            continue
        shared = [item for item in survey.items if item.inputs in places]
        counts[other] = len(shared)
        if len(shared) > survey.natural_repeats * len(survey.items):
            part = other if earlier[other].is_whole else f"the part read of {other}"
            report.warn(
                "overlap",
                f"{name} overlaps with {part}: {survey.out_of(len(shared))}"
                f" ({percent(len(shared) / len(survey.items))}); this one is also at {places[shared[0].inputs]}",
                "Keep one copy of each, or the scores will look better than they are.",
                shared[0].where,
            )
    return counts
