"""Trees whose splits are fixed before training, and whose leaves are learnt from the run's loss."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from trainkit.engine.storage.axes import Axes, Axis
from trainkit.models.table.boosting import DEPTH, Splits
from trainkit.models.table.member_linear import GAIN

_SUM_GAIN = 7 * GAIN  # of all trees together
_PRIOR_ROWS = 10  # a leaf with so many rows learns at half the pace
_MOST_GATHERED = 16  # outputs; for more, a product with one-hot vectors is quicker


class Forest(nn.Module):
    def __init__(self, num_columns: int, num_categories: int, num_trees: int, bias: Tensor) -> None:
        super().__init__()
        # A row for each column, and not the column's number, so that a later run can match columns by name.
        self.is_asked = nn.Buffer(torch.zeros(num_columns, num_trees * DEPTH, dtype=torch.int32))
        self.thresholds = nn.Buffer(torch.zeros(num_trees * DEPTH, 1))
        self.category_scores = nn.Buffer(torch.zeros(num_categories))
        self.gains = nn.Buffer(torch.zeros(num_trees, 2**DEPTH))
        self.leaves = nn.Parameter(torch.zeros(len(bias), *self.gains.shape))
        self.bias = nn.Parameter(bias[:, None].clone())

    def adopt(self, splits: Splits, category_scores: Tensor, numbers: Tensor, categories: Tensor) -> None:
        """Takes the trees that were grown on these rows."""
        self.is_asked.copy_(functional.one_hot(splits.columns.flatten(), len(self.is_asked)).T)
        self.thresholds.copy_(splits.thresholds.reshape(-1, 1))
        self.category_scores.copy_(category_scores)
        parts = zip(numbers.split(256), categories.split(256), strict=True)
        sizes = torch.stack([self._one_hot(self._reached(*part)).sum(2) for part in parts]).sum(0)
        self.gains.copy_(sizes / (sizes + _PRIOR_ROWS) * _SUM_GAIN / len(splits.columns))

    def named_axes(self) -> Axes:
        return {
            "is_asked": Axis("inputs", new="zeros"),
            "category_scores": Axis("categories", new="zeros"),
            **{name: Axis("labels", new="mean") for name in ("leaves", "bias")},
        }

    def forward(self, numbers: Tensor, categories: Tensor) -> Tensor:
        """(outputs, batch). `categories` are numbered across all columns."""
        leaves, reached = self.leaves * self.gains, self._reached(numbers, categories)
        if len(leaves) > _MOST_GATHERED:
            return torch.addmm(self.bias, leaves.flatten(1), self._one_hot(reached).flatten(0, 1))
        return leaves.gather(2, reached.expand(len(leaves), -1, -1)).sum(1) + self.bias

    def _reached(self, numbers: Tensor, categories: Tensor) -> Tensor:
        """The leaves, as (trees, batch). A missing number is the median, as is a column that is gone."""
        size, device = numbers.shape[0], numbers.device
        values = torch.cat([numbers.new_zeros(1, size), numbers.T.nan_to_num(), self.category_scores[categories].T])
        ordinals = torch.arange(1, len(values), dtype=torch.int32, device=device)
        asked = values.index_select(0, (self.is_asked * ordinals[:, None]).sum(0, dtype=torch.int32))
        answers = (asked > self.thresholds).to(values.dtype).unflatten(0, (-1, DEPTH))
        return torch.sum(answers * 2 ** torch.arange(DEPTH, device=device)[:, None], 1).long()

    def _one_hot(self, reached: Tensor) -> Tensor:
        return self.gains.new_zeros(*self.gains.shape, reached.shape[1]).scatter_(1, reached[:, None], 1.0)
