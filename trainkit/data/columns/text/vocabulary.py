"""From tokens to the numbers that an embedding takes."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import chain
from random import Random
from typing import Any

from trainkit.data.tokenizer import TOKEN

# No token is spelt like these, since the tokenizer splits off brackets. Padding is number 0.
RESERVED = ("<padding>", "<unknown>", "<number>", "<CAPITALS>", "<Capitalized>")
_STRANGERS = ("Zyxwv", "1984", "QRS", "?")


class Vocabulary:
    """A token that it lacks is known by its shape, which still tells a name from a number or an acronym."""

    def __init__(self, tokens: Iterable[str], lowercase: bool) -> None:
        self.tokens = list(tokens)
        self.lowercase = lowercase
        self.numbers = {token: number for number, token in enumerate(self.tokens)}

    @classmethod
    def of(cls, known: Iterable[str], lowercase: bool) -> "Vocabulary":
        return cls([*RESERVED, *known], lowercase)

    def encode(self, tokens: Iterable[str]) -> list[int]:
        numbers, lowercase = self.numbers, self.lowercase
        return [numbers.get(token.casefold() if lowercase else token) or numbers[shape_of(token)] for token in tokens]

    def as_seen(self, tokens: Iterable[str]) -> list[str]:
        return [self.tokens[number] for number in self.encode(tokens)]

    def example(self, random: Random, length: int) -> list[str]:
        """Made-up tokens, most of them known."""
        known = self.tokens[len(RESERVED) :][:2000]
        return [random.choice(known if known and random.random() < 0.8 else _STRANGERS) for _ in range(length)]

    def description(self) -> dict[str, Any]:
        return {"token_pattern": TOKEN.pattern, "lowercase": self.lowercase, "vocabulary": self.tokens}

    def is_unknown(self, token: str) -> bool:
        return self.encode([token])[0] < len(RESERVED)


def count_tokens(texts: Iterable[Iterable[str]], lowercase: bool) -> Counter[str]:
    tokens = chain.from_iterable(texts)
    return Counter(map(str.casefold, tokens) if lowercase else tokens)


def commonest(counts: Mapping[str, int], min_count: int) -> list[str]:
    kept = [token for token, count in counts.items() if count >= min_count]
    return sorted(kept, key=lambda token: (-counts[token], token))


def shape_of(token: str) -> str:
    if token[0].isdigit():
        return "<number>"
    if not token[0].isupper():
        return "<unknown>"
    return "<CAPITALS>" if len(token) > 1 and token.isupper() else "<Capitalized>"
