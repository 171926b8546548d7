"""From the contents of a config.json, which may come from a checkpoint, to one of transformers' own networks."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from trainkit.errors import InputError, shown
from trainkit.hub.repository import KEY, quietly

_HEADS = {
    "texts": ("AutoModelForSequenceClassification", "MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING", "classify texts"),
    "words": ("AutoModelForTokenClassification", "MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING", "tag words"),
    "language": ("AutoModelForCausalLM", "MODEL_FOR_CAUSAL_LM_MAPPING", "continue a text"),
    "text_to_text": (
        "AutoModelForSeq2SeqLM",
        "MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING",
        "do text to text",
    ),
    "images": ("AutoModelForImageClassification", "MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING", "classify images"),
}
_HEADS |= dict.fromkeys(["chat", "preference"], _HEADS["language"])
# Each of these can name code, a kernel or another repository to fetch.
_FETCHING = re.compile(r"_.*|auto_map|custom_pipelines|backbone|quantization_config|.*_implementation")
_OF_THE_OLD_HEAD = ("id2label", "label2id", "num_labels", "problem_type", "architectures", "task_specific_params")


def inert(value: Any) -> Any:
    """Settings, without any that would make transformers fetch or run something."""
    if not isinstance(value, Mapping):
        return [inert(item) for item in value] if isinstance(value, list | tuple) else value
    if "pretrained_cfg" in value or str(value.get("model_type")).startswith("timm"):
        raise InputError("is a model of timm; name one of transformers' own, such as microsoft/resnet-18", KEY)
    return {key: inert(item) for key, item in value.items() if not _FETCHING.fullmatch(str(key))}


def network_of(kind: str, stored: Mapping[str, Any], labels: Sequence[str] | None = None) -> Any:
    """With random weights, in float32."""
    import transformers

    settings = {key: value for key, value in inert(stored).items() if key not in _OF_THE_OLD_HEAD}
    model_type, (auto, mapping, job) = settings.get("model_type"), _HEADS[kind]
    if not isinstance(model_type, str) or model_type not in transformers.CONFIG_MAPPING:
        raise InputError(
            f"transformers {transformers.__version__} has no architecture {shown(model_type)}, and a repository's"
            " own code is never run; upgrade transformers, or name another model",
            KEY,
        )
    if labels:
        settings |= {"id2label": dict(enumerate(labels)), "label2id": {name: n for n, name in enumerate(labels)}}
    with quietly(f"cannot build this {model_type} model"):
        config_class, heads = transformers.CONFIG_MAPPING[model_type], getattr(transformers, mapping)
        if config_class not in heads:
            raise InputError(f"a {model_type} model cannot {job}; name another", KEY)
        config = config_class.from_dict(settings)
        # BERT and its kin have such a head too, but they would see the token that they are to predict.
        is_encoder = config_class in transformers.MODEL_FOR_MASKED_LM_MAPPING or config.is_encoder_decoder
        if _HEADS[kind] == _HEADS["language"] and is_encoder and not getattr(config, "is_decoder", False):
            raise InputError(f"a {model_type} model cannot {job}; name a decoder, such as distilbert/distilgpt2", KEY)
        return getattr(transformers, auto).from_config(config, dtype=torch.float32, trust_remote_code=False)


def outline_of(kind: str, stored: Mapping[str, Any]) -> Any:
    """The network without memory for its weights."""
    with torch.device("meta"):
        return network_of(kind, stored)


def num_positions(network: Any) -> int | None:
    """RoBERTa and its kin number positions from after their padding, and so have fewer than they state."""
    most = getattr(network.config.get_text_config(), "max_position_embeddings", None)
    tables = [module for name, module in network.named_modules() if name.endswith("position_embeddings")]
    padding = getattr(tables[0], "padding_idx", None) if tables else None
    return None if not most or most < 0 else most if padding is None else most - padding - 1
