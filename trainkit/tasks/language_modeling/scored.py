"""Writing with a model that keeps nothing of what it has read, such as a user's own."""

from typing import Any

import torch
from torch import Tensor

from trainkit.data.encoder import EncodesLanguage
from trainkit.data.task import RunModel, logits_of
from trainkit.generation.continuation import Prompts


class Scored:
    """Each text goes through the model alone, so that the model need not know of padding."""

    def __init__(self, encoder: EncodesLanguage, run_model: RunModel, prompts: Prompts) -> None:
        self._encoder, self._run_model = encoder, run_model
        self._texts = [list(prompt) for prompt in prompts]
        self._scorers = [encoder.scorer(self._last_logits) for _ in prompts]
        self._score()

    def advance(self, rows: list[int], tokens: list[int]) -> None:
        self._texts = [[*self._texts[row], token] for row, token in zip(rows, tokens, strict=True)]
        unused = dict(enumerate(self._scorers))  # one may remember its text, so a row that repeats gets a new one
        self._scorers = [unused.pop(row, self._encoder.scorer(self._last_logits)) for row in rows]
        self._score()

    def _score(self) -> None:
        self.logits = torch.stack([score(text) for score, text in zip(self._scorers, self._texts, strict=True)])

    def _last_logits(self, inputs: Any) -> Tensor:
        return logits_of(self._run_model([(inputs, None)]))[0, -1].float().cpu()
