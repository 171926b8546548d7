"""How a table is read, declared once for every task that reads one."""

import io
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from trainkit.data.rules import Rules
from trainkit.errors import shown
from trainkit.signature import about


def _check_encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise ValueError(f"unknown encoding {shown(name)}; try utf-8, utf-16, cp1252 or latin-1") from None
    return name


def _check_delimiter(delimiter: str) -> str:
    delimiter = {"tab": "\t", r"\t": "\t", "space": " "}.get(delimiter, delimiter)
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise ValueError(f"expected one character other than a quote, or tab or space, got {shown(delimiter)}")
    return delimiter


Format = Annotated[
    Literal["csv", "tsv", "jsonl", "parquet", "arrow", "xlsx", "lines"] | None,
    about("default: by the file's suffix; lines is `label text`"),
]
Encoding = Annotated[str, AfterValidator(_check_encoding), about("of text files")]
Delimiter = Annotated[
    Annotated[str, AfterValidator(_check_delimiter)] | None,
    about("a character, tab or space; default: comma, tab, semicolon or |"),
]
Quoting = Annotated[bool | None, about("whether quotes enclose cells; default: not between tabs")]
Columns = Annotated[Annotated[list[str], Field(min_length=1)] | None, about("the names, for a table without a header")]
Sheet = Annotated[str | None, about("of a workbook; default: the one that has the columns")]


@dataclass(frozen=True)
class TableOptions:
    format: Format = None
    encoding: Encoding = "utf-8"
    delimiter: Delimiter = None
    quoting: Quoting = None
    columns: Columns = None
    sheet: Sheet = None
    # Set for prediction: the label's column, which the file may lack. Empty rows and unnamed columns are then kept.
    predicted: str | None = None
    # Set for prediction, where a file with no header has one text a line, unless its lines hold these labels.
    line_labels: frozenset[str] | None = None
    rules: Rules = field(default_factory=Rules, compare=False)

    @property
    def settings(self) -> dict[str, Any]:
        """For a fingerprint, which is the same under all rules."""
        return {name: value for name, value in vars(self).items() if name != "rules"}

    @property
    def is_for_prediction(self) -> bool:
        return self.predicted is not None
