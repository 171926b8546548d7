"""The options about labels, declared once for every task that has them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field

from trainkit.data.columns import numbers
from trainkit.data.columns.label import LabelMap, SkipLabels
from trainkit.data.readers.tables.header import Wanted, folded
from trainkit.errors import InputError, suggest
from trainkit.heads.fitting import ThresholdRule
from trainkit.heads.quantiles import Level
from trainkit.signature import about

T = TypeVar("T")

Kind = Literal["classes", "numbers", "set"]

Label = Annotated[str | Annotated[list[str], Field(min_length=1)], about("the column to predict, or several")]
LabelType = Annotated[
    Kind | dict[str, Kind] | None, about("also by column; default: classes, in tabular by the values")
]
Separator = Annotated[
    Annotated[str, Field(min_length=1)] | None, about("between the labels of a cell that holds several")
]
Weight = Annotated[str | None, about("the column of each row's weight in the loss")]
Threshold = Annotated[
    ThresholdRule | dict[str, ThresholdRule] | None,
    Field(union_mode="left_to_right"),
    about("on the probability of the positive class, or of each label of a set"),
]
Calibrate = Annotated[bool, about("fit the probabilities on dev")]
Positive = Annotated[str | dict[str, str] | None, about("of two classes, the one of interest; default: the rarer")]
Quantiles = Annotated[
    Annotated[list[Level], Field(min_length=1, max_length=100)] | None,
    about("of a number, to predict beside its median, as in [0.05, 0.95]"),
]
Decimal = Annotated[numbers.Decimal | None, about("the decimal mark; default: as the numbers show")]


@dataclass(frozen=True)
class LabelOptions:
    label: Label
    label_type: LabelType = None
    label_separator: Separator = None
    weight: Weight = None
    skip_labels: SkipLabels = None
    label_map: LabelMap = None
    threshold: Threshold = None
    calibrate: Calibrate = False
    positive: Positive = None
    decimal: Decimal = None
    missing: Collection[str] = ()  # a table's own marks, as categories
    quantiles: Quantiles = None

    def __post_init__(self) -> None:
        names = [folded(name) for name in self.columns]
        if twice := [name for name in self.columns if names.count(folded(name)) > 1]:
            raise InputError(f"names {twice[0]!r} twice; list each column once", "data.label")
        if self.weight and folded(self.weight) in names:
            raise InputError(f"{self.weight!r} is the label; name another column", "data.weight")
        by_column = {"label_type": self.label_type, "threshold": self.threshold, "positive": self.positive}
        for key, given in by_column.items():
            for name in given if isinstance(given, Mapping) else ():
                if folded(name) not in names:
                    fix = suggest(name, self.columns)
                    raise InputError(f"{name!r} is no column of data.label; {fix}", f"data.{key}")

    @property
    def columns(self) -> list[str]:
        return [self.label] if isinstance(self.label, str) else self.label

    @property
    def levels(self) -> list[float]:
        """Of the quantiles to predict, if any."""
        return sorted({*self.quantiles, 0.5}) if self.quantiles else []

    @property
    def are_flags(self) -> bool:
        """Whether the columns are one set, with a 0 or 1 for each of its labels."""
        return len(self.columns) > 1 and self.label_type == "set" and not self.label_separator

    def kind_of(self, column: str) -> Kind | None:
        """As far as the options tell."""
        return for_column(self.label_type, column) or (
            "set" if self.label_separator and len(self.columns) == 1 else None
        )

    @property
    def reading(self) -> list[Any]:
        """All that decides what a `LabelReading` gives, for the cache."""
        return [self.settings, self.label_type, sorted(self.missing)]

    @property
    def wanted(self) -> Wanted:
        """The columns that every labeled file must have."""
        if isinstance(self.label, str):
            return {"label": self.label}
        return {f"label.{place}": name for place, name in enumerate(self.label)}

    @property
    def taken(self) -> list[str]:
        """The columns that are no inputs."""
        return [*self.columns, *filter(None, [self.weight])]

    @property
    def settings(self) -> dict[str, Any]:
        """The plain values that decide what is read, for fingerprints."""
        cells = {"skip": self.skip_labels, "map": self.label_map, "separator": self.label_separator}
        return {"label": self.label, "weight": self.weight, **cells}


def for_column(given: T | Mapping[str, T] | None, column: str) -> T | None:
    """Of an option that is one value for all columns, or a mapping by column."""
    if isinstance(given, Mapping):
        return next((value for name, value in given.items() if folded(name) == folded(column)), None)
    return given
