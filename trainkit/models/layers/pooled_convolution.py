"""A convolution over texts that lie end to end, with each filter's highest response to each text, for a CPU."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from trainkit.models.layers.cpu import Array, rounded_up
from trainkit.models.layers.row_sums import Entries, Term

_WINDOWS_AT_ONCE = 2**11  # so that their responses stay in the cache
_IMAGES = 16  # on one thread, torch keeps a smaller batch of 1 by 1 convolutions from oneDNN


def pooled_convolution(rows: Tensor, filters: Tensor, bias: Tensor, num_windows: Array) -> Tensor:
    """From (rows, width) and (filters, size, width) to (texts, filters), after a ReLU.

    A window starts at each row. The first text has the first `num_windows[0]` of them, and so on.
    """
    arguments = rows, filters, bias, num_windows, torch.is_grad_enabled()
    pooled: Tensor = _PooledConvolution.apply(*arguments)  # type: ignore[no-untyped-call]
    return pooled


def pooled_convolution_of_sums(terms: Sequence[Term], filters: Tensor, bias: Tensor, num_windows: Array) -> Tensor:
    """The same without a gradient, of rows to which each term adds one row of its table at most, with a weight of 1.

    A table's row meets the filters once, however often it is used. A response is then a sum of such products.
    """
    (num_filters, size, _), owners = filters.shape, np.arange(len(num_windows)).repeat(num_windows)
    products = _products([table for table, _ in terms], filters)
    parts, first = np.full((len(terms), len(owners) + size - 1), len(products) - size), 0
    for part, (own, entries) in zip(parts, terms, strict=True):
        part[entries.sums] = size * (first + entries.rows)
        first += len(own)
    summands = np.stack([part[place : place + len(owners)] + place for part in parts for place in range(size)], 1)
    pooled = products.new_full((len(num_windows), num_filters), -torch.inf)
    blocks = (torch.from_numpy(array).split(_WINDOWS_AT_ONCE) for array in (summands, owners))
    for rows, texts in zip(*blocks, strict=True):
        responses = functional.embedding_bag(rows, products, mode="sum")
        pooled.scatter_reduce_(0, texts[:, None].expand_as(responses), responses, "amax")
    return (pooled + bias).relu_()


def _products(tables: Sequence[Tensor], filters: Tensor) -> Tensor:
    """(rows * size, filters): of each row with each place of the filters. The last row is of zeros."""
    (num_filters, _, width), num_rows = filters.shape, sum(map(len, tables))
    zeros = filters.new_zeros(_IMAGES * rounded_up(num_rows // _IMAGES + 1, bits=4) - num_rows, width)
    images = torch.cat([*tables, zeros]).view(_IMAGES, 1, -1, width).permute(0, 3, 1, 2)
    products = functional.conv2d(images, filters.transpose(0, 1).reshape(-1, width, 1, 1))
    return products.permute(0, 2, 3, 1).reshape(-1, num_filters)


class _PooledConvolution(torch.autograd.Function):
    """Only one window of a text has a gradient for each filter, so the backward pass is sparse."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, filters: Tensor, bias: Tensor, num_windows: Array, needs_grad: bool) -> Tensor:
        owners = torch.from_numpy(np.arange(len(num_windows)).repeat(num_windows))
        # As an image one pixel high with its channels last, which oneDNN reads as it lies.
        image = functional.conv2d(rows[None, None].permute(0, 3, 1, 2), filters[:, None].permute(0, 3, 1, 2), bias)
        responses = image[0, :, 0, : len(owners)].T.to(torch.promote_types(rows.dtype, torch.float32))
        index = owners[:, None].expand_as(responses)

        def highest(values: Tensor) -> Tensor:
            return values.new_zeros(len(num_windows), len(filters)).scatter_reduce_(0, index, values, "amax")

        pooled = highest(responses)
        if needs_grad:  # this is several times as fast as torch's argmax
            numbers = torch.arange(len(owners), dtype=pooled.dtype)[:, None]
            winners = highest(responses.eq_(pooled.index_select(0, owners)).mul_(numbers))
            ctx.save_for_backward(rows.contiguous(), filters, pooled, winners)
        return pooled.to(rows.dtype)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        rows, filters, pooled, winners = ctx.saved_tensors
        (num_filters, size, width), margin = filters.shape, filters.shape[1] - 1
        gradient = gradient * pooled.sign()
        weights = gradient.numpy().T.ravel()
        active = np.flatnonzero(weights != 0)
        by_filter = Entries(active // len(pooled), winners.numpy().T.ravel()[active].astype(int), weights[active])

        windows = rows.as_strided((len(rows) - margin, size * width), (width, 1)).contiguous()
        of_filters = by_filter.times(windows, num_filters).view(filters.shape)
        by_window = by_filter._replace(rows=by_filter.rows + margin).transposed()
        of_windows = by_window.times(filters.flatten(1), len(rows) + margin)
        # A row is the last of one window, the last but one of the next, and so on.
        parts = of_windows.as_strided((len(rows), size, width), (size * width, margin * width, 1), margin * width)
        return parts.sum(1), of_filters, gradient.sum(0), None, None
