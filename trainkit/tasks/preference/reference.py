"""The scores of the model that a run starts from, where switching its adapters off would not give that model."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from trainkit.data.pretrained.chat import Encoded, Passage
from trainkit.engine.batches.batch import Batch
from trainkit.engine.scoring.eval_loop import EvalLoop
from trainkit.tasks.chat.base import collate_passages

_PAIRS_AT_ONCE = 4  # fixed, since training depends on the scores' rounding


class Pair(NamedTuple):
    passages: list[Passage]
    losses: set[str]
    reference: Tensor | None


@dataclass
class Pairs:
    encoded: Sequence[Encoded]
    reference: Tensor | None = None  # (pairs, 2)

    def __len__(self) -> int:
        return len(self.encoded)

    def __getitem__(self, index: int) -> Pair:
        return Pair(*self.encoded[index], None if self.reference is None else self.reference[index])


def key_of(pair: Encoded) -> int:
    """What its scores are kept under."""
    text = repr([(passage.tokens.tolist(), passage.answers) for passage in pair.passages])
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def scores_of(pairs: Pairs, loop: EvalLoop) -> Tensor:
    """The processes share the work. One that has no pairs left scores the first again, as FSDP needs them all."""
    group, scores = loop.group, torch.empty(len(pairs), 2)
    with loop.evaluating():
        for start in range(0, len(pairs), _PAIRS_AT_ONCE * group.size):
            own = list(range(len(pairs))[start + group.rank * _PAIRS_AT_ONCE :][:_PAIRS_AT_ONCE])
            inputs = collate_passages([pairs.encoded[index].passages for index in own or [0]])
            found = loop.forward(Batch(inputs | {"reference": torch.zeros(())}, None, len(own)))
            for indices, values in group.gather((own, found.cpu())):
                scores[indices] = values[: len(indices)]
    return scores
