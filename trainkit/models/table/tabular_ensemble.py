"""Small networks and a forest, which learn side by side and whose predictions are averaged."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn

from trainkit.engine.scoring.members import Members
from trainkit.engine.storage.axes import Axes, Axis
from trainkit.models.layers.dropout import Dropout, Rate, dropout
from trainkit.models.table.boosting import category_scores, centered_targets, grow_trees
from trainkit.models.table.column_embedding import CategoryEmbedding, NumberEmbedding
from trainkit.models.table.forest import Forest
from trainkit.models.table.member_linear import MemberLinear
from trainkit.registry import InitialValues, register
from trainkit.signature import Count, about

Sample = Annotated[Tensor | None, InitialValues]

AVERAGING = {"type": "ema", "decay": 0.99}
"""Members see the same batches, so they stray together, and a small dev set would pick a step by its luck."""

_NETWORKS_PER_VOTE = 3  # of the forest
_STRAIGHT_BEYOND = 2.5  # deviations


@register("model", "tabular_ensemble")
class TabularEnsemble(nn.Module):
    """The average of several small networks and a forest, with a score a class or a number a target."""

    def __init__(
        self,
        quantiles: Annotated[Tensor, about("of each column of numbers, from the data")],
        category_sizes: Annotated[list[Count], about("of each column of categories, from the data")],
        num_samples: Count,
        num_classes: Count | None = None,
        num_targets: Count = 1,
        target_mean: float = 0.0,
        target_std: float = 1.0,
        members: Annotated[Count, Field(le=256), about("networks")] = 8,
        width: Annotated[Count, about("of a network's hidden layers")] = 128,
        depth: Annotated[Count, about("hidden layers in a network")] = 2,
        trees: Annotated[int, Field(ge=0, le=4096), about("in the forest; 0 leaves it out")] = 256,
        embedding_dim: Annotated[Count | None, about("numbers per column; default: 8, fewer in wide tables")] = None,
        dropout: Annotated[Rate | None, about("after hidden layers; default: 0 for classes, else 0.05")] = None,
        column_dropout: Annotated[Rate | None, about("of whole columns; default: 0.1 for classes, else 0")] = None,
        sample_inputs: Sample = None,
        sample_targets: Sample = None,
        first_facts: dict[str, Any] | None = None,
        output_parts: list[Any] | None = None,
        text_columns: dict[str, Any] | None = None,
        text_weights: Callable[..., Any] | None = None,
        image_columns: dict[str, Any] | None = None,
        image_weights: Callable[..., Any] | None = None,
    ) -> None:
        super().__init__()
        num_columns, num_categories = len(quantiles) + len(category_sizes), sum(category_sizes)
        # The size follows the first run's data, so that later runs can keep its weights.
        first = first_facts["num_numbers"] + len(first_facts["category_sizes"]) if first_facts else num_columns
        self.members, self.size = members, embedding_dim or max(2, min(8, 256 // max(first, 1)))
        self.column_dropout = (0.1 if num_classes else 0.0) if column_dropout is None else column_dropout
        dropout = (0.0 if num_classes else 0.05) if dropout is None else dropout
        targets = torch.empty(0) if sample_targets is None else sample_targets  # a checkpoint has none, and needs none
        self.has_classes = bool(num_classes and not output_parts)  # else trainkit gives the scores their meaning
        size = num_classes or num_targets
        bias = _log_shares(targets, size) if self.has_classes else torch.zeros(size)

        self.offsets = nn.Buffer(torch.tensor([0, *itertools.accumulate(category_sizes)])[:-1], persistent=False)
        self.number_embedding = NumberEmbedding(quantiles, members, self.size, 5 if num_classes else 12)
        self.category_embedding = CategoryEmbedding(num_categories, self.offsets, members, self.size)
        self.layers = nn.Sequential()
        for inputs in [num_columns * self.size, *[width] * (depth - 1)]:
            linear = MemberLinear(members, inputs, width, bias=None if inputs else torch.ones(width))  # or it stays off
            self.layers.append(nn.Sequential(linear, nn.ReLU(), Dropout(dropout)))
        self.head = MemberLinear(members, width, len(bias), 0.1, bias)
        self.forest = Forest(num_columns, num_categories, trees, bias) if trees and num_columns else None
        self.target = None if num_classes else _TargetScale(num_targets, target_mean, target_std)
        if sample_inputs is not None and len(targets) and num_columns:
            self._fit(sample_inputs, targets, num_samples, trees)
        self.texts = self.images = None
        if text_columns or image_columns:
            from trainkit.models.table.embedded import Embedded, Pixels, text_encoder

            sizes = members, width, len(bias)
            if text_columns:
                self.texts = Embedded("text", text_columns, text_encoder(text_columns, text_weights), *sizes)
            if image_columns:
                self.images = Embedded("image", image_columns, Pixels(image_columns, image_weights), *sizes)

    @staticmethod
    def recipe(facts: Mapping[str, Any]) -> dict[str, Any]:
        """A noisy table is learnt early and then overfitted, so the rate rises slowly, and the loss picks the step."""
        has_classes, rows = bool(facts.get("num_classes")), facts["num_samples"]
        decay = min(0.4, float(f"{3000 / rows:.1g}"))
        rates = {"lr": 3e-3 if has_classes else 2e-3, "betas": [0.9, 0.99], "weight_decay": decay}
        batch_size = 512 if rows > 200_000 else 256 if rows > 7000 else 128 if rows > 2000 else 64 if rows > 400 else 32
        if facts.get("text_columns") or facts.get("image_columns"):
            from trainkit.models.table.embedded import pretrained_groups

            if groups := pretrained_groups(facts):
                rates, batch_size = rates | {"groups": groups}, 32
        return {
            "data": {"batch_size": batch_size},
            "optimizer": {"type": "adamw", **rates, "fused": True},
            "scheduler": {"type": "cosine", "warmup": "30%"},
            "extensions": [AVERAGING],
        } | ({"trainer": {"monitor": "loss"}} if has_classes else {})

    def named_axes(self) -> Axes:
        return {
            "layers.0.0.weight": Axis("inputs", dim=2, each=self.size, new="zeros"),
            **{f"head.{name}": Axis("labels", dim=1, new="mean") for name in ("weight", "bias")},
        }

    def forward(
        self,
        numbers: Tensor,
        categories: Tensor,
        texts: Tensor | None = None,
        images: Tensor | None = None,
        has_images: Tensor | None = None,
    ) -> Tensor | Members:
        """Log-probabilities as (batch, classes), or numbers in the target's units, as (batch,) if there is one."""
        embedded = [self.texts(texts, texts[:, :, 0] != 0)] if self.texts and texts is not None else []
        scores = self.scores(numbers, categories, embedded + ([self.images(images, has_images)] if self.images else []))
        outputs = scores if self.target is None else self.target(scores)
        if self.training:
            return Members(outputs)
        if self.has_classes:
            return outputs.log_softmax(2).logsumexp(1) - math.log(outputs.shape[1])
        return outputs.mean(1)

    def scores(self, numbers: Tensor, categories: Tensor, embedded: Sequence[tuple[Tensor, Tensor]] = ()) -> Tensor:
        """(batch, votes, outputs): one vote of each network, and those of the forest."""
        categories = categories + self.offsets
        hidden = self.features(numbers, categories)
        if embedded:
            first, *rest = itertools.chain.from_iterable(map(nn.Module.children, self.layers))
            hidden = nn.Sequential(*rest)(first(hidden) + sum(part for part, _ in embedded))
        scores: Tensor = self.head(hidden if embedded else self.layers(hidden))
        if self.forest is not None:
            votes = math.ceil(self.members / _NETWORKS_PER_VOTE)
            scores = torch.cat([scores, self.forest(numbers, categories).expand(votes, -1, -1)])
        scores = sum((part for _, part in embedded), scores)
        return scores.permute(2, 0, 1).to(torch.promote_types(scores.dtype, torch.float32))

    def features(self, numbers: Tensor, categories: Tensor) -> Tensor:
        """What the networks read, as (members, columns * embedding_dim, batch)."""
        parts = [self.number_embedding(numbers), self.category_embedding(categories)]
        vectors = torch.cat([part.unflatten(1, (self.members, self.size)).transpose(0, 1) for part in parts], 1)
        if self.training and self.column_dropout:
            vectors = vectors * dropout(torch.ones_like(vectors[:, :, :1]), self.column_dropout, True)
        return vectors.flatten(1, 2)

    def _fit(self, inputs: Tensor, targets: Tensor, num_samples: int, trees: int) -> None:
        """Sets the buffers that follow from a sample of train."""
        numbers, categories = inputs.tensor_split([len(self.number_embedding.weight)], 1)
        categories, centered = categories.long() + self.offsets, centered_targets(targets)
        counts = torch.bincount(categories.flatten(), minlength=len(self.category_embedding.weight))
        scores = category_scores(categories, counts, centered)
        splits = grow_trees(torch.cat([numbers.nan_to_num(), scores[categories]], 1), centered, trees or 256)
        self.number_embedding.adopt(splits, numbers)
        self.category_embedding.adopt(counts.clamp(min=1) * num_samples / len(inputs), self.offsets)
        if self.forest is not None:
            self.forest.adopt(splits, scores, numbers, categories)
        if self.target is not None:
            self.target.adopt(centered)


class _TargetScale(nn.Module):
    """From scores to the target's units, along a curve that is exponential where the target is skewed, as prices are.

    Effects that multiply the target then add up in the score. Far out, the curve goes on straight.
    """

    def __init__(self, num_targets: int, mean: float, std: float) -> None:
        super().__init__()
        self.mean, self.std = mean, std
        self.bend = nn.Buffer(torch.ones(num_targets))

    def adopt(self, centered: Tensor) -> None:
        """About the deviation of the logarithm, in a log-normal distribution that is as skewed."""
        skew = ((centered / centered.std(0, correction=0)) ** 3).mean(0).nan_to_num()
        self.bend.copy_((skew.abs() / 3).asinh().clamp(0.05, 1).copysign(skew))

    def named_axes(self) -> Axes:
        return {"bend": Axis("labels")}

    def forward(self, scores: Tensor) -> Tensor:
        near = scores.clamp(-_STRAIGHT_BEYOND, _STRAIGHT_BEYOND)
        curved = ((self.bend * near).exp() * (1 + self.bend * (scores - near)) - 1) / self.bend
        return (curved * self.std + self.mean).squeeze(2)


def _log_shares(classes: Tensor, num_classes: int) -> Tensor:
    logarithms = (torch.bincount(classes.flatten().long(), minlength=num_classes) + 1).log()
    return logarithms - logarithms.mean()
