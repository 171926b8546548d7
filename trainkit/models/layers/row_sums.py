"""Weighted sums of the rows of embedding tables, for a CPU.

The indices are NumPy arrays, whose small operations are cheaper than torch's. torch sees one call for each table.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from trainkit.models.layers.cpu import Array

_SUM = 0  # embedding_bag's mode, past the checks in `functional`, which take as long as a small sum


class Entries(NamedTuple):
    """A sparse matrix: row `rows[i]` of a table goes into sum `sums[i]`, times `weights[i]`. `sums` ascend."""

    sums: Array
    rows: Array
    weights: Array

    def transposed(self) -> "Entries":
        """By a stable argsort, but vectorized: a key is a row and its place, in as few bytes as hold both."""
        bits = len(self.rows).bit_length()
        kind = np.uint32 if int(self.rows.max(initial=0)) << bits < 2**32 else np.uint64
        keys: Array = self.rows.astype(kind)
        keys <<= bits
        keys |= np.arange(len(keys), dtype=kind)
        keys.sort()
        order = (keys & (1 << bits) - 1).astype(np.int64)
        return Entries(self.rows.take(order), self.sums.take(order), self.weights.take(order))

    def times(self, table: Tensor, num_sums: int) -> Tensor:
        starts = np.bincount(self.sums + 1, minlength=num_sums + 1).cumsum()
        rows, offsets, weights = map(torch.from_numpy, (self.rows, starts, self.weights))
        weights = weights if weights.dtype == table.dtype else weights.to(table.dtype)
        return torch.embedding_bag(table.detach(), rows, offsets, False, _SUM, False, weights, True)[0]


Term = tuple[Tensor, Entries]


def row_sums(terms: Sequence[Term], num_sums: int) -> Tensor:
    """(sums, width), from tables of one width."""
    tables, entries = zip(*terms, strict=True)
    sums: Tensor = _RowSums.apply(entries, num_sums, *tables)  # type: ignore[no-untyped-call]
    return sums


class _RowSums(torch.autograd.Function):
    """The gradient is the same kind of sum, which is several times as fast as `embedding_bag`'s own."""

    @staticmethod
    def forward(ctx: Any, entries: Sequence[Entries], num_sums: int, *tables: Tensor) -> Tensor:
        ctx.entries, ctx.sizes = entries, [len(table) for table in tables]
        return reduce(Tensor.add_, (one.times(table, num_sums) for one, table in zip(entries, tables, strict=True)))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        terms = zip(ctx.entries, ctx.sizes, ctx.needs_input_grad[2:], strict=True)
        return None, None, *(one.transposed().times(gradient, size) if needed else None for one, size, needed in terms)
