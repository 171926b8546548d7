"""Plain text, and prompts with their responses, as a pretrained language model takes them."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from trainkit.data.cache import Writer
from trainkit.data.columns.text.corpus import Passage
from trainkit.data.pretrained.subwords import SubwordEncoder
from trainkit.data.progress import progress
from trainkit.errors import InputError
from trainkit.generation.decoding import Decoding
from trainkit.hub.architecture import inert
from trainkit.hub.repository import KEY, Repository, quietly

_PROMPT, _RESPONSE = "PROMPT\ue000", "RESPONSE\ue000"
_CHUNK = 100_000  # characters; the tokenizer takes some 200 bytes for each token that it works on


class PretrainedLanguageEncoder(SubwordEncoder):
    kind = "language"
    unit = "token"

    def __init__(
        self, repository: Repository, with_lora: bool, max_length: int, pairs: bool, temperature: float, most_new: int
    ) -> None:
        super().__init__(repository, with_lora, max_length)
        self.pairs, self.temperature, self.most_new = pairs, temperature, most_new

    @property
    def start(self) -> int:
        return int(self.state["start"])

    @property
    def stops(self) -> list[int]:
        return list(self.state["stops"])

    def describe_tokenizer(self, tokenizer: Any, outline: Any) -> dict[str, Any]:
        if (end := tokenizer.eos_token_id) is None:
            raise InputError(f"the tokenizer of {self.repository.name} has no token that ends a text", KEY)
        template = tokenizer.get_chat_template() if tokenizer.chat_template else None
        start = end if tokenizer.bos_token_id is None else tokenizer.bos_token_id
        state = {"start": start, "stops": [end], "chat_template": template, "chat": None}
        if not (self.pairs and template):
            return state
        with quietly(f"cannot use the chat template of {self.repository.name}"):
            chat, closing = _chat_of(tokenizer)
        ends = [n for n in tokenizer.encode(closing, add_special_tokens=False) if n in tokenizer.added_tokens_decoder]
        return state | {"chat": chat, "stops": list(dict.fromkeys([*ends[:1], end]))}

    def files(self) -> dict[str, str]:
        draws = {"temperature": self.temperature, "top_k": 0} if self.temperature else {}
        generation: dict[str, Any] = {"do_sample": bool(draws), **draws, "max_new_tokens": self.most_new}
        generation |= {"eos_token_id": self.stops, "pad_token_id": self.state["padding"]}
        settings = inert(self.state["tokenizer_config"]) | {"model_max_length": self.state["max_length"]}
        files = {"tokenizer_config.json": settings, "generation_config.json": generation}
        template = {"chat_template.jinja": self.state["chat_template"]} if self.state["chat_template"] else {}
        return super().files() | {name: json.dumps(value, indent=2) for name, value in files.items()} | template

    def unknown(self, text: str) -> Counter[str]:
        return Counter()

    def stream(self, text: str) -> Sequence[int]:
        return [number for _, numbers in self._in_chunks(text) for number in numbers]

    def corpus(self, passage: Passage) -> Any:
        def build(out: Writer) -> None:
            with progress(f"tokenizing {passage.path}", "characters", len(passage)) as advance:
                for size, numbers in self._in_chunks(passage):
                    out.append("tokens", np.array(numbers, np.int32))
                    advance(size)

        return passage.entry.derived(["tokens", passage.start, passage.stop, self.tokenizing], build).arrays["tokens"]

    def _in_chunks(self, text: str | Passage) -> Iterator[tuple[int, list[int]]]:
        """The size of each, and its tokens."""
        start = 0
        while chunk := text[start : start + _CHUNK]:
            if start + _CHUNK < len(text) and (space := chunk.rfind(" ", 1)) > 0:
                chunk = chunk[:space]
            yield len(chunk), self.vocabulary.encoding(chunk).ids
            start += len(chunk)

    def prompt(self, text: str) -> list[int]:
        if chat := self.state["chat"]:
            asking = chat["before_prompt"] + (text.strip() if chat["trims"] else text) + chat["after_prompt"]
            return list(self.vocabulary.encoding(asking).ids)
        return [*self.vocabulary.opening, *self.stream(text)] or [self.start]

    def response(self, text: str) -> list[int]:
        if chat := self.state["chat"]:
            text = chat["before_response"] + (text.strip() if chat["trims"] else text)
        return [*self.stream(text), self.stops[0]]

    def decode(self, prompt: list[int], added: list[int]) -> str:
        """After the prompt, since a tokenizer may drop the space at the start of what it decodes."""
        decode = self.vocabulary.tokenizer.decode
        return str(decode(prompt + added)[len(decode(prompt)) :])

    def collate(self, samples: Sequence[Any]) -> dict[str, Any]:
        return self.inputs_of(samples)

    def limited(self, decoding: Decoding) -> Decoding:
        """When the model's positions are used up, it starts again from the last half."""
        most = self.state["max_length"]
        return replace(decoding, window=(most, most // 2))

    def scorer(self, run: Callable[[Any], Tensor]) -> Callable[[list[int]], Tensor]:
        return lambda tokens: run(tokens[-self.state["max_length"] :])


def _chat_of(tokenizer: Any) -> tuple[dict[str, Any], str]:
    """The texts that the template puts around a prompt and a response, and the one that closes the response.

    The template is a program, and may print the date. It runs here alone, so that a checkpoint holds mere texts.
    """

    def render(*contents: str) -> str:
        turns = [{"role": role, "content": text} for role, text in zip(("user", "assistant"), contents, strict=False)]
        return str(tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=len(turns) == 1))

    asking = render(_PROMPT)
    if asking.count(_PROMPT) != 1 or (whole := render(_PROMPT, _RESPONSE)).count(_RESPONSE) != 1:
        raise ValueError("it does not hold each message once")
    (before, after), (opening, closing) = asking.split(_PROMPT), whole.split(_RESPONSE)
    return {
        "before_prompt": before,
        "after_prompt": after,
        "before_response": opening.removeprefix(asking) if opening.startswith(asking) else "",
        "trims": render(f" {_PROMPT} ") == asking,
    }, closing
