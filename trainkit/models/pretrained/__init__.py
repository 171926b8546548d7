"""Models from the Hugging Face hub or from a folder. transformers is imported only once one is built."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any

from torch import nn

from trainkit.data.pretrained.images import PretrainedImageEncoder
from trainkit.data.pretrained.language import PretrainedLanguageEncoder
from trainkit.data.pretrained.texts import PretrainedTextEncoder, PretrainedWordEncoder
from trainkit.errors import InputError
from trainkit.hub.architecture import network_of
from trainkit.hub.repository import Repository, require_extra
from trainkit.models.pretrained.lora import Lora, add_lora
from trainkit.models.pretrained.networks import ImageClassifier, LanguageModel, Tagger, TextClassifier
from trainkit.registry import NameOrFolder, register
from trainkit.signature import about

_BY_KIND: dict[str, tuple[Callable[..., Any], Callable[..., nn.Module]]] = {
    "texts": (PretrainedTextEncoder, TextClassifier),
    "words": (PretrainedWordEncoder, Tagger),
    "language": (PretrainedLanguageEncoder, LanguageModel),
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

    `pretrained_weights` is a function, which no checkpoint can hold, so none can ask for a download.
    """
    if not pretrained_config:
        raise InputError("pretrained must be the config's whole model, for a task that reads texts or images")
    kind = pretrained_config["kind"]
    network = network_of(kind, pretrained_config["config"], labels and labels[:num_tags])
    if pretrained_weights:
        network.load_state_dict(pretrained_weights(network), strict=False)
    if lora:
        add_lora(network, Lora() if lora is True else lora, with_head=bool(labels))
    return _BY_KIND[kind][1](network, len(labels or ()))


def _encoder(options: Mapping[str, Any], kind: str, **needs: Any) -> Any:
    require_extra(with_lora=bool(options["lora"]))
    return _BY_KIND[kind][0](Repository(options["name"], options["revision"]), bool(options["lora"]), **needs)


pretrained.encoder_for = _encoder  # type: ignore[attr-defined]
