"""A file's labelled texts, tokenized once and held by column."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainkit.data.cache import Writer, cached
from trainkit.data.columns.coded import Coded, Indices
from trainkit.data.columns.lookalikes import note_image_paths
from trainkit.data.columns.text.encoder import write_tokens
from trainkit.data.columns.text.tokens import TokenizedTexts
from trainkit.data.encoder import EncodesTexts, NamesTokenizing
from trainkit.data.labels.cells import LabelCells, LabelReading
from trainkit.data.labels.options import LabelOptions
from trainkit.data.progress import progress
from trainkit.data.readers.shards import DataPath
from trainkit.data.readers.tables.batch import Batch
from trainkit.data.readers.tables.header import Wanted
from trainkit.data.readers.tables.options import TableOptions
from trainkit.data.readers.tables.table import read_batches
from trainkit.data.splits.seen import Contents, digest

_NUM_LOOKED_AT = 100


@dataclass(frozen=True)
class TextRows:
    lines: Indices
    tokens: TokenizedTexts
    digests: NDArray[np.uint64]  # of the texts as written, whatever the encoder keeps of them
    labels: LabelCells
    further: Mapping[str, Coded[str]]

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: slice | Indices) -> "TextRows":
        return TextRows(self.lines[rows], self.tokens.take(rows), self.digests[rows], self.labels.take(rows), {})

    def texts(self, name: str) -> Coded[str]:
        return self.further[name]

    def contents(self) -> Contents:
        return {"texts": lambda: self.digests}, self.labels.hashes


@dataclass(frozen=True)
class TextReader:
    """`texts` has the columns of texts by the option that names each."""

    texts: Wanted
    labels: LabelOptions
    table: TableOptions

    def read(self, path: DataPath, further: Wanted, encoder: EncodesTexts) -> TextRows:
        """What is cached does not depend on what was fitted, so a resume finds what its run began with."""
        options = [self.texts, self.labels.reading, further, self.table.settings]
        decided_by = None
        if isinstance(encoder, NamesTokenizing):
            decided_by = ["texts", options, self.table.rules.version, encoder.tokenizing]
        entry = cached(path, decided_by, lambda out: self._write(out, path, further, encoder))
        arrays, values = entry.arrays, entry.values
        labels = LabelCells.of(path, arrays, values["labels"])
        others = {name: Coded(values["further"], arrays["further"]) for name in further.values()}
        return TextRows(arrays["lines"], TokenizedTexts.of(entry, len(self.texts)), arrays["digests"], labels, others)

    def _write(self, out: Writer, path: DataPath, further: Wanted, encoder: EncodesTexts) -> dict[str, Any]:
        others, reading = list[Coded[str]](), LabelReading(path, self.labels, self.table.rules)
        batches = read_batches(path, {**self.texts, **self.labels.wanted, **further}, self.table)

        def columns_of(number: int, batch: Batch) -> list[list[str]]:
            columns = [batch.strings(name) for name in self.texts.values()]
            for name, texts in zip(self.texts.values(), columns, strict=True) if number == 0 else ():
                note_image_paths(path, name, texts[:_NUM_LOOKED_AT])
            written = columns[0] if len(columns) == 1 else map("\t".join, zip(*columns, strict=True))
            out.append("digests", np.frombuffer(b"".join(map(digest, written)), "<u8"))
            others.extend(Coded.of(batch.strings(name)) for name in further.values())
            advance(len(batch))
            return columns

        with progress(f"reading {path}", "rows") as advance:
            kept = enumerate(filter(len, map(reading.keep, batches)))
            write_tokens(out, encoder, len(self.texts), starmap(columns_of, kept))
        values: dict[str, Any] = {"labels": reading.finish().write(out)}
        if others:
            joined = Coded.joined(others)
            out.append("further", joined.codes)
            values["further"] = joined.values
        return values
