"""How much a model leans on each input column: what it loses when that column is shuffled among the rows."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from trainkit.data.readers.shards import DataPath
from trainkit.data.readers.tables.header import folded
from trainkit.data.task import HasColumns
from trainkit.engine.batches.batch import Batch
from trainkit.engine.batches.datasets import reader_of
from trainkit.engine.batches.loading import collate_parts
from trainkit.engine.options import Watch
from trainkit.engine.scoring.eval_loop import EvalLoop
from trainkit.engine.scoring.monitor import monitored_key, with_direction
from trainkit.engine.scoring.objective import LOSS
from trainkit.engine.scoring.totals import Totals
from trainkit.heads import Head, TagHead
from trainkit.notes import note, silenced

Records = Sequence[dict[str, Any]]

_MOST_ROWS, _MOST_SHUFFLES = 5000, 5


def has_labels(head: Head | None) -> bool:
    return head is not None and not isinstance(head, TagHead)


def watched_score(loop: EvalLoop, config: Mapping[str, Any], scores: Mapping[str, float]) -> Watch:
    """The one that the run monitored, or else its first metric."""
    stored = config.get("trainer", {}).get("monitor")
    monitor = Watch(**stored) if isinstance(stored, dict) else stored
    names = [name for name in scores if any(f"{name}/".startswith(f"{it.name}/") for it in loop.scoring.given)]
    if monitored_key(monitor, names) not in scores:
        monitor = None
    key = monitored_key(monitor, names)
    return with_direction(monitor, key, loop.scoring, [LOSS, *scores.keys() - names])


def importance_of_columns(
    loop: EvalLoop,
    task: HasColumns,
    dataset: Any,
    place: tuple[DataPath, set[int] | None],
    output_for: Callable[[Records], Any],
    watch: Watch,
) -> dict[str, float]:
    """By column, the largest first. `place` is the file of the dataset's rows, and their lines if they are a part."""
    generator = np.random.RandomState(0)
    rows = np.sort(generator.permutation(len(dataset))[:_MOST_ROWS])
    if len(rows) < len(dataset):
        note(f"importance is measured on {len(rows):,} of the rows, picked at random")
    chunks = np.array_split(np.arange(len(rows)), -(-len(rows) // loop.size))
    batches = [collate_parts(reader_of(dataset)(rows[chunk]), loop.batching, None)[0] for chunk in chunks]
    targets = [Batch(None, batch.target, batch.size).to(loop.precision.device) for batch in batches]

    def score(records: Records) -> float:
        totals = Totals()
        for chunk, batch in zip(chunks, targets, strict=True):
            output = output_for([records[index] for index in chunk])
            totals.add_terms(loop.objective(output, batch))
            totals.add_metrics(loop.scoring.update(output, batch.target))
        return totals.scores(loop.scoring)[watch.key] * (1 if watch.mode == "max" else -1)

    with silenced(), loop.evaluating():
        records = _records(task, *place, rows)
        orders = [generator.permutation(len(rows)) for _ in range(min(_MOST_SHUFFLES, _MOST_ROWS // len(rows)))]
        whole = score(records)
        drops = {
            column.name: float(np.mean([whole - score(_shuffled(records, column.name, order)) for order in orders]))
            for column in task.inputs()
        }
    return dict(sorted(drops.items(), key=lambda item: -item[1]))


def _records(task: HasColumns, file: DataPath, lines: set[int] | None, rows: Any) -> Records:
    wanted = set(np.array(sorted(lines) if lines else task.lines_in(file))[rows].tolist())
    return [record for line, record in task.records(file) if line in wanted]


def _shuffled(records: Records, column: str, order: Any) -> Records:
    names = [name for name in {name for record in records for name in record} if folded(name) == folded(column)]
    copies = list(map(copy.copy, records))  # which keeps what a record knows of its file
    for record, other in zip(copies, order.tolist(), strict=True):
        record.update({name: records[other].get(name) for name in names})
    return copies
