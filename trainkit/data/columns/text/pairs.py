"""The built-in encoder for text to text. On each side, a token is a character or what stands between spaces."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from random import Random
from typing import Any, Literal

from torch import Tensor

from trainkit.data.columns.text.sequences import padded
from trainkit.data.columns.text.vocabulary import commonest
from trainkit.engine.storage.axes import Names
from trainkit.errors import InputError
from trainkit.generation.decoding import Decoding

Unit = Literal["auto", "characters", "words"]

PADDING, UNKNOWN, END = range(3)
_RESERVED = ["<no token>", "<unknown token>", "<end token>"]  # no word has a space, so none is spelt like these
_MOST_TOKENS = 30_000
_MOST_NEW_WORDS, _MOST_BROKEN, _SHORT, _WORDS_PER_CHARACTER = 0.05, 0.05, 40, 4


class Side:
    """The tokens of the sources, or those of the targets."""

    def __init__(self, unit: str, known: Sequence[str]) -> None:
        self.unit, self.known = unit, list(known)
        self.tokens = [*_RESERVED, *known]
        self._numbers = {token: number for number, token in enumerate(known, len(_RESERVED))}

    @classmethod
    def fit(cls, texts: Sequence[str], unit: Unit, older: "Side | None") -> "Side":
        """An older run's unit stays, unless another is asked for, and its tokens keep their numbers."""
        empty = cls(unit if unit != "auto" else older.unit if older else _unit_for(texts), [])
        kept = older.known if older and older.unit == empty.unit else []
        found = commonest(Counter(chain.from_iterable(map(empty.split, texts))), 1)
        return cls(empty.unit, list(dict.fromkeys([*kept, *found]))[:_MOST_TOKENS])

    def split(self, text: str) -> Sequence[str]:
        return text.split() if self.unit == "words" else text

    def encode(self, text: str) -> list[int]:
        return [*(self._numbers.get(token, UNKNOWN) for token in self.split(text)), END]

    def decode(self, numbers: Sequence[int]) -> str:
        return (" " if self.unit == "words" else "").join(self.tokens[number] for number in numbers)

    def names(self, side: str) -> Names:
        return Names(self.tokens, f"{side} {self.unit}", lambda _: _RESERVED[UNKNOWN], counted=self.known)


def _unit_for(texts: Sequence[str]) -> str:
    """Words make shorter sequences. They will do where few are new, and where no line breaks would be lost."""
    words = Counter(chain.from_iterable(map(str.split, texts)))
    # The share of words that were seen once is about that of unknown words in other texts (Good 1953).
    are_known = sum(count == 1 for count in words.values()) <= _MOST_NEW_WORDS * words.total()
    are_lines = sum("\n" in text for text in texts) <= _MOST_BROKEN * len(texts)
    are_long = sum(map(len, texts)) > _SHORT * len(texts)
    are_symbols = len(words) <= _WORDS_PER_CHARACTER * len(set().union(*words))
    has_spaces = words.total() > 1.5 * len(texts)
    is_enough = has_spaces and are_known and are_lines and len(words) <= _MOST_TOKENS and (are_long or are_symbols)
    return "words" if is_enough else "characters"


class PairEncoder:
    is_at_model_limit, unknown = False, UNKNOWN

    def __init__(self, source_unit: Unit, target_unit: Unit, max_length: int) -> None:
        self._units, self.max_length = (source_unit, target_unit), max_length
        self.sources = self.targets = Side("characters", [])

    def fit(self, sources: Sequence[str], targets: Sequence[str], older: object) -> None:
        before = (older.sources, older.targets) if isinstance(older, PairEncoder) else (None, None)
        self.sources, self.targets = map(Side.fit, (sources, targets), self._units, before)

    def source(self, text: str) -> list[int]:
        return self.sources.encode(text)

    def target(self, text: str) -> list[int]:
        return self.targets.encode(text)

    def decode(self, numbers: Sequence[int]) -> str:
        return self.targets.decode(numbers)

    def as_seen(self, source: Sequence[int], target: Sequence[int]) -> tuple[str, str]:
        return self.sources.decode(source), self.targets.decode(target)

    def collate(self, sources: Sequence[Sequence[int]], targets: Sequence[Sequence[int]]) -> dict[str, Tensor]:
        return {"source": padded(sources), "written": padded([[END, *target[:-1]] for target in targets])}

    def limited(self, decoding: Decoding) -> Decoding:
        return replace(decoding, stops=[END], banned=[PADDING, UNKNOWN])

    def names(self) -> dict[str, Names]:
        return {"source_tokens": self.sources.names("source"), "target_tokens": self.targets.names("target")}

    def facts(self) -> dict[str, Any]:
        return {"source_vocab_size": len(self.sources.tokens), "target_vocab_size": len(self.targets.tokens)}

    def example(self, random: Random, length: int) -> tuple[list[int], list[int]]:
        """A made-up source and target, of different lengths."""
        source = random.choices(range(UNKNOWN, len(self.sources.tokens)), k=length)
        return source, random.choices(range(UNKNOWN, len(self.targets.tokens)), k=length // 2 + 1)

    def description(self) -> dict[str, Any]:
        sides = {"source": self.sources, "target": self.targets}
        marks = {"padding": PADDING, "unknown": UNKNOWN, "end": END, "max_length": self.max_length}
        return marks | {name: {"unit": side.unit, "tokens": side.tokens} for name, side in sides.items()}

    def state_dict(self) -> dict[str, Any]:
        return {"sides": [{"unit": side.unit, "known": side.known} for side in (self.sources, self.targets)]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if "sides" not in state:
            raise InputError("the checkpoint is of a pretrained model; set this back, or start a new run", "model")
        self.sources, self.targets = (Side(**side) for side in state["sides"])
