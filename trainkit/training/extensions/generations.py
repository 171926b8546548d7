"""Shows what the model writes for a few dev prompts, after each validation."""

from typing import Annotated

from pydantic import Field

from trainkit.errors import cut
from trainkit.generation.continuation import HasContinuation
from trainkit.generation.task import HasExamples, write
from trainkit.notes import note
from trainkit.signature import about
from trainkit.training.extension_list import LOG
from trainkit.training.view import TrainerView

NumGenerations = Annotated[int, Field(ge=0, le=100), about("dev prompts whose generations are logged")]

_MOST_TOKENS, _MOST_CHARACTERS = 48, 200


class Generations:
    priority = LOG - 1

    def __init__(self, task: HasExamples, count: int) -> None:
        self.task, self.count = task, count

    def __call__(self, trainer: TrainerView) -> None:
        model = trainer.model
        if not (self.count and "dev/loss" in trainer.observation and isinstance(model, HasContinuation)):
            return
        if trainer.rank or trainer.group.is_sharded:  # under FSDP, no process has the whole model to write with
            return
        examples, loop = self.task.examples("dev", self.count), trainer.eval_loop
        with trainer.extension_list.evaluating(), loop.evaluating(), loop.precision.autocast():
            texts = write(self.task, [example.prompt for example in examples], model.continuation, _MOST_TOKENS)
        for example, text in zip(examples, texts, strict=True):
            note(f"{cut(example.question, _MOST_CHARACTERS)!r} -> {cut(text, _MOST_CHARACTERS)!r}")
