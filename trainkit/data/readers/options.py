"""How a table is read, declared once for every task that reads one."""

import io
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from trainkit.engine.options import about
from trainkit.errors import shown


def _check_encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise ValueError(f"unknown encoding {shown(name)}; try utf-8, utf-16, cp1252 or latin-1") from None
    return name


def _check_delimiter(delimiter: str) -> str:
    delimiter = "\t" if delimiter in ("tab", r"\t") else delimiter
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise ValueError(f"expected one character other than a quote, or tab, got {shown(delimiter)}")
    return delimiter


Format = Annotated[
    Literal["csv", "tsv", "jsonl", "parquet", "xlsx", "lines"] | None,
    about("default: by the file's suffix; lines is `label text`"),
]
Encoding = Annotated[str, AfterValidator(_check_encoding), about("of text files")]
Delimiter = Annotated[
    Annotated[str, AfterValidator(_check_delimiter)] | None, about("default: comma, tab, semicolon or |")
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
    # Set for prediction, where a file with no header has one text a line, maybe after one of these labels.
    line_labels: frozenset[str] | None = None
