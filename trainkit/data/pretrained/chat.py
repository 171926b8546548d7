"""Dialogues as a pretrained language model takes them: in its chat template, with the tokens that are learnt."""

import datetime
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from trainkit.data.pretrained.language import PretrainedLanguageEncoder
from trainkit.data.readers.text import read_blocks
from trainkit.errors import InputError, cut, shown
from trainkit.heads.head import IGNORED
from trainkit.hub.repository import Repository
from trainkit.notes import note

Message = Mapping[str, Any]

_KEY = "data.chat_template"
_ANSWER = "ANSWER\ue000"
_PLAIN = (
    "{% for message in messages %}### {{ message.role | capitalize }}\n{{ message.content | trim }}"
    "{{ eos_token if message.role == 'assistant' }}\n\n{% endfor %}"
    "{% if add_generation_prompt %}### Assistant\n{% endif %}"
)


class Dialogue(NamedTuple):
    messages: Sequence[Message]
    tools: Any = None


@dataclass
class Passage:
    """Tokens that the model reads in one go."""

    tokens: "array[int]" = field(default_factory=lambda: array("i"))
    answers: list[range] = field(default_factory=list)  # the places of those that are learnt

    def extend_to(self, prompt: list[int], answer: list[int]) -> None:
        self.tokens = array("i", prompt + answer)
        self.answers.append(range(len(prompt), len(self.tokens)))

    def labels(self) -> list[int]:
        """For each token but the last, the next one if that is learnt."""
        labels = [IGNORED] * (len(self.tokens) - 1)
        for answer in self.answers:
            labels[answer.start - 1 : answer.stop - 1] = self.tokens[answer.start : answer.stop]
        return labels


class Encoded(NamedTuple):
    passages: list[Passage]
    losses: set[str]  # what `max_length` cost it: "turns", "prompt" or "answer"


class PretrainedChatEncoder(PretrainedLanguageEncoder):
    kind = "chat"

    def __init__(self, repository: Repository, with_lora: bool, template: str | Path, **needs: Any) -> None:
        super().__init__(repository, with_lora, pairs=False, **needs)
        self._wanted_template, self.stores_adapter = template, with_lora

    def describe_tokenizer(self, tokenizer: Any, outline: Any) -> dict[str, Any]:
        state = super().describe_tokenizer(tokenizer, outline)
        if isinstance(self._wanted_template, Path):
            state["chat_template"] = "".join(read_blocks(self._wanted_template, "utf-8"))
        elif self._wanted_template == "plain" or not state["chat_template"]:
            if self._wanted_template != "plain":
                note(f"{self.repository.name} has no chat template, so the run gets a plain one, and keeps it")
            has_start = tokenizer.encode("a")[:1] == [tokenizer.bos_token_id]
            state["chat_template"] = "{{ bos_token }}" * has_start + _PLAIN
        state["template_variables"] = {name: str(token) for name, token in tokenizer.special_tokens_map.items()}
        state["today"] = datetime.date.today().isoformat()
        fix = "correct data.chat_template_file" if isinstance(self._wanted_template, Path) else "set this to plain"
        turns = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": _ANSWER}]
        try:
            _, answer, closing = _template_of(state).render(messages=turns).partition(_ANSWER)
        except ValueError as error:
            raise InputError(f"the chat template fails: {cut(str(error))}; {fix}", _KEY) from None
        if not answer:
            raise InputError(f"the chat template leaves out the assistant's text; {fix}", _KEY)
        special = {number for number, token in tokenizer.added_tokens_decoder.items() if token.content.strip()}
        after = tokenizer.encode(closing, add_special_tokens=False)
        ends = [number for number in after if number in special]
        if mark := tokenizer.decode(after[: after.index(ends[0])] if ends else after).strip():
            note(
                f"the chat template ends a turn with {shown(mark)}, which is no special token of"
                f" {self.repository.name}, so the model will learn to write it in its answers; {fix}"
            )
        return state | {"stops": list(dict.fromkeys([*ends[:1], *state["stops"]]))}

    def asking(self, dialogue: Dialogue) -> list[int]:
        """The tokens that the assistant's next turn follows."""
        return self._tokens(self._render(dialogue, is_open=True)) or [self.start]

    def encode(self, dialogue: Dialogue) -> Encoded:
        """Each answer follows the very tokens that `asking` gives for the turns before it.

        Mostly these go on from the answer before, and the dialogue is one passage. Another begins where the template
        rewrites earlier turns, or where they no longer fit and are left out.
        """
        encoded, start = Encoded([], set()), (opening := _num_system_turns(dialogue))
        for place, message in enumerate(dialogue.messages):
            if place > opening and message["role"] == "assistant" and message.get("weight") != 0:
                so_far = Dialogue(dialogue.messages[: place + 1], dialogue.tools)
                start, prompt, (answer,) = self._fitted([so_far], start, encoded.losses)
                passages = encoded.passages
                if not passages or prompt[: len(passages[-1].tokens)] != passages[-1].tokens.tolist():
                    passages.append(Passage())
                passages[-1].extend_to(prompt, answer)
        return encoded

    def encode_answers(self, dialogues: Sequence[Dialogue]) -> Encoded:
        """A passage for each of the dialogues, which differ in their last turn alone. Only that is learnt."""
        encoded = Encoded([Passage() for _ in dialogues], set())
        _, prompt, answers = self._fitted(dialogues, _num_system_turns(dialogues[0]), encoded.losses)
        for passage, answer in zip(encoded.passages, answers, strict=True):
            passage.extend_to(prompt, answer)
        return encoded

    def marked(self, passage: Passage) -> str:
        """Its text, with what is learnt between ⟦ and ⟧."""
        ends = [0, *(end for answer in passage.answers for end in (answer.start, answer.stop))]
        texts = [self.vocabulary.tokenizer.decode(passage.tokens[:end].tolist(), False) for end in ends]
        return "".join(text[len(texts[place]) :] + "⟦⟧"[place % 2] for place, text in enumerate(texts[1:]))

    def _fitted(
        self, dialogues: Sequence[Dialogue], start: int, losses: set[str]
    ) -> tuple[int, list[int], list[list[int]]]:
        """The first turn that is kept after the system's, the prompt, and each dialogue's last answer.

        What does not fit loses the turns before its last question, then the middle of its prompt, so that the
        template's start and end stay. Only a very long answer is cut.
        """
        messages, opening = dialogues[0].messages, _num_system_turns(dialogues[0])
        asked_at = next((at for at in range(len(messages) - 1, start, -1) if messages[at]["role"] == "user"), start)
        for first in dict.fromkeys([start, asked_at]):
            kept = [Dialogue([*one.messages[:opening], *one.messages[first:]], one.tools) for one in dialogues]
            prompts, answers = zip(*map(self._last_turn, kept), strict=True)
            prompt, longest = prompts[0], max(map(len, answers))
            if len(prompt) + longest <= self.max_length:
                break
        if first > opening:
            losses.add("turns")
        if len(prompt) > (room := max(self.max_length - longest, self.max_length // 4)):
            prompt = prompt[: room // 2] + prompt[room // 2 - room :]
            losses.add("prompt")
        if len(prompt) + longest > self.max_length:
            losses.add("answer")
        return first, prompt, [answer[: self.max_length - len(prompt)] for answer in answers]

    def _last_turn(self, dialogue: Dialogue) -> tuple[list[int], list[int]]:
        """The tokens of its prompt, and those of its answer up to the token that ends the turn."""
        asking = self._render(Dialogue(dialogue.messages[:-1], dialogue.tools), is_open=True)
        prompt, text = self._tokens(asking) or [self.start], self._text_after(asking, dialogue)
        if (together := self._tokens(asking + text))[: len(prompt)] == prompt:
            answer = together[len(prompt) :]
        else:  # a token would lie across the border, and no prompt ends inside a token
            answer = self._tokens(text)
        end = next((place for place, token in enumerate(answer) if token in self.stops), None)
        return prompt, [*answer, self.stops[0]] if end is None else answer[: end + 1]

    def _text_after(self, asking: str, dialogue: Dialogue) -> str:
        """The last turn as the template writes it, even one whose text up to there is not `asking`.

        Mistral's moves the system's turn, and DeepSeek-R1's asks with an open `<think>` and drops what was thought.
        """
        *before, last = dialogue.messages
        if (whole := self._render(dialogue, is_open=False)).startswith(asking):
            return whole[len(asking) :]
        stand_in = Dialogue([*before, {"role": "assistant", "content": _ANSWER}], dialogue.tools)
        opening = self._render(stand_in, is_open=False).partition(_ANSWER)[0]
        text = whole[len(opening.rstrip()) :] if whole.startswith(opening.rstrip()) else ""
        if not text or last["content"].strip() not in text:
            text = last["content"]
        if asking.startswith(opening) and (begun := asking[len(opening) :].strip()):
            text = text.lstrip().removeprefix(begun)
        return text.lstrip() if asking[-1:].isspace() else text

    def _tokens(self, text: str) -> list[int]:
        return list(self.vocabulary.encoding(text).ids)

    def _render(self, dialogue: Dialogue, is_open: bool) -> str:
        return str(self._template.render(**dialogue._asdict(), add_generation_prompt=is_open))

    @cached_property
    def _template(self) -> Any:
        return _template_of(self.state)

    def __getstate__(self) -> dict[str, Any]:
        """A compiled template cannot be sent to a worker."""
        return {name: value for name, value in vars(self).items() if name != "_template"}


class PretrainedPreferenceEncoder(PretrainedChatEncoder):
    kind = "preference"

    @property
    def rate_factor(self) -> float:
        """Large steps meet this loss by lowering the probabilities of both answers."""
        return 0.5 if self.with_lora else 0.1

    def adapt_defaults(self, defaults: Mapping[str, Any]) -> dict[str, Any]:
        """The accuracy soon reaches 1, and then tells no weights apart."""
        adapted = super().adapt_defaults(defaults)
        return adapted | {"trainer": adapted["trainer"] | {"monitor": "loss", "train_metrics": True}}


def _template_of(state: Mapping[str, Any]) -> Any:
    from trainkit.hub.chat_template import ChatTemplate

    return ChatTemplate(state["chat_template"], state["template_variables"], state["today"])


def _num_system_turns(dialogue: Dialogue) -> int:
    return next(place for place, message in enumerate(dialogue.messages) if message["role"] != "system")
