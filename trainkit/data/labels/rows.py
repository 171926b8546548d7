"""The targets of a split, as arrays that may be mapped from the cache."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from trainkit.data.cache import Writer
from trainkit.data.columns.coded import Indices
from trainkit.engine.batches.batch import Weighted
from trainkit.heads.columns import mask_key

_MOST_SUMMARIZED = 16  # labels of a column, the commonest
ONLY = ""
"""The key of the targets where there is one label column."""


class Lookup(NamedTuple):
    """A value for each sample: the different `rows`, and unless each sample has its own, its place among them."""

    rows: NDArray[Any]
    codes: Indices | None = None

    def at(self, indices: Any) -> NDArray[Any]:
        found: NDArray[Any] = self.rows[indices if self.codes is None else self.codes[indices]]
        return found

    def tensor(self, indices: Any) -> Tensor:
        """Sets are stored as bytes."""
        found = torch.from_numpy(self.at(indices))
        return found.float() if found.dtype is torch.uint8 else found

    def item(self, index: int) -> Any:
        return self.at(index).item() if self.rows.ndim == 1 else self.tensor([index])[0]


@dataclass(frozen=True)
class TargetRows:
    """A target is a tensor, or with several columns a dict of them. With weights it is `Weighted`."""

    parts: Mapping[str, Lookup]
    weights: Lookup | None = None

    def __len__(self) -> int:
        rows, codes = next(iter(self.parts.values()))
        return len(rows if codes is None else codes)

    def __getitem__(self, index: int) -> Any:
        return self._target(lambda lookup: lookup.item(index))

    def take(self, indices: Any) -> Any:
        """The target of a batch."""
        return self._target(lambda lookup: lookup.tensor(indices))

    @property
    def plain(self) -> NDArray[Any]:
        """Every sample's class or number, where it has just one. Else empty."""
        only = self.parts.get(ONLY)
        return only.at(slice(None)) if only and only.rows.ndim == 1 else np.empty(0)

    def summary(self, indices: Indices) -> Tensor:
        """For a model that looks at train first: the classes or numbers, or else some centered columns."""
        if (only := self.parts.get(ONLY)) and only.rows.ndim == 1:
            return only.tensor(indices)
        columns = []
        for key, part in self.parts.items():
            if part.rows.dtype != bool:
                values, mask = part.tensor(indices), self.parts.get(mask_key(key))
                known = mask.tensor(indices) if mask else torch.ones(len(indices), dtype=torch.bool)
                if not values.is_floating_point():
                    values = values[:, None] == values[known].unique()
                values = values.reshape(len(indices), -1).float()
                values = values[:, values.sum(0).argsort(descending=True, stable=True)[:_MOST_SUMMARIZED]]
                centered = (values - values[known].mean(0)).nan_to_num() * known[:, None]
                columns.append(centered / centered.norm().clamp(min=1e-30) * len(indices) ** 0.5)
        return torch.cat(columns, 1)

    def write(self, out: Writer) -> list[str]:
        """Into the cache. Gives the keys to keep beside the arrays, whose names all start with `target`."""
        for place, lookup in [*enumerate(self.parts.values()), ("weights", self.weights)]:
            for part, array in lookup._asdict().items() if lookup else ():
                if array is not None:
                    out.append(f"target_{place}_{part}", array)
        return list(self.parts)

    @classmethod
    def of(cls, arrays: Mapping[str, NDArray[Any]], keys: list[str]) -> "TargetRows":
        def lookup(place: object) -> Lookup:
            return Lookup(arrays[f"target_{place}_rows"], arrays.get(f"target_{place}_codes"))

        weights = lookup("weights") if "target_weights_rows" in arrays else None
        return cls({key: lookup(place) for place, key in enumerate(keys)}, weights)

    def _target(self, get: Callable[[Lookup], Any]) -> Any:
        target = get(self.parts[ONLY]) if ONLY in self.parts else {key: get(one) for key, one in self.parts.items()}
        return Weighted(target, get(self.weights)) if self.weights else target
