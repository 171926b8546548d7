"""Sources and targets as a pretrained encoder-decoder takes them."""

import json
from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import Any

import torch
from torch import Tensor

from trainkit.data.columns.text.sequences import padded
from trainkit.data.pretrained.subwords import SubwordEncoder
from trainkit.errors import InputError
from trainkit.generation.decoding import Decoding
from trainkit.hub.repository import KEY, Repository
from trainkit.notes import silenced

_T5_RATE_FACTOR = 4.0  # its weights are larger than those of other models


class PretrainedPairEncoder(SubwordEncoder):
    kind = "text_to_text"

    def __init__(self, repository: Repository, with_lora: bool, max_length: int) -> None:
        super().__init__(repository, with_lora, max_length)
        self.stores_adapter = with_lora

    @property
    def unknown(self) -> int | None:
        return self.vocabulary.unknown_number

    @property
    def rate_factor(self) -> float:
        return _T5_RATE_FACTOR if self.config["model_type"].endswith("t5") else 1.0

    def describe_tokenizer(self, tokenizer: Any, outline: Any) -> dict[str, Any]:
        start, end = getattr(outline.config, "decoder_start_token_id", None), tokenizer.eos_token_id
        if start is None or end is None:
            problem = f"{self.repository.name} does not say with which tokens a target starts and ends"
            raise InputError(f"{problem}; name a model such as google/flan-t5-small", KEY)
        with silenced():  # only the weights tell: T5's config says that they are tied, also where they are not
            loaded, _ = self.repository.weights(outline, torch.float32)
        is_untied = loaded.get_output_embeddings().weight is not loaded.get_input_embeddings().weight
        return {"start": start, "end": end, "is_untied": is_untied}

    def facts(self) -> dict[str, Any]:
        facts = super().facts()
        facts["pretrained_config"]["is_untied"] = self.state["is_untied"]
        return facts

    def source(self, text: str) -> list[int]:
        return self.vocabulary.framed([self.vocabulary.encoding(text).ids])[0]

    def target(self, text: str) -> list[int]:
        return [*self.vocabulary.opening, *self.vocabulary.encoding(text).ids, self.state["end"]]

    def decode(self, numbers: Sequence[int]) -> str:
        return str(self.vocabulary.tokenizer.decode(list(numbers)))

    def as_seen(self, source: Sequence[int], target: Sequence[int]) -> tuple[str, str]:
        tokens = self.vocabulary.tokens
        return " ".join(tokens[one] for one in source), " ".join(tokens[one] for one in target)

    def collate(self, sources: Sequence[Sequence[int]], targets: Sequence[Sequence[int]]) -> dict[str, Tensor]:
        written = [[self.state["start"], *target[:-1]] for target in targets]
        return self.inputs_of(sources) | {"decoder_input_ids": padded(written, self.state["padding"])}

    def limited(self, decoding: Decoding) -> Decoding:
        most = min(decoding.max_new_tokens, self.state["max_length"])
        return replace(decoding, max_new_tokens=most, stops=[self.state["end"]])

    def files(self) -> dict[str, str]:
        """In place of the base's settings, which may ask for beams or a least length."""
        generation = {"decoder_start_token_id": self.state["start"], "eos_token_id": self.state["end"]}
        generation |= {"pad_token_id": self.state["padding"], "max_new_tokens": self.max_length}
        return super().files() | {"generation_config.json": json.dumps(generation, indent=2)}

    def example_inputs(self, random: Random, lengths: Sequence[int]) -> dict[str, Tensor]:
        written = super().example_inputs(random, [length // 2 + 1 for length in lengths])["input_ids"]
        return super().example_inputs(random, lengths) | {"decoder_input_ids": written}

    def description(self) -> dict[str, Any]:
        return super().description() | {"start": self.state["start"], "end": self.state["end"]}
