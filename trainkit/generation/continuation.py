"""What a model offers so that it can write, and a wrapper for a model that sees only so many tokens."""

from collections.abc import Callable, Sequence
from typing import Protocol, runtime_checkable

from torch import Tensor

Prompts = Sequence[Sequence[int]]


class Continuation(Protocol):
    """A batch of texts that are being written."""

    logits: Tensor  # (rows, tokens), of each row's next token

    def advance(self, rows: list[int], tokens: list[int]) -> None:
        """Goes on with these rows alone, which may repeat, and gives each its token."""


Begin = Callable[[Prompts], Continuation]


@runtime_checkable
class HasContinuation(Protocol):
    """A model that keeps what it has read, so that each token is read once."""

    def continuation(self, prompts: Prompts) -> Continuation: ...


class Windowed:
    """A text that outgrows `size` is read again from its last `kept` tokens. Where that is depends on no other row."""

    def __init__(self, begin: Begin, size: int, kept: int, prompts: Prompts) -> None:
        self._begin, self._size, self._kept = begin, size, kept
        self._texts = [list(prompt[-size:]) for prompt in prompts]
        self._inner = begin(self._texts)
        self.logits = self._inner.logits

    def advance(self, rows: list[int], tokens: list[int]) -> None:
        self._texts = [[*self._texts[row], token] for row, token in zip(rows, tokens, strict=True)]
        if max(map(len, self._texts)) > self._size:
            self._texts = [text[-self._kept :] if len(text) > self._size else text for text in self._texts]
            self._inner = self._begin(self._texts)
        else:
            self._inner.advance(rows, tokens)
        self.logits = self._inner.logits
