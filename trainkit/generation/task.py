"""A task whose predictions are written texts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, runtime_checkable

from trainkit.engine.devices.group import Group
from trainkit.errors import InputError
from trainkit.generation.continuation import Begin, HasContinuation
from trainkit.generation.decoding import Decoding, Prompt, generate

PROMPTS_AT_ONCE = 32  # a step of one prompt takes almost as long, as it too reads every weight
_TOKENS_AT_ONCE = 1024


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


class Question(NamedTuple):
    prompt: Prompt
    references: Sequence[str]


@runtime_checkable
class HasReferences(Generates, Protocol):
    def questions(self, samples: Sequence[Any]) -> list[Question]:
        """For the metrics of written texts: each different prompt among these samples of a dataset."""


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


def answer(
    task: HasReferences, size: int | None, model: Any, samples: Sequence[Any], group: Group
) -> tuple[list[str], list[Sequence[str]]]:
    """This process's share of the texts, and their references. Prompts of like length go together, `size` at a time."""
    if not isinstance(model, HasContinuation):
        raise InputError("to write texts, it needs a method continuation(prompts); or set other metrics", "model")
    questions = sorted(task.questions(samples), key=lambda question: len(question.prompt.tokens))
    own, texts = questions[group.rank :: group.size], list[str]()
    while len(texts) < len(own):
        length = len(own[len(texts)].prompt.tokens)
        count = size or max(PROMPTS_AT_ONCE, _TOKENS_AT_ONCE // length)
        batch = [one.prompt for one in own[len(texts) : len(texts) + count] if len(one.prompt.tokens) <= 2 * length]
        texts += write(task, batch, model.continuation)
    return texts, [question.references for question in own]
