"""transformers' own cache copies all its keys and values for each new token. This one writes in place."""

from typing import Any

from torch import Tensor
from transformers.cache_utils import Cache, DynamicLayer

from trainkit.generation.cache import GrowingTensor


def grow_in_place(cache: Any) -> None:
    """Layers with a window, or with a state of another kind, stay as they are."""
    if isinstance(cache, Cache):
        cache.layers[:] = [
            _Layer(one) if type(one) is DynamicLayer and one.is_initialized else one for one in cache.layers
        ]


class _Layer(DynamicLayer):  # type: ignore[misc]
    def __init__(self, filled: Any) -> None:
        self.__dict__.update(vars(filled))
        self._keys, self._values = GrowingTensor(filled.keys), GrowingTensor(filled.values)

    def update(self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        self.keys, self.values = self._keys.extended(key_states), self._values.extended(value_states)
        return self.keys, self.values

    def reorder_cache(self, beam_idx: Tensor) -> None:
        self.keys, self.values = self._keys.keep_rows(beam_idx), self._values.keep_rows(beam_idx)
