"""A prompt with a chosen and a rejected answer."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor

from trainkit.data.pretrained.chat import Dialogue, Encoded
from trainkit.data.readers.shards import DataPath, where
from trainkit.errors import InputError, counted
from trainkit.notes import note
from trainkit.registry import register
from trainkit.tasks.chat.base import DialogueTask, Row, collate_passages
from trainkit.tasks.chat.rows import PROMPTS, TURNS, has_answer, question_in, turns_in
from trainkit.tasks.preference.reference import Pair, Pairs, key_of, scores_of
from trainkit.training.view import TrainerView

if TYPE_CHECKING:
    from trainkit.data.profile import Guess, Profile

_SIDES = ("chosen", "rejected")


@register("data", "preference")
class Preference(DialogueTask):
    """Rows of prompt, chosen and rejected, as texts or messages, for a pretrained language model.

    The model gives, for both answers, how much their log-probability has grown since the run began.
    """

    kind = "preference"
    defaults: ClassVar[dict[str, Any]] = {"loss": "dpo", "optimizer": "adamw", "metrics": ["reward_accuracy"]}

    @cached_property
    def reference(self) -> dict[int, list[float]]:
        """The scores of each pair. Empty if the reference is the model without its adapters."""
        return {}

    @classmethod
    def guess(cls, profile: "Profile") -> "Guess | None":
        from trainkit.tasks.chat.guess import columns_of, for_fine_tuning

        is_paired = columns_of(profile) >= set(_SIDES)
        return for_fine_tuning(0.78, "a chosen and a rejected answer") if is_paired or profile.is_asked else None

    def dialogues_in(self, cells: Mapping[str, Any]) -> list[Dialogue] | str:
        if missing := [side for side in _SIDES if side not in cells]:
            return f"with nothing in {missing[0]}"
        asked, tools = self.question_in(cells)
        answers = [turns_in(cells, side, "assistant") for side in _SIDES]
        if answers[0][:-1] != answers[1][:-1]:
            raise ValueError("chosen and rejected differ before their last turn; they may differ in that alone")
        chosen, rejected = (Dialogue([*asked, turns[-1]], tools) for turns in answers)
        if not all(
            turns[-1]["role"] == "assistant" and has_answer(Dialogue([asked[-1], turns[-1]])) for turns in answers
        ):
            return "in which chosen or rejected ends in no answer"
        return [chosen, rejected] if chosen != rejected else "in which chosen and rejected are the same"

    def question_in(self, cells: Mapping[str, Any]) -> Dialogue:
        """Answers that are whole dialogues have their prompt in them."""
        before = turns_in(cells, "chosen", "assistant")[:-1] if "chosen" in cells else []
        if not before:
            return question_in(cells)
        return question_in(
            {key: cell for key, cell in cells.items() if key not in (*TURNS, *PROMPTS)} | {"messages": before}
        )

    def encode(self, dialogues: list[Dialogue]) -> Encoded:
        return self._fitted.encode_answers(dialogues)

    def dataset(self, split: str) -> Pairs:
        return self._pairs(self.files.path(split), self.files.samples(split))

    def read(self, path: DataPath) -> Pairs:
        return self._pairs(path, [row for _, row in self.files.read(path, {})])

    def collate(self, samples: Sequence[Pair]) -> tuple[dict[str, Tensor], Tensor]:
        """The target is the place of the chosen answer."""
        inputs = collate_passages([sample.passages for sample in samples])
        if scores := [sample.reference for sample in samples if sample.reference is not None]:
            inputs["reference"] = torch.stack(scores)
        return inputs, torch.zeros(len(samples), dtype=torch.long)

    def prepare(self, trainer: TrainerView) -> None:
        """The scores become part of the task's state, and so of every checkpoint."""
        if self.reference or (self.encoder.with_lora and not trainer.options.init_from):
            return
        tests = trainer.test_set.values() if isinstance(trainer.test_set, dict) else [trainer.test_set]
        datasets = [pairs for pairs in (trainer.train_set, trainer.dev_set, *tests) if pairs]
        note(f"scoring {counted(sum(map(len, datasets)), 'pair')} with the reference model")
        for pairs in datasets:
            scores = scores_of(pairs, trainer.eval_loop).tolist()
            self.reference.update(zip(map(key_of, pairs.encoded), scores, strict=True))
        for pairs in datasets:  # as a resume will find them, where a pair repeats
            pairs.reference = torch.tensor([self.reference[key_of(pair)] for pair in pairs.encoded])
        trainer.provenance.data["state"] = self.state_dict()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"reference": self.reference}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.reference = state["reference"]

    def _pairs(self, path: DataPath, rows: Sequence[Row]) -> Pairs:
        encoded = self.encode_rows(path, rows)
        if not self.reference:
            return Pairs(encoded)
        scores = [self.reference.get(key_of(pair)) for pair in encoded]
        if None in scores:
            raise InputError(
                f"{where(path, rows[scores.index(None)].line)}: this run kept its reference model's scores for its own"
                " pairs, and not that model, so it cannot score other pairs; give them as data.test when you train"
            )
        return Pairs(encoded, torch.tensor(scores))
