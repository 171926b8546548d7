"""The built-in encoder for language modeling, whose tokens are characters."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from trainkit.data.columns.text.corpus import Passage
from trainkit.data.columns.text.sequences import padded
from trainkit.engine.storage.axes import Names
from trainkit.generation.decoding import Decoding

_UNKNOWN = 0
_START = "\n"
_END_OF_PROMPT, _END_OF_RESPONSE = "\x02", "\x03"


class Alphabet:
    unit, is_at_model_limit = "character", False

    def __init__(self, max_length: int, pairs: bool) -> None:
        self.max_length, self.pairs = max_length, pairs
        self.fit([])

    def fit(self, texts: Iterable[str]) -> None:
        marks = [_START, *[_END_OF_PROMPT, _END_OF_RESPONSE] * self.pairs]
        self.load_state_dict({"characters": "".join(sorted(set(marks).union(*texts)))})

    def follow(self, older: object, texts: Iterable[str]) -> None:
        if isinstance(older, Alphabet):
            self.load_state_dict({"characters": "".join(dict.fromkeys(older.characters + self.characters))})

    def names(self) -> dict[str, Names]:
        known = list(self.characters)
        return {"tokens": Names(["<unknown>", *known], "characters", read_as=lambda _: "<unknown>", counted=known)}

    def facts(self) -> dict[str, Any]:
        return {"vocab_size": len(self.numbers) + 1}

    def description(self) -> dict[str, Any]:
        start, *closing = self.prompt("")
        marks = {"before_prompt": [start], "after_prompt": closing, "stops": self.stops}
        return {"context_length": self.max_length, **marks, "characters": list(self.characters)}

    def state_dict(self) -> dict[str, Any]:
        return {"characters": self.characters}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.characters: str = state["characters"]
        self.numbers = {character: number for number, character in enumerate(self.characters, _UNKNOWN + 1)}
        self.start, self.stops = self.numbers[_START], self.encode(_END_OF_RESPONSE * self.pairs)

    def encode(self, text: str) -> list[int]:
        return [self.numbers.get(character, _UNKNOWN) for character in text]

    def unknown(self, text: str) -> Counter[str]:
        unseen = set(text).difference(self.characters)
        return Counter(re.findall(f"[{re.escape(''.join(unseen))}]", text)) if unseen else Counter()

    def stream(self, text: str) -> Sequence[int]:
        return self.encode(text)

    def corpus(self, passage: Passage) -> "_Encoded":
        return _Encoded(passage.codes, np.array(self.encode(passage.characters)))

    def prompt(self, text: str) -> list[int]:
        return self.encode(_START + text + _END_OF_PROMPT * self.pairs)

    def response(self, text: str) -> list[int]:
        return self.encode(text + _END_OF_RESPONSE)

    def decode(self, prompt: list[int], added: list[int]) -> str:
        return "".join(self.characters[number - 1] for number in added)

    def collate(self, samples: Sequence[Sequence[int]]) -> dict[str, Any]:
        return {"tokens": padded(samples)}

    def limited(self, decoding: Decoding) -> Decoding:
        return replace(decoding, window=(self.max_length, self.max_length), banned=[_UNKNOWN])

    def scorer(self, run: Callable[[Any], Tensor]) -> Callable[[list[int]], Tensor]:
        return lambda tokens: run(tokens[-self.max_length :])


@dataclass(frozen=True)
class _Encoded:
    """A part is encoded when it is read, so that one copy of a corpus serves every alphabet."""

    codes: NDArray[Any]
    numbers: NDArray[Any]  # by code

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, span: slice) -> NDArray[Any]:
        return self.numbers.take(self.codes[span])
