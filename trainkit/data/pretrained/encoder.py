"""What the encoders of a pretrained model share: their state, their facts and the defaults for fine-tuning."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from random import Random
from typing import Any, ClassVar

from torch import Tensor

from trainkit.errors import InputError
from trainkit.hub.architecture import inert, outline_of
from trainkit.hub.repository import KEY, Repository

_RATE, _AT_WIDTH, _LORA_FACTOR = 5e-5, 768, 10
_FEW_SAMPLES, _MOST_SAMPLES = 16, 32
_HEAD_FACTOR = 10


class PretrainedEncoder:
    """A subclass adds to the state, in `describe`, all that it needs of the repository."""

    kind: ClassVar[str]
    stores_adapter = False  # and no copy of the base, in checkpoints

    def __init__(self, repository: Repository, with_lora: bool) -> None:
        self.repository, self.with_lora = repository, with_lora
        self._is_from_checkpoint = False

    @cached_property
    def state(self) -> dict[str, Any]:
        stated = self.repository.config()
        if stated.get("quantization_config"):
            raise InputError(f"{self.repository.name} is quantized; name the model that it was made from", KEY)
        state = {"commit": self.repository.commit, "config": inert(stated)}
        outline = outline_of(self.kind, state["config"])
        width = getattr(outline.config.get_text_config(), "hidden_size", None) or _AT_WIDTH
        if self.stores_adapter:
            state["base"] = self.repository.identity()
        return state | {"width": width} | self.describe(outline)

    @property
    def config(self) -> dict[str, Any]:
        return dict(self.state["config"])

    def describe(self, outline: Any) -> dict[str, Any]:
        raise NotImplementedError

    def files(self) -> dict[str, str]:
        """What a folder for transformers needs beside the model, by file name."""
        raise NotImplementedError

    def example_inputs(self, random: Random, lengths: Sequence[int]) -> dict[str, Tensor]:
        """A made-up batch for transformers' own network, with a sample of each length."""
        raise NotImplementedError

    def description(self) -> dict[str, Any]:
        """What another program needs to know beside `files`."""
        return {}

    def fit(self, *_: Any) -> None:
        """The model's makers have done that."""

    def facts(self) -> dict[str, Any]:
        weights = None if self._is_from_checkpoint else lambda: self.repository.weights
        base = {"base": self.state["base"]} if "base" in self.state else {}
        return {"pretrained_config": {"kind": self.kind, "config": self.config, **base}, "pretrained_weights": weights}

    @property
    def rate_factor(self) -> float:
        return 1.0

    @property
    def rate(self) -> float:
        """A wider model gets a smaller one, since each of its units adds up more changes."""
        rate = _RATE * _AT_WIDTH / max(self.state["width"], _AT_WIDTH // 4) * (_LORA_FACTOR if self.with_lora else 1)
        return float(f"{rate * self.rate_factor:.1g}")

    def adapt_defaults(self, defaults: Mapping[str, Any]) -> dict[str, Any]:
        return {
            **defaults,
            "data": {"batch_size": min(defaults["data"].get("batch_size", _FEW_SAMPLES), _MOST_SAMPLES)},
            "optimizer": {"type": "adamw", "lr": self.rate, "weight_decay": 0.01, "fused": True}
            | self._head_group(defaults),
            "scheduler": {"type": "linear", "warmup": "10%"},
            "trainer": {"clip_grad_norm": 1.0},
        }

    def _head_group(self, defaults: Mapping[str, Any]) -> dict[str, Any]:
        """The new head of a set gets a higher rate, since a rare label is in few of the batches."""
        terms = loss if isinstance(loss := defaults.get("loss"), list) else [loss]
        if self.with_lora or not any(isinstance(term, dict) and term["type"] == "bce_with_logits" for term in terms):
            return {}
        outline = outline_of(self.kind, self.config)
        body = outline.base_model
        head = [name for name, part in outline.named_children() if part is not body and list(part.parameters())]
        return {"groups": [{"params": head, "lr": float(f"{_HEAD_FACTOR * self.rate:.1g}")}]}

    def state_dict(self) -> dict[str, Any]:
        return {"pretrained": self.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if not isinstance(state.get("pretrained"), dict):
            raise InputError("the checkpoint is not of a pretrained model; set this back, or start a new run", "model")
        self.state, self._is_from_checkpoint = state["pretrained"], True
