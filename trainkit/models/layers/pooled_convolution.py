"""A convolution over texts that lie end to end, with each filter's highest response to each text, for a CPU."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from trainkit.models.layers.cpu import Array
from trainkit.models.layers.row_sums import Entries


def pooled_convolution(rows: Tensor, filters: Tensor, bias: Tensor, num_windows: Array) -> Tensor:
    """From (rows, width) and (filters, size, width) to (texts, filters), after a ReLU.

    A window starts at each row. The first text has the first `num_windows[0]` of them, and so on.
    """
    arguments = rows, filters, bias, num_windows, torch.is_grad_enabled()
    pooled: Tensor = _PooledConvolution.apply(*arguments)  # type: ignore[no-untyped-call]
    return pooled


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
