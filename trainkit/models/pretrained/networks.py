"""A network of transformers, as a model for one kind of task. Each gives a plain tensor of logits."""

import copy
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from trainkit.engine.scoring.readout import readout_of
from trainkit.engine.storage.axes import Axes, Axis, class_axes
from trainkit.generation.continuation import Prompts
from trainkit.heads.readout import HeadReadout
from trainkit.hub.repository import Repository
from trainkit.models.pretrained.continuation import DecoderContinuation, EncoderDecoderContinuation
from trainkit.models.pretrained.lora import for_adapters_of, merge_lora, save_adapter
from trainkit.models.pretrained.masks import knowing

_PROBLEMS = {"classes": "single_label_classification", "set": "multi_label_classification", "numbers": "regression"}
_NEVER = -30.0  # the logit of a tag that train lacks: never the highest, and yet its loss is finite
_CALL_COST = {True: 100, False: 25}  # of one more pass through a network, in tokens, with gradients and without


class Pretrained(nn.Module):
    """It shares the network's parts and is no part of it, so that parameters keep the names of transformers."""

    pipeline: ClassVar[str]
    classes: ClassVar[str | None] = "labels"  # the names that its head scores
    network: Any

    def __init__(self, network: nn.Module, num_classes: int) -> None:
        super().__init__()
        shared = ("_modules", "_parameters", "_buffers", "_non_persistent_buffers_set")
        vars(self).update({name: vars(network)[name] for name in shared}, network=network)
        self.num_classes = num_classes
        self.train()

    def train(self, mode: bool = True) -> Self:
        self.training = self.network.train(mode).training
        return self

    def merged(self) -> Any:
        """A copy of the network, with any adapters, scaling and calibration added into its weights."""
        network = copy.deepcopy(self.network).float()
        merge_lora(network)
        if isinstance(readout := readout_of(self), HeadReadout):
            factors, summands = readout.line()
            for layer in self._classifiers(network).values():
                layer.weight.data.mul_(factors[:, None])
                layer.bias = nn.Parameter(summands if layer.bias is None else layer.bias.data * factors + summands)
            network.config.problem_type = None if readout.has_columns else _PROBLEMS[readout.heads[""].kind]
        return network.eval()

    @staticmethod
    def _classifiers(network: Any) -> dict[str, nn.Linear]:
        """Some heads have a hidden layer first, and some a second classifier."""
        body, size = set(network.base_model.modules()), network.config.num_labels
        layers = {path: one for path, one in network.named_modules() if isinstance(one, nn.Linear) and one not in body}
        return {path: layer for path, layer in layers.items() if layer.out_features == size}

    def save_adapter(self, folder: Path, base: Repository) -> None:
        save_adapter(self.network, folder, base)

    def fit_initial_weights(self, offered: dict[str, Tensor]) -> dict[str, Tensor]:
        """For `trainer.init_from`."""
        return for_adapters_of(self.network.state_dict(), offered)

    def named_axes(self) -> Axes:
        network, axes = self.network, dict[str, Axis]()
        paths = {module: path for path, module in network.named_modules()}
        if network.main_input_name == "input_ids":
            for table in filter(None, (network.get_input_embeddings(), network.get_output_embeddings())):
                axes |= {f"{paths[table]}.{name}": Axis("tokens") for name, _ in table.named_parameters(recurse=False)}
        for path in self._classifiers(network) if self.classes else ():
            axes |= class_axes(path, str(self.classes))
        tensors = self.state_dict()
        return {name: axis for name, axis in axes.items() if name in tensors}

    def _logits(self, inputs: dict[str, Tensor], **options: Any) -> Tensor:
        """On a CPU, padding costs as much as tokens do, so rows of like length go through the network together."""
        mask = inputs["attention_mask"]
        if not mask.is_cpu or torch.compiler.is_compiling():
            return self.network(**inputs | {"attention_mask": knowing(mask)}, **options).logits  # type: ignore[no-any-return]
        lengths, order = mask.sum(1).sort(stable=True)
        if len(ends := group_ends(lengths.tolist(), _CALL_COST[torch.is_grad_enabled()])) == 1:
            return self.network(**inputs, **options).logits  # type: ignore[no-any-return]
        parts = []
        for start, end in pairwise([0, *ends]):
            rows, length = order[start:end], int(lengths[end - 1])
            logits = self.network(**{name: value[rows, :length] for name, value in inputs.items()}, **options).logits
            parts.append(functional.pad(logits, (0, 0, 0, mask.shape[1] - length)) if logits.dim() > 2 else logits)
        return torch.cat(parts).index_select(0, order.argsort())


def group_ends(lengths: Sequence[int], call_cost: int) -> list[int]:
    """Where to cut sorted lengths, so that the padded tokens and the cost of each group add up to the least."""
    best: dict[int, tuple[int, list[int]]] = {0: (0, [])}
    for end, length in enumerate(lengths, 1):
        if end == len(lengths) or lengths[end] > length:
            cost, start = min((cost + (end - start) * length, start) for start, (cost, _) in best.items())
            best[end] = cost + call_cost, [*best[start][1], end]
    return best[len(lengths)][1]


class TextClassifier(Pretrained):
    pipeline = "text-classification"

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None) -> Tensor:
        segments = {} if token_type_ids is None else {"token_type_ids": token_type_ids}
        return self._logits({"input_ids": input_ids, "attention_mask": attention_mask, **segments})


class Tagger(Pretrained):
    pipeline = "token-classification"
    classes = "tags"

    def forward(self, input_ids: Tensor, attention_mask: Tensor, word_places: Tensor) -> Tensor:
        """From (batch, windows, time) and each word's window and place, (batch, words, 2), to (batch, words, tags)."""
        logits = self._logits({"input_ids": input_ids.flatten(0, 1), "attention_mask": attention_mask.flatten(0, 1)})
        size, num_windows, time = input_ids.shape
        windows = torch.arange(size, device=input_ids.device)[:, None] * num_windows + word_places[..., 0]
        words = functional.embedding(windows * time + word_places[..., 1], logits.flatten(0, 1))
        return functional.pad(words, (0, self.num_classes - words.shape[2]), value=_NEVER)


class LanguageModel(Pretrained):
    pipeline = "text-generation"
    classes = None

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        return self._logits({"input_ids": input_ids, "attention_mask": attention_mask}, use_cache=False)

    def continuation(self, prompts: Prompts) -> DecoderContinuation:
        return DecoderContinuation(self.network, prompts)


class EncoderDecoder(Pretrained):
    pipeline = "none; call the model's generate"
    classes = None

    def forward(self, input_ids: Tensor, attention_mask: Tensor, decoder_input_ids: Tensor) -> Tensor:
        output = self.network(input_ids, knowing(attention_mask), decoder_input_ids=decoder_input_ids, use_cache=False)
        return output.logits  # type: ignore[no-any-return]

    def continuation(self, prompts: Prompts) -> EncoderDecoderContinuation:
        return EncoderDecoderContinuation(self.network, prompts)


class ImageClassifier(Pretrained):
    pipeline = "image-classification"

    def forward(self, pixel_values: Tensor) -> Tensor:
        return self.network(pixel_values=pixel_values).logits  # type: ignore[no-any-return]
