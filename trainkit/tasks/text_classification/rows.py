"""A file's labelled texts, tokenized once and held by column."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainkit.data.cache import Writer, cached
from trainkit.data.columns.coded import Coded, Indices
from trainkit.data.columns.label import LabelMap, SkipLabels, Spelling
from trainkit.data.columns.lookalikes import note_image_paths
from trainkit.data.columns.text.encoder import write_tokens
from trainkit.data.columns.text.tokens import TokenizedTexts, TokenWriter
from trainkit.data.encoder import EncodesTexts, NamesTokenizing
from trainkit.data.progress import progress
from trainkit.data.readers.records import Dropped
from trainkit.data.readers.shards import DataPath
from trainkit.data.readers.tables.batch import Batch
from trainkit.data.readers.tables.header import Wanted
from trainkit.data.readers.tables.options import TableOptions
from trainkit.data.readers.tables.table import read_batches
from trainkit.data.splits.seen import Contents, digest, hashes
from trainkit.errors import InputError

_NUM_LOOKED_AT = 100


@dataclass(frozen=True)
class TextRows:
    lines: Indices
    tokens: TokenizedTexts
    digests: NDArray[np.uint64]  # of the texts as written, whatever the encoder keeps of them
    labels: Coded[str]
    further: Mapping[str, Coded[str]]

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: slice | Indices) -> "TextRows":
        return TextRows(self.lines[rows], self.tokens.take(rows), self.digests[rows], self.labels.take(rows), {})

    def texts(self, name: str) -> Coded[str]:
        return self.further[name]

    def contents(self) -> Contents:
        return {"texts": lambda: self.digests}, lambda: hashes(self.labels.values)[self.labels.codes]

    def labeled(self) -> list[tuple[int, str]]:
        return list(zip(self.lines.tolist(), self.labels.tolist(), strict=True))


@dataclass(frozen=True)
class TextReader:
    """`texts` has the columns of texts by the option that names each."""

    texts: Wanted
    label: str
    skip_labels: SkipLabels
    label_map: LabelMap
    table: TableOptions

    def read(self, path: DataPath, further: Wanted, encoder: EncodesTexts, known: Sequence[str]) -> TextRows:
        """What is cached does not depend on what was fitted, so a resume finds what its run began with."""
        options = [self.texts, self.label, further, self.skip_labels, self.label_map, self.table.settings]
        decided_by = None
        if isinstance(encoder, NamesTokenizing):
            decided_by = ["texts", options, self.table.rules.version, encoder.tokenizing]
        entry = cached(path, decided_by, lambda out: self._write(out, path, further, encoder))
        arrays, values = entry.arrays, entry.values
        spelling = Spelling(None, None, self.table.rules, known)
        labels = Coded(values["labels"], arrays["labels"]).mapped(lambda label: str(spelling(label)))
        others = {name: Coded(values["further"], arrays["further"]) for name in further.values()}
        return TextRows(arrays["lines"], TokenizedTexts.of(entry, len(self.texts)), arrays["digests"], labels, others)

    def _write(self, out: Writer, path: DataPath, further: Wanted, encoder: EncodesTexts) -> dict[str, Any]:
        writer, labels, others = TokenWriter(out), list[Coded[str]](), list[Coded[str]]()
        with progress(f"reading {path}", "rows") as advance:
            for batch, labeled in self._labeled(path, further):
                columns = [batch.strings(name) for name in self.texts.values()]
                for name, texts in () if labels else zip(self.texts.values(), columns, strict=True):
                    note_image_paths(path, name, texts[:_NUM_LOOKED_AT])
                write_tokens(writer, encoder, columns)
                written = columns[0] if len(columns) == 1 else map("\t".join, zip(*columns, strict=True))
                out.append("digests", np.frombuffer(b"".join(map(digest, written)), "<u8"))
                out.append("lines", batch.lines.astype(np.int64))
                labels.append(labeled)
                others.extend(Coded.of(batch.strings(name)) for name in further.values())
                advance(len(batch))
        coded = {name: Coded.joined(parts) for name, parts in (("labels", labels), ("further", others)) if parts}
        for name, column in coded.items():
            out.append(name, column.codes)
        return {name: column.values for name, column in coded.items()}

    def _labeled(self, path: DataPath, further: Wanted) -> Iterator[tuple[Batch, Coded[str]]]:
        """The rows that have a label which is not to be skipped, with their labels after renaming."""
        spelling, dropped = Spelling(self.skip_labels, self.label_map, self.table.rules, ()), Dropped(path)
        any_kept = False
        for batch in read_batches(path, {**self.texts, "label": self.label, **further}, self.table):
            cells = Coded.of(batch.strings(self.label))
            labels = list(map(spelling, cells.values))
            are_kept = np.array(list(map(bool, labels)))[cells.codes]
            for row in np.flatnonzero(~are_kept).tolist():
                is_skipped = labels[cells.codes[row]] is None
                reason = (
                    f"the label {cells[row]!r}, as data.skip_labels says"
                    if is_skipped
                    else f"nothing in {self.label!r}"
                )
                dropped.add(int(batch.lines[row]), f"with {reason}")
            if are_kept.any():
                any_kept = True
                kept = Coded(list(map(str, labels)), cells.codes).take(are_kept)
                yield batch if are_kept.all() else batch.take(are_kept), kept
        dropped.report()
        if not any_kept:
            raise InputError(f"{path}: no row has a label in {self.label!r} that can be used")
