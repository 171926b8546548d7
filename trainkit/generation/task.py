"""A task whose predictions are written texts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, runtime_checkable

from trainkit.generation.continuation import Begin
from trainkit.generation.decoding import Decoding, Prompt, generate

PROMPTS_AT_ONCE = 32  # a step of one prompt takes almost as long, as it too reads every weight


@runtime_checkable
class Generates(Protocol):
    def decoding(self) -> Decoding:
        """Once fitted."""

    def prompt(self, record: Mapping[str, Any], where: str) -> Prompt:
        """`where` names the record in an error."""

    def text(self, prompt: Sequence[int], added: Sequence[int]) -> str:
        """Of the added tokens, none of which is a stop."""


class Example(NamedTuple):
    line: int
    prompt: Prompt
    question: str
    answer: str


@runtime_checkable
class HasExamples(Generates, Protocol):
    def examples(self, split: str, count: int) -> list[Example]:
        """The first samples, for the log and the report to show what the model writes."""


def write(task: Generates, prompts: Sequence[Prompt], begin: Begin, most_tokens: int | None = None) -> list[str]:
    decoding = task.decoding()
    if most_tokens:
        decoding = replace(decoding, max_new_tokens=min(most_tokens, decoding.max_new_tokens))
    return [
        task.text(prompt.tokens, [token for token in added if token not in decoding.stops])
        for prompt, added in zip(prompts, generate(begin, prompts, decoding), strict=True)
    ]


def predict_texts(task: Generates, records: Sequence[Mapping[str, Any]], begin: Begin) -> list[dict[str, Any]]:
    prompts = [task.prompt(record, f"record {number}") for number, record in enumerate(records, 1)]
    return [{"prediction": text} for text in write(task, prompts, begin)]
