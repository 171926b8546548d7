"""An MLP over embeddings of categories, and of numbers as in Gorishniy, Rubachev and Babenko (2022)."""

import itertools
from typing import Annotated, Any

import torch
from torch import Tensor, nn

from trainkit.engine.storage.axes import Axes, Axis
from trainkit.models.layers.dropout import Rate
from trainkit.models.mlp import Mlp
from trainkit.registry import register
from trainkit.signature import Count, about

PARAMETERS = (
    *(f"numbers.{name}" for name in ("line", "curve", "bias", "missing")),
    "categories.weight",
    *(f"mlp.{layer}.{name}" for layer in ("layers.0.0", "layers.1.0", "head") for name in ("weight", "bias")),
)
"""Their names, by which a config or a file of weights is known to be for this model."""


@register("model", "tabular_mlp")
class TabularMlp(nn.Module):
    """Fully connected layers over an embedding of each column, with a score a class or one number."""

    def __init__(
        self,
        quantiles: Annotated[Tensor, about("of each column of numbers, from the data")],
        category_sizes: Annotated[list[Count], about("of each column of categories, from the data")],
        num_samples: Count,
        num_classes: Count | None = None,
        target_mean: float = 0.0,
        target_std: float = 1.0,
        hidden: Annotated[tuple[Count, ...] | Count, about("the width of each hidden layer")] = (256, 256),
        embedding_dim: Annotated[Count | None, about("numbers per column; default: 16, fewer in wide tables")] = None,
        num_bins: Annotated[Count | None, about("pieces of a number's range; default: by the table's size")] = None,
        dropout: Rate = 0.25,
        first_facts: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        num_columns = len(quantiles) + len(category_sizes)
        # Sizes follow the first run's data, so that later runs can keep its weights.
        first = first_facts or {
            "num_numbers": len(quantiles),
            "category_sizes": category_sizes,
            "num_samples": num_samples,
        }
        size = embedding_dim or max(2, min(16, 1024 // (first["num_numbers"] + len(first["category_sizes"]))))
        num_bins = num_bins or max(4, min(256, first["num_samples"] // 32, 4096 // max(first["num_numbers"], 1)))
        self.numbers = _NumberEmbedding(quantiles, num_bins, size)
        self.categories = nn.Embedding(sum(category_sizes), size)
        self.offsets: Tensor
        self.register_buffer("offsets", torch.tensor([0, *itertools.accumulate(category_sizes)])[:-1], persistent=False)
        with torch.no_grad():  # an unknown category that train never shows says nothing
            self.categories.weight.mul_(0.1)[self.offsets] = 0
        self.mlp = Mlp(num_columns * size, num_classes or 1, hidden=hidden, dropout=dropout)
        self.target = None if num_classes else (target_mean, target_std)

    def named_axes(self) -> Axes:
        first_layer = "mlp.layers.0.0" if self.mlp.layers else "mlp.head"
        return {
            **{f"numbers.{name}": Axis("numbers") for name in self.numbers.state_dict()},
            "categories.weight": Axis("categories"),
            f"{first_layer}.weight": Axis("inputs", dim=1, each=self.categories.embedding_dim, new="zeros"),
        }

    def forward(self, numbers: Tensor, categories: Tensor) -> Tensor:
        """Logits as (batch, classes), or numbers in the target's units as (batch,)."""
        output: Tensor = self.mlp(torch.cat([self.numbers(numbers), self.categories(categories + self.offsets)], 1))
        return output if self.target is None else output[:, 0].float() * self.target[1] + self.target[0]


class _NumberEmbedding(nn.Module):
    """A straight line in the value and in its rank, plus a piecewise linear curve that starts out flat."""

    def __init__(self, quantiles: Tensor, num_bins: int, size: int) -> None:
        super().__init__()
        edges = quantiles[:, torch.linspace(0, quantiles.shape[1] - 1, num_bins + 1).round().long()]
        self.starts: Tensor
        self.widths: Tensor
        self.register_buffer("starts", edges[:, :-1].clone())
        self.register_buffer("widths", edges.diff(dim=1).clamp(min=1e-12))
        self.line = nn.Parameter(0.5 * torch.randn(len(edges), 2, size))
        self.curve = nn.Parameter(torch.zeros(len(edges), num_bins, size))
        self.bias = nn.Parameter(0.3 * torch.randn(len(edges), 1, size))
        self.missing = nn.Parameter(torch.zeros(len(edges), 1, size))  # until it is learnt, missing means the median

    def forward(self, numbers: Tensor) -> Tensor:
        values = numbers.T[:, :, None]  # (columns, batch, 1)
        is_missing, values = values.isnan(), values.nan_to_num()
        filled = (values - self.starts[:, None]).div_(self.widths[:, None]).clamp_(0, 1)  # (columns, batch, bins)
        # Both have a spread of about 1, and an outlier cannot take either past 3.
        bounded, rank = values * (1 + (values / 3).square()).rsqrt(), (filled.mean(2, keepdim=True) - 0.5) * 3.5
        # Centered, so that a step in one bin does not move every row the same way.
        num_bins = filled.shape[2]
        filled -= 1 - (torch.arange(num_bins, device=filled.device) + 0.5) / num_bins
        line = torch.cat([bounded, rank], 2) @ self.line + self.bias + is_missing.to(self.missing.dtype) * self.missing
        return (line + filled @ self.curve).relu().transpose(0, 1)
