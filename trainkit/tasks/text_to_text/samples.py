"""From rows with a source and a target to samples of tokens."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from trainkit.data.encoder import EncodesPairs, limit_of
from trainkit.data.readers.records import Dropped, Record
from trainkit.data.readers.shards import DataPath, where
from trainkit.errors import InputError, counted
from trainkit.notes import note


class Row(NamedTuple):
    line: int
    source: str
    target: str


@dataclass(frozen=True, slots=True)
class Sample:
    source: Sequence[int]
    target: Sequence[int]
    text: str = ""  # of the source
    references: Sequence[str] = ()  # the targets of all the split's rows that have this source
    is_cut: bool = False


class Samples(list[Sample]):
    @property
    def lengths(self) -> list[int]:
        """Of the longer side. Sorted by the sum, batches have more padding and far more shapes."""
        return [max(len(sample.source), len(sample.target)) for sample in self]


def rows_in(path: DataPath, records: Iterator[Record], source: str, target: str) -> Iterator[tuple[Record, Row]]:
    dropped, is_empty = Dropped(path), True
    for record in records:
        row = Row(record.line, record.text(source), record.text(target))
        if row.source and row.target:
            is_empty = False
            yield record, row
        else:
            dropped.add(record.line, f"with nothing in {target if row.source else source!r}")
    if is_empty:
        raise InputError(f"{path} has no row with a text in both {source!r} and {target!r}")
    dropped.report()


def shortened(source: list[int], max_length: int) -> list[int]:
    """A source keeps the token that ends it."""
    return source if len(source) <= max_length else [*source[: max_length - 1], source[-1]]


def samples_of(path: DataPath, rows: Sequence[Row], encoder: EncodesPairs, prefix: str) -> Samples:
    """A target that is cut loses its end token too, or the model would learn to stop in the middle."""
    most, samples, references = encoder.max_length, Samples(), dict[str, list[str]]()
    for row in rows:
        source, target = encoder.source(prefix + row.source), encoder.target(row.target)
        (shared := references.setdefault(row.source, [])).append(row.target)
        kept = array("i", shortened(source, most)), array("i", target[:most])
        samples.append(Sample(*kept, row.source, shared, max(len(source), len(target)) > most))
    if lines := [row.line for row, sample in zip(rows, samples, strict=True) if sample.is_cut]:
        limit = limit_of(encoder, "data.max_length")
        note(f"{where(path, lines[0])}: {counted(len(lines), 'row')} cut to {limit} tokens on each side")
    return samples
