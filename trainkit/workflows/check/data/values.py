"""Unbalanced labels, missing values, and the labels and categories that train lacks."""

from trainkit.data.survey.findings import Findings, percent
from trainkit.data.survey.survey import Survey
from trainkit.errors import listed, shown

_LARGEST_SHARE, _LARGEST_RATIO = 0.9, 50
_MOST_MISSING, _MOST_MORE_UNKNOWN = 0.1, 0.2


def check_balance(train: Survey, report: Findings, has_sampler: bool) -> None:
    """Not for tags, since most tokens have the same one in any corpus of names, nor for sets or several columns."""
    counts = train.labels.most_common()
    has_several = train.known_labels and any(len(item.labels) > 1 for item in train.items)
    if not counts or has_several or train.unit == "sentence":
        return
    (commonest, most), (rarest, least), total = counts[0], counts[-1], train.labels.total()
    if len(counts) == 1:
        message = f"{train.out_of(most)} in train have the label {shown(commonest)}, and none has another"
        report.warn("one_label", message, "Check what the dataset gives as its target, and data.target.")
    elif not has_sampler and (most >= _LARGEST_SHARE * total or most >= _LARGEST_RATIO * least):
        report.warn(
            "label_imbalance",
            f"the labels are unbalanced: {shown(commonest)} is {percent(most / total)} of train,"
            f" and {shown(rarest)} has {train.out_of(least)}",
            "Judge by macro_f1 and not accuracy; data.sampler=balanced or loss.class_weight helps rare labels.",
        )


def check_unseen(name: str, survey: Survey, train: Survey, report: Findings) -> None:
    if not train.labels:
        return
    known = set(train.known_labels or train.labels)
    if not (unseen := [label for label in survey.labels if label not in known]):
        return
    items = [item for item in survey.items if not known.issuperset(item.labels)]
    is_certain = train.is_whole or train.known_labels is not None
    is_void = name == "dev" and is_certain and known.isdisjoint(survey.labels)
    fix = "Rename them with data.label_map" if train.known_labels else "Number the classes alike in every split"
    report.add(
        "error" if is_void else "warning",
        "unseen_labels",
        f"{'' if is_certain else 'the part read of '}train lacks the label of {survey.out_of(len(items))} in {name}:"
        f" {listed(map(shown, unseen))}",
        f"{fix}, or add such samples to train. " + ("No dev score means anything." if is_void else "Each is a miss."),
        items[0].where,
    )


def check_columns(name: str, survey: Survey, train: Survey, report: Findings) -> None:
    """A few gaps and a few rare categories are usual, and are only counted."""
    missing = {column: len(places) / len(survey.items) for column, places in survey.missing.items()}
    if often := {column: share for column, share in missing.items() if share >= _MOST_MISSING}:
        fix = "Check that the file is read as meant; then fill them in, or leave out the rows or the column."
        where = _first(survey.missing, often)
        report.warn("missing_values", f"{name} has missing values in {_shares(often)}", fix, where)
    unknown = {column: len(places) / len(survey.items) for column, places in survey.unknown.items()}
    usual = {column: len(train.unknown.get(column, ())) / len(train.items) for column in unknown}
    if new := {column: share for column, share in unknown.items() if share > usual[column] + _MOST_MORE_UNKNOWN}:
        report.warn(
            "unknown_categories",
            f"{name} has categories that are rare or absent in train, in {_shares(new)}",
            "Spell them as train does, or list the column in data.ignore.",
            _first(survey.unknown, new),
        )


def _shares(shares: dict[str, float]) -> str:
    return listed(f"{shown(column)} ({percent(share)})" for column, share in shares.items())


def _first(places: dict[str, list[str]], shares: dict[str, float]) -> str:
    return places[next(iter(shares))][0]
