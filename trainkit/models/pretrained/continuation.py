"""Writing with a network of transformers."""

from typing import Any

import torch
from torch import Tensor

from trainkit.data.columns.text.sequences import padded
from trainkit.generation.cache import padded_left
from trainkit.generation.continuation import Prompts


class DecoderContinuation:
    def __init__(self, network: Any, prompts: Prompts) -> None:
        from trainkit.models.pretrained.cache_layer import grow_in_place

        self._network = network
        self._cache: Any = None
        tokens, is_real = padded_left(prompts, network.device)
        self._mask = is_real.long()
        self._read(tokens)
        grow_in_place(self._cache)

    def advance(self, rows: list[int], tokens: list[int]) -> None:
        if rows != list(range(len(self._mask))):
            self._mask = self._mask[rows]
            self._cache.reorder_cache(self._mask.new_tensor(rows))
        self._mask = torch.cat([self._mask, self._mask.new_ones(len(rows), 1)], 1)
        self._read(self._mask.new_tensor(tokens)[:, None])

    def _read(self, tokens: Tensor) -> None:
        positions = (self._mask.cumsum(1) - 1).clamp(min=0)[:, -tokens.shape[1] :]
        inputs = {"attention_mask": self._mask, "position_ids": positions, "cache": self._cache}
        output = self._network(tokens, **inputs, use_cache=True, logits_to_keep=1)
        self._cache, self.logits = output.cache, output.logits[:, -1]


class EncoderDecoderContinuation:
    """The prompts go to the encoder, and the decoder starts from nothing."""

    def __init__(self, network: Any, prompts: Prompts) -> None:
        self._network = network
        self._cache: Any = None
        self._mask = padded([[1] * len(prompt) for prompt in prompts]).to(network.device)
        self._encoded = network.get_encoder()(padded(prompts).to(network.device), self._mask).last_hidden_state
        self._read([network.config.decoder_start_token_id] * len(prompts))

    def advance(self, rows: list[int], tokens: list[int]) -> None:
        if rows != list(range(len(self._mask))):
            self._mask, self._encoded = self._mask[rows], self._encoded[rows]
            self._cache.reorder_cache(self._mask.new_tensor(rows))
        self._read(tokens)

    def _read(self, tokens: list[int]) -> None:
        inputs = {"encoder_outputs": (self._encoded,), "attention_mask": self._mask, "cache": self._cache}
        output = self._network(decoder_input_ids=self._mask.new_tensor(tokens)[:, None], **inputs, use_cache=True)
        self._cache, self.logits = output.cache, output.logits[:, -1]
