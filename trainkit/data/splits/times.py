"""The column by which `split: {time: ...}` sorts the rows."""

import math
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal

from trainkit.data.columns.cells import Cell
from trainkit.data.columns.date_order import NO_ORDER
from trainkit.data.columns.dates import as_date
from trainkit.data.columns.kinds import Contents
from trainkit.data.rules import Rules

Time = float | Decimal | datetime


def times_of(texts: Iterable[str], rules: Rules) -> dict[str, Time | None]:
    """For each different cell, what it sorts by. None if it is no time, or could be several."""
    times = {text: _number_or_iso_date(text) for text in dict.fromkeys(texts)}
    if not rules.exact_times or all(isinstance(time, datetime) for time in times.values()):
        return times
    contents = Contents.of(Counter[Cell](times.keys()), ())
    if contents.kind != "dates":
        return {text: Decimal(text) if isinstance(time, float) else time for text, time in times.items()}
    order = contents.date_order or NO_ORDER
    return {text: _with_zone(date) if (date := as_date(text, order)) else time for text, time in times.items()}


def _number_or_iso_date(text: str) -> Time | None:
    with suppress(ValueError):
        return float(text) if math.isfinite(float(text)) else None
    with suppress(ValueError):
        return _with_zone(datetime.fromisoformat(text.replace("/", "-")))
    return None


def _with_zone(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
