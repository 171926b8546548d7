"""What `/metrics` counts. No label holds anything from a request."""

from collections.abc import Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, disable_created_metrics

from trainkit.data.task import Input
from trainkit.workflows.serve.rows import Row

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_DRIFT = {  # each oddity's counter, its help, and the kind of column that can have it
    "missing": ("missing_values", "Cells that were absent or empty.", None),
    "unknown": ("unknown_categories", "Cells whose category is rare or absent in train.", "category"),
    "out_of_range": ("out_of_range_numbers", "Cells below or above all of train's.", "number"),
}


class Metrics:
    def __init__(self, inputs: Sequence[Input]) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Counter("trainkit_requests", "Answered requests.", ["route", "status"], registry=registry)
        self._seconds = Histogram(
            "trainkit_request_seconds", "Time to the end of an answer.", ["route"], registry=registry, buckets=_SECONDS
        )
        self.batch_size = Histogram(
            "trainkit_batch_size", "Rows that ran together.", registry=registry, buckets=[2**n for n in range(9)]
        )
        self.queue = Gauge("trainkit_queued_requests", "Accepted, and not yet answered.", registry=registry)
        self._rows = Counter("trainkit_rows", "Rows that were given a prediction.", registry=registry)
        self._drift: dict[tuple[str, str], Counter] = {}
        for oddity, (name, about, kind) in _DRIFT.items():
            counter = Counter(f"trainkit_{name}", about, ["column"], registry=registry)
            self._drift |= {(one.name, oddity): counter.labels(one.name) for one in inputs if kind in (None, one.kind)}

    def count_request(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)

    def count_rows(self, rows: Sequence[Row]) -> None:
        self._rows.inc(len(rows))
        for row in rows:
            for oddity in row.oddities:
                self._drift[oddity].inc()
