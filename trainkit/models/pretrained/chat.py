"""A language model that scores given tokens, and computes no more than that needs."""

from functools import partial
from typing import Self

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from trainkit.engine.devices.transfers import on_host, to_device
from trainkit.heads.head import IGNORED
from trainkit.models.pretrained.lora import adapters_off
from trainkit.models.pretrained.networks import LanguageModel
from trainkit.models.pretrained.packing import pack

_MOST_LOGITS = 2**24  # at one time


class ChatModel(LanguageModel):
    found_from_weights = ("packs",)

    def __init__(self, network: nn.Module, num_classes: int) -> None:
        super().__init__(network, num_classes)
        self._config = config = self.network.config.get_text_config()
        self._window = getattr(config, "sliding_window", None) or getattr(config, "window_size", None)
        self._logit_cap = getattr(config, "final_logit_softcapping", None)
        self.packs = True
        self.packs = self._packs_rightly()

    def forward(self, input_ids: Tensor, labels: Tensor) -> Tensor:
        """The log-probability of each label after the tokens up to its place, and 0 where a label is ignored.

        Both have the shape (batch, passages, time), and are padded at the end.
        """
        tokens, wanted = input_ids.flatten(0, -2), labels.flatten(0, -2)
        move, known = (
            partial(to_device, tokens.device),
            on_host(wanted),
        )  # so that no GPU is waited for
        is_learnt = known != IGNORED
        places, labelled = is_learnt.nonzero().tolist(), move(known[is_learnt])
        lengths = {row: place + 1 for row, place in places}
        if self.packs and not (self._window and max(lengths.values()) > self._window):
            rows = on_host(tokens).tolist()
            inputs, found = pack([rows[row][:length] for row, length in lengths.items()], tokens.device)
            by_row = dict(zip(lengths, found, strict=True))
            hidden = self.network.base_model(**inputs, use_cache=False).last_hidden_state.flatten(0, 1)
            picked = hidden.index_select(0, move(torch.tensor([by_row[row][place] for row, place in places])))
            scores = self._in_chunks(picked, labelled)
        else:
            used = torch.tensor(list(lengths))
            logits = self.network(tokens[move(used)], use_cache=False).logits.flatten(0, 1)
            scores = _log_probabilities(logits[move(_flat_places(is_learnt[used]))], labelled)
        zeros: Tensor = scores.new_zeros(labels.numel())
        return zeros.index_copy(0, move(_flat_places(is_learnt)), scores).view(labels.shape)

    def _in_chunks(self, hidden: Tensor, labels: Tensor) -> Tensor:
        """Of several chunks, none keeps its logits for the backward pass."""
        size = max(_MOST_LOGITS // self._config.vocab_size, 1)
        if len(hidden) <= size:
            return self._scores(hidden, labels)
        chunks = zip(hidden.split(size), labels.split(size), strict=True)
        return torch.cat([checkpoint(self._scores, *chunk, use_reentrant=False) for chunk in chunks])

    def _scores(self, hidden: Tensor, labels: Tensor) -> Tensor:
        logits = self.network.get_output_embeddings()(hidden)
        cap = self._logit_cap
        return _log_probabilities((logits / cap).tanh() * cap if cap else logits, labels)

    @torch.no_grad()
    def _packs_rightly(self) -> bool:
        """Found by trying. A network may mix tokens outside attention, ignore positions, or scale its logits."""
        tokens = torch.tensor([[1, 2, 3, 4], [1, 2, 5, 6], [7, 3, 1, 2]], device=self.network.device)
        self.eval()
        try:
            plain = _log_probabilities(self.network(tokens, use_cache=False).logits, tokens)
            return torch.allclose(ChatModel.forward(self, tokens, tokens), plain, rtol=1e-5, atol=1e-3)
        except (RuntimeError, ValueError, TypeError, AttributeError, IndexError, AssertionError):
            return False
        finally:
            self.train()


class PreferenceModel(ChatModel):
    def train(self, mode: bool = True) -> Self:
        """Always without dropout, which would set the model apart from its reference by chance."""
        self.network.eval()
        self.training = mode
        return self

    def forward(self, input_ids: Tensor, labels: Tensor, reference: Tensor | None = None) -> Tensor:
        """For the chosen and the rejected answer, by how much its log-probability exceeds the reference's.

        Without a `reference`, that is this model with its adapters off.
        """
        if reference is None:
            with torch.no_grad(), adapters_off(self.network):
                reference = super().forward(input_ids, labels).sum(2)
        return super().forward(input_ids, labels).sum(2) - reference


def _flat_places(mask: Tensor) -> Tensor:
    return mask.flatten().nonzero()[:, 0]


def _log_probabilities(logits: Tensor, labels: Tensor) -> Tensor:
    return logits.log_softmax(-1, dtype=torch.float32).gather(-1, labels[..., None])[..., 0]
