"""The output of a model that is an ensemble, whose members each learn from a loss of their own."""

from typing import Any, NamedTuple

from trainkit.engine.batches.batch import Batch, map_tensors, tensors_in
from trainkit.engine.devices.transfers import repeated


class Members(NamedTuple):
    """What such a model returns in training mode. In eval mode it returns the average, as any model's output."""

    outputs: Any  # a tensor of (batch, members, ...), or a dict or a tuple of these


def as_samples_of_members(output: Any, batch: Batch) -> tuple[Any, Batch]:
    """Makes each member's output for a sample a sample of its own, so that any loss or metric takes it."""
    if type(output) is not Members:
        return output, batch
    count = next(tensors_in(output.outputs)).shape[1]
    target = map_tensors(lambda tensor: repeated(count, tensor), batch.target)
    return map_tensors(lambda tensor: tensor.flatten(0, 1), output.outputs), Batch(None, target, batch.size * count)
