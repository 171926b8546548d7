"""A model's tokenizer, kept as the data that the `tokenizers` library reads."""

import json
from collections.abc import Iterable, Sequence
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import torch
from torch import Tensor

from trainkit.data.columns.text.sequences import padded
from trainkit.data.pretrained.encoder import PretrainedEncoder
from trainkit.engine.storage.axes import Names
from trainkit.errors import InputError
from trainkit.hub.architecture import inert, num_positions
from trainkit.hub.repository import KEY, Repository, quietly

_EXAMPLE = "On 3 May, Ann Lind asked why the old ferry to Oslo was late; nobody at the harbour knew."

Part = tuple[int | None, int]
"""A special token's number, or None for the place of a text, and its segment."""


class Subwords:
    lowercase: ClassVar[bool] = False  # the tokenizer has done that, if its model wants it

    def __init__(self, serialized: str, unknown: int | None) -> None:
        from tokenizers import Tokenizer

        with quietly("the tokenizer cannot be used"):
            self.tokenizer: Any = Tokenizer.from_str(serialized)
            self.tokenizer.no_padding()
            self.tokenizer.no_truncation()
            self.frames = {count: self._frame(count) for count in (1, 2)}
            marked = self.framed([[-1]])[0]
            self.opening = marked[: marked.index(-1)]  # the special tokens before a text
        self.numbers: dict[str, int] = self.tokenizer.get_vocab()
        self.tokens = {number: token for token, number in self.numbers.items()}
        self.unknown_number = unknown

    def encoding(self, text: str) -> Any:
        """Without special tokens. Half of a surrogate pair, which JSON can hold, becomes a question mark."""
        return self.tokenizer.encode(text.encode(errors="replace").decode(), add_special_tokens=False)

    def framed(self, texts: Sequence[Sequence[int]]) -> tuple[list[int], list[int]]:
        """One text or two, among the special tokens that the model expects, and the segment of each token."""
        pending, numbers, segments = iter(texts), list[int](), list[int]()
        for special, segment in self.frames[len(texts)]:
            part = next(pending) if special is None else [special]
            numbers += part
            segments += [segment] * len(part)
        return numbers, segments

    def as_seen(self, tokens: Iterable[str]) -> list[str]:
        return list(tokens)

    def is_unknown(self, token: str) -> bool:
        return self.numbers[token] == self.unknown_number

    def _frame(self, count: int) -> list[Part]:
        """Found by trying, since it may be the work of any kind of post-processor."""
        tried = self.tokenizer.encode(*["a"] * count)
        parts: dict[object, Part] = {}
        tokens = zip(tried.ids, tried.sequence_ids, tried.type_ids, strict=True)
        for place, (number, text, segment) in enumerate(tokens):
            parts.setdefault(place if text is None else f"text {text}", (number if text is None else None, segment))
        return list(parts.values())


class SubwordEncoder(PretrainedEncoder):
    most_texts: ClassVar[int] = 1  # in one sample

    def __init__(self, repository: Repository, with_lora: bool, max_length: int) -> None:
        super().__init__(repository, with_lora)
        self._wanted_length = max_length

    @cached_property
    def vocabulary(self) -> Subwords:
        return Subwords(self.state["tokenizer"], self.state["unknown"])

    @property
    def max_length(self) -> int:
        return int(min(self._wanted_length, self.state["max_length"]))

    @property
    def is_at_model_limit(self) -> bool:
        return bool(self.state["max_length"] <= self._wanted_length)

    @property
    def tokenizing(self) -> Any:
        """What decides a text's tokens, for the cache."""
        return [self.state["tokenizer"], version("tokenizers"), self.max_length]

    def describe(self, outline: Any) -> dict[str, Any]:
        from transformers import AutoTokenizer

        name, tokenizer = self.repository.name, self.repository.load("tokenizer", AutoTokenizer)
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise InputError(f"{name} has a tokenizer that a tokenizer.json cannot hold; name another model", KEY)
        if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:  # without its files, transformers makes an empty one
            raise InputError(f"{name} has no tokenizer; save one into it with save_pretrained", KEY)
        if tokenizer.pad_token is None:
            tokenizer.pad_token = tokenizer.eos_token or tokenizer.unk_token or tokenizer.convert_ids_to_tokens(0)
        with TemporaryDirectory() as folder:
            tokenizer.save_pretrained(folder)
            settings = json.loads(Path(folder, "tokenizer_config.json").read_bytes())
        return {
            "tokenizer": tokenizer.backend_tokenizer.to_str(),
            "tokenizer_config": inert(settings),
            "max_length": min(int(tokenizer.model_max_length), num_positions(outline) or 10**9),
            "padding": tokenizer.pad_token_id,
            "unknown": tokenizer.unk_token_id,
        } | self.describe_tokenizer(tokenizer, outline)

    def names(self) -> dict[str, Names]:
        tokens = self.vocabulary.tokens
        return {"tokens": Names([tokens.get(number, number) for number in range(max(tokens) + 1)], "tokens")}

    def describe_tokenizer(self, tokenizer: Any, outline: Any) -> dict[str, Any]:
        return {}

    def files(self) -> dict[str, str]:
        settings = inert(self.state["tokenizer_config"]) | {"model_max_length": self.max_length}
        tokenizer = self.vocabulary.tokenizer.to_str()
        return {"tokenizer.json": tokenizer, "tokenizer_config.json": json.dumps(settings, indent=2)}

    def room(self, num_texts: int) -> int:
        """For tokens other than the special ones."""
        num_special = len(self.vocabulary.frames[num_texts]) - num_texts
        if self.max_length < num_special + num_texts:
            raise InputError(f"leaves no room beside the model's {num_special} special tokens", "data.max_length")
        return self.max_length - num_special

    def example_inputs(self, random: Random, lengths: Sequence[int]) -> dict[str, Tensor]:
        numbers, count = self.vocabulary.encoding(_EXAMPLE).ids, self.most_texts
        room = max((self.max_length - len(self.vocabulary.frames[count])) // count, 1)
        texts = [[random.choices(numbers, k=min(length, room)) for _ in range(count)] for length in lengths]
        rows, segments = zip(*map(self.vocabulary.framed, texts), strict=True)
        return self.inputs_of(rows) | ({"token_type_ids": padded(segments)} if self.state.get("has_segments") else {})

    def description(self) -> dict[str, Any]:
        return {"max_length": self.max_length}

    def inputs_of(self, rows: Sequence[Sequence[int]]) -> dict[str, Tensor]:
        """An empty row attends to its first place, since attention over nothing is NaN."""
        numbers = padded(rows, self.state["padding"])
        lengths = torch.tensor([max(len(row), 1) for row in rows])
        return {"input_ids": numbers, "attention_mask": (torch.arange(numbers.shape[1]) < lengths[:, None]).long()}
