"""What the fork server imports besides a sweep's own list, since its copies would each import it again."""

import gc

import pytest  # noqa: F401  (a new process imports its parent's main script)
import sklearn.datasets  # noqa: F401  (the examples' data)
import torch.distributed.fsdp
import torch.distributed.launcher  # noqa: F401

import trainkit
from trainkit.registry import KINDS, components

for kind in KINDS:
    components(kind)
for name in trainkit.__all__:
    getattr(trainkit, name)

# A full collection would make each copy write to all the pages that it shares, so all goes to the oldest generation,
# whose turn hardly comes. Nothing stays frozen, since each run would count the frozen objects.
gc.set_threshold(100_000)
gc.freeze()
gc.unfreeze()
