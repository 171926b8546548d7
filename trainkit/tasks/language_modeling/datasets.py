"""The datasets of language modeling: windows over a stream, and prompts with their responses."""

from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from trainkit.data.columns.text.corpus import Passage
from trainkit.data.encoder import EncodesLanguage
from trainkit.heads.head import IGNORED

Sample = tuple[list[int], list[int] | None]


@dataclass(frozen=True)
class Windows:
    """Each token is the target of one window, unless windows are `shifted` at random for training."""

    tokens: Sequence[int]
    first: int  # what the stream follows
    size: int
    shifted: bool

    def __len__(self) -> int:
        return -(-len(self.tokens) // self.size)

    def __getitem__(self, index: int) -> Sample:
        start = range(0, len(self.tokens), self.size)[index]
        if self.shifted:
            start += int(torch.randint(self.size, ())) - self.size // 2
            start = max(min(start, len(self.tokens) - self.size), 0)
        tokens = np.asarray(self.tokens[max(start - 1, 0) : start + self.size]).tolist()
        tokens = tokens if start else [self.first, *tokens]
        return tokens[:-1], tokens[1:]

    @property
    def lengths(self) -> list[int]:
        return [self.size] * len(self)


def unknown_in(passage: Passage, encoder: EncodesLanguage) -> tuple[Counter[str], str]:
    """The characters that train lacks, and where the first one is."""
    unknown, where = Counter[str](), ""
    for start, block in passage.blocks() if encoder.unknown(passage.characters) else ():
        if found := encoder.unknown(block):
            where = where or passage.where(passage.line_of(start + block.index(next(iter(found)))))
            unknown.update(found)
    return unknown, where


class PromptPair(NamedTuple):
    line: int
    prompt: str
    response: str


class PromptPairs:
    """Only a response's tokens are targets. A pair that is too long loses its prompt's start, then its own end."""

    def __init__(self, pairs: Sequence[PromptPair], encoder: EncodesLanguage) -> None:
        self.encoded: list[tuple[Sequence[int], Sequence[int]]] = []
        self.cut_lines: list[int] = []
        room = encoder.max_length + 1  # the last token is a target alone
        for pair in pairs:
            prompt, response = encoder.prompt(pair.prompt), encoder.response(pair.response)
            if len(prompt) + len(response) > room:
                prompt = prompt[-max(room - len(response), room // 2) :]
                response = response[: room - len(prompt)]
                self.cut_lines.append(pair.line)
            self.encoded.append((array("i", prompt), array("i", response)))

    def __len__(self) -> int:
        return len(self.encoded)

    def __getitem__(self, index: int) -> Sample:
        prompt, response = self.encoded[index]
        return [*prompt, *response[:-1]], [*[IGNORED] * (len(prompt) - 1), *response]

    @property
    def lengths(self) -> list[int]:
        return [len(prompt) + len(response) - 1 for prompt, response in self.encoded]
