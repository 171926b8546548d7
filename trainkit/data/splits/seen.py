"""Which rows a run and those before it trained on or held out, in about two bytes a row.

A row is known by a hash of its inputs, so it may move, or get another label. The trained rows are kept in Bloom
filters, which never miss one, and take about 3 in 1,000 other rows for one; those then stay in train.
"""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from trainkit.data.columns.cells import is_usual_mark
from trainkit.data.columns.stored.block import Cells

Keys = NDArray[np.uint64]
Values = Sequence[Any] | Callable[[], Keys]
"""Texts, numbers or the results of `digest`; or else a function that gives their `hashes`."""
Contents = tuple[Mapping[str, Values], Values]
"""Some rows: their inputs by column, and their labels."""

_BITS_PER_ROW, _LEAST_BITS, _NUM_PROBES = 12, 2**14, 8
_BLANK = hashlib.blake2b(digest_size=8)


def digest(content: str | bytes) -> bytes:
    state = _BLANK.copy()  # which takes less time than a new one
    state.update(content.encode(errors="surrogatepass") if isinstance(content, str) else content)
    return state.digest()


def row_keys(chunks: Iterable[Contents], columns: Sequence[str], split_keys: Sequence[Any] = ()) -> tuple[Keys, Keys]:
    """Of each row's inputs in these columns, and of those with its label and its group or time."""
    parts = []
    for inputs, labels in chunks:
        of_labels = hashes(labels)
        keys = np.zeros(len(of_labels), np.uint64)
        for name in columns:
            keys = _mixed(keys, hashes(inputs[name]))
        parts.append((keys, _mixed(keys, of_labels)))
    keys, whole = map(np.concatenate, zip(*parts, strict=True))
    return keys, _mixed(whole, hashes(list(map(str, split_keys)))) if split_keys else whole


@dataclass
class Seen:
    """Its fields go into checkpoints."""

    columns: list[str]  # the inputs of the latest run
    filters: list[tuple[list[str], Tensor]]  # each with the columns that its keys are of
    held: dict[str, Tensor]  # by split, the whole keys of the rows that the latest run held out
    shares: dict[str, float]

    def add_trained(self, keys: Keys) -> None:
        """Only the rows that no filter has yet, so that a long line of runs takes little more than one."""
        for columns, bits in self.filters:
            if columns == self.columns:
                keys = keys[~_contains(bits, keys)]
        if len(keys):
            flags = np.zeros(8 * math.ceil(max(_BITS_PER_ROW * len(keys), _LEAST_BITS) / 8), bool)
            for places in _probes(keys, len(flags)):
                flags[places] = True
            self.filters = [*self.filters, (self.columns, torch.from_numpy(np.packbits(flags, bitorder="little")))]

    def add_held(self, split: str, whole_keys: Keys) -> None:
        self.held[split] = torch.from_numpy(whole_keys.view(np.int64))

    def keep_filters_of(self, columns: Collection[str]) -> None:
        self.filters = [one for one in self.filters if all(name in columns for name in one[0])]

    def sort(
        self, chunks: Iterable[Contents], split_keys: Sequence[Any] = ()
    ) -> tuple[NDArray[np.bool_], dict[str, list[int]]]:
        """Which of these rows were trained on, and the indices of those that were held out, by split.

        `chunks` is read once for each set of columns. Of equal rows, as many count as held out as were.
        """
        keys, whole = row_keys(chunks, self.columns, split_keys)
        is_trained, by_columns = np.zeros(len(keys), bool), {tuple(self.columns): keys}
        for columns, bits in self.filters:
            if tuple(columns) not in by_columns:
                by_columns[tuple(columns)] = row_keys(chunks, columns)[0]
            is_trained |= _contains(bits, by_columns[tuple(columns)])
        held: dict[str, list[int]] = {}
        signed, is_free = whole.view(np.int64), np.ones(len(keys), bool)
        for split, stored in self.held.items():
            left, held[split] = Counter(stored.tolist()), []
            for index in np.flatnonzero(np.isin(signed, stored.numpy()) & is_free)[::-1].tolist():
                if left[key := int(signed[index])]:
                    left[key] -= 1
                    held[split].append(index)
            is_free[held[split]] = False
        return is_trained & is_free, held


def _mixed(keys: Keys, added: Keys) -> Keys:
    """With SplitMix64's finalizer. Checkpoints hold the results, so none of this arithmetic may change."""
    keys = keys + added + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys = (keys ^ keys >> np.uint64(shift)) * np.uint64(factor)
    return keys ^ keys >> np.uint64(31)


def hashes(values: Values) -> Keys:
    """The same for 3 and 3.0, for a number whose last digits were rounded, and for every mark of a missing value."""
    if callable(values):
        return values()
    with suppress(ValueError, TypeError):  # a column of plain numbers needs no loop
        if not isinstance(values[0], bytes) and not np.isnan(numbers := np.array(values, np.float64)).any():
            return _rounded_bits(numbers)
    places = {value: place for place, value in enumerate(dict.fromkeys(values))}
    numbers = np.array([_number(value) for value in places], np.float64)
    found, is_text = _rounded_bits(numbers), np.isnan(numbers)
    texts = (value for value, wanted in zip(places, is_text.tolist(), strict=True) if wanted)
    found[is_text] = np.frombuffer(b"".join(map(_text_digest, texts)), "<u8")
    return found[list(map(places.__getitem__, values))]


def cell_hashes(cells: Cells) -> Keys:
    """The `hashes` of a table's cells."""
    found = np.empty(len(cells), np.uint64) if cells.plain is None else _rounded_bits(cells.plain.values)
    rows, others = cells.others()
    if len(rows):
        found[rows] = hashes(others.values)[others.codes]
    return found


def _rounded_bits(numbers: NDArray[np.float64]) -> Keys:
    return ((numbers + 0.0).view(np.uint64) + np.uint64(2**11)) >> np.uint64(12)  # adding 0 turns -0 into 0


def _number(value: Any) -> float:
    try:
        return math.nan if isinstance(value, bytes) else float(value.replace(",", ".") if type(value) is str else value)
    except (ValueError, TypeError):
        return math.nan


def _text_digest(value: Any) -> bytes:
    return digest(value if isinstance(value, bytes) else "" if is_usual_mark(value) else str(value).strip().casefold())


def _probes(keys: Keys, num_bits: int) -> Iterator[NDArray[np.int64]]:
    step = keys >> np.uint64(32) | np.uint64(1)
    for probe in range(_NUM_PROBES):
        yield ((keys + np.uint64(probe) * step) % np.uint64(num_bits)).astype(np.int64)


def _contains(bits: Tensor, keys: Keys) -> NDArray[np.bool_]:
    found, stored = np.ones(len(keys), bool), bits.numpy()
    for places in _probes(keys, 8 * len(stored)):
        found &= (stored[places >> 3] >> (places & 7) & 1).astype(bool)
    return found
