"""A transformers model returns the mean of its loss over tokens. This finds the number that it divided by."""

import sys
from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from trainkit.engine.batches.batch import Batch
from trainkit.engine.scoring.torch_losses import Counted

_IGNORED = -100


class TokenLoss:
    def __init__(self, model: Any) -> None:
        # A decoder alone predicts each label from the place before it. Those cut from an encoder-decoder, such as
        # BartForCausalLM, take labels that are shifted already.
        has_encoder = model.config.is_encoder_decoder or hasattr(model.config, "decoder_layers")
        self.shifts_labels = model.can_generate() and not has_encoder

    @classmethod
    def of(cls, model: nn.Module) -> "TokenLoss | None":
        """For a model that is or wraps one of transformers."""
        library = sys.modules.get("transformers.modeling_utils")
        found = (module for module in model.modules() if library and isinstance(module, library.PreTrainedModel))
        return next(map(cls, found), None)

    def counted(self, result: Any, output: Any, batch: Batch) -> Any:
        """A loss's result, with its count if it is the model's own mean over labels."""
        if result is not getattr(output, "loss", None) or not isinstance(result, Tensor) or result.dim():
            return result
        given = {**(batch.inputs if isinstance(batch.inputs, Mapping) else {}), **(batch.target_by_key or {})}
        labels, logits = given.get("labels", batch.target), getattr(output, "logits", None)
        if not isinstance(labels, Tensor) or labels.is_floating_point():
            return result
        if self.shifts_labels:
            labels = given.get("shift_labels", labels[..., 1:])
        elif logits is None or logits.shape[:-1] != labels.shape:  # no mean over labels, as with CTC
            return result
        count = labels.ne(_IGNORED).count_nonzero()
        return Counted(result.float().where(count > 0, 0) * count, count)  # the mean of no tokens is NaN
