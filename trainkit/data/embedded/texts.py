"""Columns that are read as language."""

from collections import Counter
from collections.abc import Collection, Sequence
from random import Random
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from trainkit.data.columns.numbers import Where
from trainkit.data.columns.stored.table import Block, Table
from trainkit.data.columns.text.vocabulary import Vocabulary, commonest
from trainkit.data.embedded.columns import EmbeddedColumns, PretrainedName
from trainkit.data.pretrained.texts import PretrainedTextEncoder
from trainkit.data.tokenizer import tokenize
from trainkit.engine.storage.axes import Names
from trainkit.errors import counted
from trainkit.notes import note

_MOST_WORDS, _MOST_COUNTED, _FEWEST_USES = 50_000, 1_000_000, 2


class TextColumns(EmbeddedColumns[PretrainedTextEncoder]):
    """As `texts`, of (rows, columns, time), padded with 0. For that, a pretrained model's numbers are 1 higher."""

    kind = "text"

    def __init__(
        self, names: Sequence[str], missing: Collection[str], pretrained: PretrainedName | None, max_length: int
    ) -> None:
        encoder = PretrainedTextEncoder(*pretrained.opened(), max_length) if pretrained else None
        super().__init__(names, missing, encoder)
        self.max_length, self.vocabulary = max_length, Vocabulary.of((), lowercase=True)

    @property
    def length(self) -> int:
        return self.pretrained.max_length if self.pretrained else self.max_length

    def fit(self, table: Table, older: Self | None) -> None:
        spellings, num_cut = Counter[str](), Counter[str]()
        for block in table.blocks():
            for name in self.names:
                for text in filter(None, self.cells(block, name).tolist()):
                    if self.pretrained:
                        num_cut[name] += self.pretrained.split([text])[1]
                    else:
                        spellings.update((tokens := tokenize(text))[: self.length])
                        num_cut[name] += len(tokens) > self.length
            if len(spellings) > _MOST_COUNTED:
                spellings = Counter(dict(spellings.most_common(_MOST_COUNTED // 2)))
        for name, count in (+num_cut).items():
            note(
                f"{table.path}: {counted(count, 'text')} in {name!r} cut to {self.length:,} tokens; see data.max_length"
            )
        counts = Counter[str]()
        for spelling, count in spellings.items():
            counts[spelling.casefold()] += count
        self.vocabulary = Vocabulary.of(commonest(counts, _FEWEST_USES)[:_MOST_WORDS], lowercase=True)
        if older:
            self.vocabulary = self.vocabulary.after(older.vocabulary, spellings, _MOST_WORDS)

    def encode(self, block: Block, where: Where) -> dict[str, NDArray[Any]]:
        texts = np.empty((block.size, len(self.names), self.length), np.int32 if self.pretrained else np.uint16)
        for place, name in enumerate(self.names):
            cells = self.cells(block, name)
            rows = np.zeros((len(cells.values), self.length), texts.dtype)
            for row, numbers in zip(rows, map(self._numbers, cells.values), strict=True):
                row[: len(numbers)] = numbers
            texts[:, place] = rows[cells.codes]
        return {"texts": texts}

    def example(self, random: Random) -> dict[str, NDArray[Any]]:
        texts = np.zeros((len(self.names), self.length), np.int64)
        for row in texts:
            numbers = self._numbers(" ".join(self.vocabulary.example(random, random.randrange(20))))
            row[: len(numbers)] = numbers
        return {"texts": texts}

    def sizes(self) -> dict[str, Any]:
        return {"vocab_size": len(self.vocabulary.tokens), "stand_ins": self.vocabulary.stand_ins()}

    def named(self) -> dict[str, Names]:
        return super().named() | ({} if self.pretrained else {"tokens": self.vocabulary.names()})

    def description(self) -> dict[str, Any]:
        tokens = {"tokenizer": self.pretrained.state["tokenizer"]} if self.pretrained else self.vocabulary.description()
        return {"texts": {"columns": self.names, "max_length": self.length, **tokens}}

    def state_dict(self) -> dict[str, Any]:
        return (self.pretrained or self.vocabulary).state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if self.pretrained:
            self.pretrained.load_state_dict(state)
        else:
            self.vocabulary = Vocabulary.from_state(state, lowercase=True)

    def _numbers(self, text: str) -> list[int]:
        if not (text and self.pretrained):
            return self.vocabulary.encode(tokenize(text)[: self.length])
        subwords = self.pretrained.vocabulary
        return [number + 1 for number in subwords.framed([subwords.encoding(text).ids[: self.pretrained.room(1)]])[0]]
