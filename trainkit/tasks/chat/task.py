"""Dialogues, in which the assistant's turns are learnt."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from torch import Tensor

from trainkit.data.pretrained.chat import Dialogue, Encoded
from trainkit.data.readers.shards import DataPath
from trainkit.registry import register
from trainkit.tasks.chat.base import DialogueTask, collate_passages
from trainkit.tasks.chat.rows import dialogue_in, has_answer

if TYPE_CHECKING:
    from trainkit.data.profile import Guess, Profile


@register("data", "chat")
class Chat(DialogueTask):
    """Dialogues for a pretrained language model: messages, ShareGPT, Alpaca, or prompts with completions."""

    kind = "chat"
    defaults: ClassVar[dict[str, Any]] = {"loss": "token_nll", "optimizer": "adamw", "metrics": ["perplexity"]}

    @classmethod
    def guess(cls, profile: "Profile") -> "Guess | None":
        from trainkit.tasks.chat.guess import guess_chat

        return guess_chat(profile)

    def dialogues_in(self, cells: Mapping[str, Any]) -> list[Dialogue] | str:
        dialogue = dialogue_in(cells)
        return [dialogue] if has_answer(dialogue) else "with no answer in an assistant's turn, completion or output"

    def encode(self, dialogues: list[Dialogue]) -> Encoded:
        return self._fitted.encode(dialogues[0])

    def dataset(self, split: str) -> list[Encoded]:
        return self.encode_rows(self.files.path(split), self.files.samples(split))

    def read(self, path: DataPath) -> list[Encoded]:
        return self.encode_rows(path, [row for _, row in self.files.read(path, {})])

    def collate(self, samples: Sequence[Encoded]) -> tuple[dict[str, Tensor], Tensor]:
        inputs = collate_passages([sample.passages for sample in samples])
        return inputs, inputs["labels"]
