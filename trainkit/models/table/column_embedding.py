"""Each member's own vector for each cell of a row."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from trainkit.engine.storage.axes import Axes, Axis
from trainkit.models.table.boosting import Splits
from trainkit.models.table.member_linear import GAIN

_BINS, _STEPS, _WAVES = 16, 12, 8
_NEVER = 1e30  # the threshold of a step that is not used
_PRIOR_ROWS = 10  # a category with so many rows learns at half the pace


class NumberEmbedding(nn.Module):
    """Mixes fixed functions of a number: its value and rank, ramps between quantiles, steps, and waves.

    The steps are where trees split the column. The first member has only slow waves, and the last fast ones too.
    """

    def __init__(self, quantiles: Tensor, members: int, size: int, frequency: float) -> None:
        super().__init__()
        edges = quantiles[:, torch.linspace(0, quantiles.shape[1] - 1, _BINS + 1).round().long(), None]
        self.starts = nn.Buffer(edges[:, :-1].clone())
        self.widths = nn.Buffer(edges.diff(dim=1).clamp(min=1e-12))
        self.steps = nn.Buffer(torch.full((len(edges), _STEPS, 1), _NEVER))
        self.means = nn.Buffer(torch.zeros(len(edges), _BINS + _STEPS, 1))
        self.frequencies = nn.Buffer(torch.logspace(-1, 4, _WAVES, base=2)[:, None], persistent=False)

        highest = torch.logspace(math.log10(frequency) - 1, math.log10(frequency), members)
        waves = functional.normalize(self.frequencies.sqrt() * (-((self.frequencies / highest) ** 2) / 2).exp(), dim=0)
        # In the order of `forward`. Until it is learnt, a missing number is the median.
        gains = torch.tensor([1.0] * 4 + [0.05] * _BINS + [0.5] * _STEPS).expand(members, -1)
        spreads = torch.tensor([0.5, 0.5, 0.3, 0] + [0.0] * (_BINS + _STEPS) + [0.23] * 2 * _WAVES)
        gains = torch.cat([gains, 1.5 * waves.T.repeat(1, 2)], 1) * GAIN
        self.gains = nn.Buffer(gains.where(gains > 1e-3, 0).repeat_interleave(size, 0))  # denormals are slow
        self.weight = nn.Parameter(torch.randn(len(edges), *self.gains.shape) * spreads / GAIN)
        self.weight.requires_grad_(len(edges) > 0)  # FSDP cannot reduce an empty gradient

    def adopt(self, splits: Splits, numbers: Tensor) -> None:
        """Takes the steps of the trees that were grown on these rows."""
        for column, values in enumerate(numbers.nan_to_num().T):
            thresholds = splits.commonest(column, _STEPS)
            self.steps[column, : len(thresholds), 0] = thresholds
            self.means[column] = self._passed(values, column).mean(-1, keepdim=True)

    def named_axes(self) -> Axes:
        return dict.fromkeys(("weight", "starts", "widths", "steps", "means"), Axis("numbers"))

    def forward(self, numbers: Tensor) -> Tensor:
        """(columns, members * size, batch)."""
        values = numbers.T.contiguous()[:, None]
        is_missing, values = values.isnan().to(values.dtype), values.nan_to_num()
        passed = self._passed(values, slice(None)) - self.means  # so that learning one does not move every row
        # Both have a spread of about 1, and an outlier cannot take either past 3.5.
        bounded, rank = values * (1 + (values / 3).square()).rsqrt(), passed[:, :_BINS].mean(1, keepdim=True) * 3.5
        angles = bounded * self.frequencies
        functions = [bounded, rank, torch.ones_like(values), is_missing, passed, angles.sin(), angles.cos()]
        return (self.weight * self.gains).bmm(torch.cat(functions, 1)).relu()

    def _passed(self, values: Tensor, columns: int | slice) -> Tensor:
        """How much of each ramp and step the values have climbed, from 0 to 1."""
        ramps = (values - self.starts[columns]).div_(self.widths[columns]).clamp_(0, 1)
        return torch.cat([ramps, (values > self.steps[columns]).to(ramps.dtype)], -2)


class CategoryEmbedding(nn.Module):
    """A rare category learns slowly, or its vector would come to stand for its few rows' targets."""

    def __init__(self, num_categories: int, unknown: Tensor, members: int, size: int) -> None:
        super().__init__()
        self.gains = nn.Buffer(torch.full((num_categories, 1), GAIN))
        self.weight = nn.Parameter(torch.empty(num_categories, members * size), requires_grad=num_categories > 0)
        nn.init.normal_(self.weight, std=0.1 / GAIN)
        self.weight.detach()[unknown] = 0  # one that train never shows says nothing

    def adopt(self, counts: Tensor, unknown: Tensor) -> None:
        """The unknown ones keep the full pace, since a later run's new categories start out as they are."""
        self.gains[:, 0] = (GAIN * counts / (counts + _PRIOR_ROWS)).index_fill(0, unknown, GAIN)

    def named_axes(self) -> Axes:
        return dict.fromkeys(("weight", "gains"), Axis("categories"))

    def forward(self, categories: Tensor) -> Tensor:
        """(columns, members * size, batch). `categories` are numbered across all columns."""
        return (functional.embedding(categories.T, self.weight) * self.gains[categories.T]).transpose(1, 2)
