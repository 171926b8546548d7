"""From tokens to the numbers that an embedding takes."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import chain
from random import Random
from typing import Any

from trainkit.data.tokenizer import TOKEN
from trainkit.engine.storage.axes import Names
from trainkit.errors import counted
from trainkit.notes import note

# No token is spelt like these, since the tokenizer splits off brackets. Padding is number 0.
RESERVED = ("<padding>", "<unknown>", "<number>", "<CAPITALS>", "<Capitalized>")
_CACHED_A_WORD, _FEWEST_CACHED, _MOST_CACHED, _LONGEST_CACHED = 6, 10_000, 300_000, 100
_STRANGERS = ("Zyxwv", "1984", "QRS", "?")


class Vocabulary:
    """A token that it lacks is known by its shape, which still tells a name from a number or an acronym.

    The last `num_added` tokens came with later runs, and keep their letter case. Each then had one shape in the run
    before, whose weights it can start from, so that adding it changes no prediction.
    """

    def __init__(self, tokens: Iterable[str], lowercase: bool, num_added: int = 0) -> None:
        self.tokens = list(tokens)
        self.lowercase = lowercase
        num_first = len(self.tokens) - num_added
        self.numbers = {token: number for number, token in enumerate(self.tokens[:num_first])}
        self.added = {token: number for number, token in enumerate(self.tokens[num_first:], num_first)}

    @classmethod
    def from_state(cls, state: Mapping[str, Any], lowercase: bool) -> "Vocabulary":
        return cls(state["vocabulary"], lowercase, state.get("num_added", 0))

    def state_dict(self) -> dict[str, Any]:
        return {"vocabulary": list(self.tokens)} | ({"num_added": len(self.added)} if self.added else {})

    def after(self, older: "Vocabulary", spellings: Mapping[str, int], max_size: int) -> "Vocabulary":
        """The older tokens under their old numbers, then the spellings of this one's tokens that it lacked."""
        kept, taken = Vocabulary(older.tokens, self.lowercase, len(older.added)), set(older.tokens)
        new = [one for one in commonest(spellings, 1) if kept.is_unknown(one) and not self.is_unknown(one)]
        new = [one for one in new if one not in taken]
        room = max(max_size + len(RESERVED) - len(older.tokens), 0)
        if len(new) > room:
            note(f"data.max_vocab_size leaves no room for {counted(len(new) - room, 'new token')}")
        return Vocabulary([*older.tokens, *new[:room]], self.lowercase, len(older.added) + len(new[:room]))

    def names(self) -> Names:
        counted = self.tokens[len(RESERVED) :]
        return Names(self.tokens, "tokens", read_as=lambda token: self.as_seen([str(token)])[0], counted=counted)

    def stand_ins(self) -> list[int]:
        """For each added token, the number that the first run read it as."""
        return [self.numbers[shape_of(token)] for token in self.added]

    @classmethod
    def of(cls, known: Iterable[str], lowercase: bool) -> "Vocabulary":
        return cls([*RESERVED, *known], lowercase)

    def worth_caching(self, tokens: Iterable[str], num_cached: int) -> list[str]:
        """Train has a few spellings for each known word. A server meets new ones without end."""
        most = min(max(_CACHED_A_WORD * len(self.tokens), _FEWEST_CACHED), _MOST_CACHED)
        return [token for token in tokens if len(token) <= _LONGEST_CACHED][: max(most - num_cached, 0)]

    def encode(self, tokens: Iterable[str]) -> list[int]:
        numbers, added, lowercase = self.numbers, self.added, self.lowercase
        return [
            numbers.get(token.casefold() if lowercase else token) or added.get(token) or numbers[shape_of(token)]
            for token in tokens
        ]

    def as_seen(self, tokens: Iterable[str]) -> list[str]:
        return [self.tokens[number] for number in self.encode(tokens)]

    def example(self, random: Random, length: int) -> list[str]:
        """Made-up tokens, most of them known."""
        known = self.tokens[len(RESERVED) :][:2000]
        return [random.choice(known if known and random.random() < 0.8 else _STRANGERS) for _ in range(length)]

    def description(self) -> dict[str, Any]:
        return {"token_pattern": TOKEN.pattern, "lowercase": self.lowercase, **self.state_dict()}

    def is_unknown(self, token: str) -> bool:
        return self.encode([token])[0] < len(RESERVED)


def count_tokens(texts: Iterable[Iterable[str]], lowercase: bool) -> Counter[str]:
    tokens = chain.from_iterable(texts)
    return Counter(map(str.casefold, tokens) if lowercase else tokens)


def commonest(counts: Mapping[str, int], min_count: int) -> list[str]:
    kept = [token for token, count in counts.items() if count >= min_count]
    return sorted(sorted(kept), key=counts.__getitem__, reverse=True)


def shape_of(token: str) -> str:
    if token[0].isdigit():
        return "<number>"
    if not token[0].isupper():
        return "<unknown>"
    return "<CAPITALS>" if len(token) > 1 and token.isupper() else "<Capitalized>"
