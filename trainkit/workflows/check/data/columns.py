"""Missing values and unknown categories, in any task's columns."""

from trainkit.data.survey.findings import Findings, percent
from trainkit.data.survey.survey import Survey
from trainkit.errors import listed, shown

_MOST_MISSING, _MOST_MORE_UNKNOWN = 0.1, 0.2


def check_columns(name: str, survey: Survey, train: Survey, report: Findings) -> None:
    """A few gaps and a few rare categories are usual, and are only counted."""
    missing = {column: len(places) / len(survey.items) for column, places in survey.missing.items()}
    if often := {column: share for column, share in missing.items() if share >= _MOST_MISSING}:
        fix = "Check that the file is read as meant; then fill them in, or leave out the rows or the column."
        report.warn(
            "missing_values", f"{name} has missing values in {_shares(often)}", fix, _first(survey.missing, often)
        )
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
