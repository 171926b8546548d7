"""Models from the Hugging Face hub or from a folder. transformers is imported only once one is built."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any

import torch
from torch import nn

from trainkit.data.pretrained.chat import PretrainedChatEncoder, PretrainedPreferenceEncoder
from trainkit.data.pretrained.images import PretrainedImageEncoder
from trainkit.data.pretrained.language import PretrainedLanguageEncoder
from trainkit.data.pretrained.pairs import PretrainedPairEncoder
from trainkit.data.pretrained.texts import PretrainedTextEncoder, PretrainedWordEncoder
from trainkit.errors import InputError
from trainkit.hub.architecture import network_of, outline_of
from trainkit.hub.repository import Repository, building_base, require_extra
from trainkit.models.pretrained.base import Omitted, hold_in_bfloat16
from trainkit.models.pretrained.chat import ChatModel, PreferenceModel
from trainkit.models.pretrained.lora import Lora, add_lora
from trainkit.models.pretrained.networks import EncoderDecoder, ImageClassifier, LanguageModel, Tagger, TextClassifier
from trainkit.registry import NameOrFolder, register
from trainkit.signature import about

_BY_KIND: dict[str, tuple[Callable[..., Any], Callable[..., nn.Module]]] = {
    "texts": (PretrainedTextEncoder, TextClassifier),
    "words": (PretrainedWordEncoder, Tagger),
    "language": (PretrainedLanguageEncoder, LanguageModel),
    "chat": (PretrainedChatEncoder, ChatModel),
    "preference": (PretrainedPreferenceEncoder, PreferenceModel),
    "text_to_text": (PretrainedPairEncoder, EncoderDecoder),
    "images": (PretrainedImageEncoder, ImageClassifier),
}


@register("model", "pretrained")
def pretrained(
    name: Annotated[str, NameOrFolder, about("a model on the Hugging Face hub, or a folder")],
    revision: Annotated[str | None, about("a branch, tag or commit on the hub; default: main")] = None,
    lora: Annotated[bool | Lora, about("train low-rank adapters and the head, and nothing else")] = False,
    *,
    pretrained_config: Annotated[dict[str, Any] | None, about("comes from the task")] = None,
    pretrained_weights: Annotated[Callable[..., Any] | None, about("comes from the task")] = None,
    labels: Annotated[list[str] | None, about("comes from the task")] = None,
    num_tags: Annotated[int | None, about("comes from the task")] = None,
) -> nn.Module:
    """A model of transformers, with its own tokenizer or image processor and a new head for the task.

    `pretrained_weights` is a function, which no checkpoint can hold. So only one that holds an adapter can ask for a
    download, and only for weights whose hash it has.
    """
    if not pretrained_config:
        raise InputError("pretrained must be the config's whole model, for a task that reads texts or images")
    kind, settings, base = pretrained_config["kind"], pretrained_config["config"], pretrained_config.get("base")
    options = Lora() if isinstance(lora, bool) else lora
    dtype = getattr(torch, options.base_dtype)
    if base and not pretrained_weights:
        repository = Repository.of_base(name, base)
        pretrained_weights, settings = repository.weights, repository.config()
    with building_base(is_from_files=bool(pretrained_weights)):
        if pretrained_weights and not labels:
            network, tensors = pretrained_weights(outline_of(kind, settings), dtype)
        else:  # a new head starts at random
            network = network_of(kind, settings, labels and labels[:num_tags])
            if pretrained_config.get("is_untied"):
                head = network.get_output_embeddings()
                head.weight = nn.Parameter(head.weight.detach().clone())
            network, tensors = _under_its_head(network, pretrained_weights) if pretrained_weights else (network, {})
    if lora:
        add_lora(network, options, with_head=bool(labels))
    if dtype is torch.bfloat16:
        hold_in_bfloat16(network)
    model = _BY_KIND[kind][1](network, len(labels or ()))
    if base:
        names = dict(model.named_parameters(remove_duplicate=False))
        Omitted(model, (name for name in names if name.replace(".base_layer.", ".") in tensors))
    return model


def _under_its_head(network: Any, weights: Callable[..., Any]) -> tuple[Any, dict[str, Any]]:
    """The network with the base from the files. The random one goes first, so that the two are never held at once."""
    network.base_model.to("meta")
    head = {name: tensor for name, tensor in network.state_dict().items() if not tensor.is_meta}
    loaded, tensors = weights(network, torch.float32)
    loaded.load_state_dict(head, strict=False)
    return loaded, tensors


def _encoder(options: Mapping[str, Any], kind: str, **needs: Any) -> Any:
    lora = options["lora"]
    require_extra(with_lora=bool(lora))
    encoder = _BY_KIND[kind][0](Repository(options["name"], options["revision"]), bool(lora), **needs)
    if isinstance(lora, Lora) and lora.store:
        encoder.stores_adapter = lora.store == "adapter"
    return encoder


pretrained.encoder_for = _encoder  # type: ignore[attr-defined]
