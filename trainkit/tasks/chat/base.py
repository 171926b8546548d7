"""What the tasks on dialogues share: rows in, passages of tokens for the model, and an answer out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple

import torch
from pydantic import Field
from torch import Tensor

from trainkit.data.columns.text.sequences import padded
from trainkit.data.encoder import limit_of
from trainkit.data.file_task import FileTask
from trainkit.data.pretrained.chat import Dialogue, Encoded, Passage, PretrainedChatEncoder
from trainkit.data.readers.records import Dropped, Record
from trainkit.data.readers.shards import DataPath, where
from trainkit.data.readers.tables.header import Wanted
from trainkit.data.readers.tables.options import Encoding, TableOptions
from trainkit.data.readers.tables.table import read_table
from trainkit.data.rules import Rules
from trainkit.data.splits.files import Dev, FileSplits, Split, SplitSeed, Test, Train
from trainkit.data.task import Input, RunModel
from trainkit.errors import InputError, counted, cut
from trainkit.generation.decoding import Decoding, NumBeams, Prompt, SampleSeed, Temperature, TopP
from trainkit.generation.task import Example
from trainkit.heads.head import IGNORED
from trainkit.notes import note
from trainkit.signature import Count, about
from trainkit.tasks.chat.rows import PROMPTS, TURNS, by_key, question_in
from trainkit.training.extensions.generations import Generations, NumGenerations

if TYPE_CHECKING:
    from trainkit.data import survey

LOSSES = {"turns": "earlier turns", "prompt": "the middle of a prompt", "answer": "the end of an answer"}
_NEEDS_MODEL = "needs a pretrained model; write model: {type: pretrained, name: NAME, lora: true}"


class Row(NamedTuple):
    line: int
    dialogues: list[Dialogue]


class DialogueTask(FileTask[Row]):
    kind: ClassVar[str]
    head = None

    def __init__(
        self,
        train: Train,
        dev: Dev = None,
        test: Test = None,
        *,
        split: Split = None,
        split_seed: SplitSeed = 0,
        encoding: Encoding = "utf-8",
        max_length: Annotated[int, Field(ge=8), about("the most tokens that the model reads in one go")] = 1024,
        chat_template: Annotated[Literal["auto", "plain"], about("auto is the model's own, if it has one")] = "auto",
        chat_template_file: Annotated[Path | None, about("a template in Jinja, in place of either")] = None,
        max_new_tokens: Annotated[Count, about("the most tokens that predict writes")] = 256,
        temperature: Temperature = 0.0,
        top_p: TopP = 1.0,
        num_beams: NumBeams = 1,
        sample_seed: SampleSeed = None,
        num_generations: NumGenerations = 3,
    ) -> None:
        self.rules, self.encoding, self.num_generations = Rules(), encoding, num_generations
        self.files = FileSplits(
            train,
            dev,
            test,
            split_seed,
            split,
            read=self._rows,
            settings={"encoding": encoding, "max_length": max_length},
            rules=self.rules,
            contents=lambda rows: ({"dialogue": [repr(row.dialogues) for row in rows]}, [""] * len(rows)),
        )
        self._decoding = Decoding(max_new_tokens, temperature, top_p, num_beams, sample_seed)
        self.needs = {"kind": self.kind, "max_length": max_length, "template": chat_template_file or chat_template}
        self.needs |= {"temperature": temperature, "most_new": max_new_tokens}
        self.encoder: Any = None  # the model brings it

    def dialogues_in(self, cells: Mapping[str, Any]) -> list[Dialogue] | str:
        """Those of a row, or why it is dropped."""
        raise NotImplementedError

    def question_in(self, cells: Mapping[str, Any]) -> Dialogue:
        return question_in(cells)

    def encode(self, dialogues: list[Dialogue]) -> Encoded:
        raise NotImplementedError

    def fit(self) -> None:
        self.files.samples("train")

    def fitted_defaults(self) -> dict[str, Any]:
        self._fitted.fit()
        return {"data": {"batch_size": 8}}

    def suggested_epochs(self) -> int:
        return 1 if len(self.files.samples("train")) > 500 else 3

    def facts(self) -> dict[str, Any]:
        return self.encoder.facts() if self.encoder else {}

    def encode_rows(self, path: DataPath, rows: Sequence[Row]) -> list[Encoded]:
        if not self.encoder:  # `init` has no model yet, and only reads the rows
            return [Encoded([], set())] * len(rows)
        encoder, found = self._fitted, []
        for row in rows:
            try:
                found.append(self.encode(row.dialogues))
            except ValueError as error:
                raise InputError(
                    f"{where(path, row.line)}: the chat template refuses this: {cut(str(error))}"
                ) from None
        for loss, what in LOSSES.items():
            if lines := [row.line for row, one in zip(rows, found, strict=True) if loss in one.losses]:
                limit = limit_of(encoder, "data.max_length")
                note(f"{where(path, lines[0])}: cut {what} from {counted(len(lines), 'row')}, to fit {limit} tokens")
        return found

    def records(self, path: DataPath) -> Iterator[tuple[int, dict[str, Any]]]:
        for row in read_table(path, {}, TableOptions(encoding=self.encoding, predicted="", rules=self.rules)):
            self.prompt(row.fields, row.where)  # so that an error names the line
            yield row.line, row.fields

    def predict(self, records: Sequence[Mapping[str, Any]], run_model: RunModel) -> list[dict[str, Any]]:
        """Reached only by a model that cannot write."""
        raise InputError(f"predict {_NEEDS_MODEL}", "model")

    def inputs(self) -> list[Input]:
        return [Input("messages", "messages", aliases=(*TURNS, *PROMPTS, "chosen"))]

    def decoding(self) -> Decoding:
        return self._fitted.limited(replace(self._decoding, stops=self._fitted.stops))

    def prompt(self, record: Mapping[str, Any], place: str) -> Prompt:
        try:
            question = self.question_in(by_key(record))
        except ValueError as error:
            raise InputError(f"{place}: {error}") from None
        return self._prompt(_open(question), place)

    def text(self, prompt: Sequence[int], added: Sequence[int]) -> str:
        return self._fitted.decode(list(prompt), list(added)).strip()

    def examples(self, split: str, count: int) -> list[Example]:
        found = []
        for row in self.files.samples(split)[:count]:
            asked = _open(row.dialogues[0])
            answer = row.dialogues[0].messages[len(asked.messages) :]
            texts = asked.messages[-1]["content"], "".join(turn["content"] for turn in answer)
            found.append(Example(row.line, self._prompt(asked, f"line {row.line}"), *texts))
        return found

    def extensions(self) -> dict[str, Any]:
        return {"generations": Generations(self, self.num_generations)}

    def survey(self, split: "survey.Split") -> "survey.Survey":
        from trainkit.tasks.chat.survey import survey_dialogues

        return survey_dialogues(split, self.files, self._fitted, LOSSES)

    def state_dict(self) -> dict[str, Any]:
        of_encoder: dict[str, Any] = self.encoder.state_dict() if self.encoder else {}
        return of_encoder | self.rules.state_dict() | self.files.history.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rules.load_state_dict(state)
        self.files.history.load_state_dict(state)
        if self.encoder:
            self.encoder.load_state_dict(state)

    @property
    def _fitted(self) -> PretrainedChatEncoder:
        if not isinstance(self.encoder, PretrainedChatEncoder):
            raise InputError(f"the {self.kind} task {_NEEDS_MODEL}", "model")
        return self.encoder

    def _prompt(self, dialogue: Dialogue, place: str) -> Prompt:
        try:
            return Prompt(self._fitted.asking(dialogue), repr(dialogue))
        except ValueError as error:
            raise InputError(f"{place}: the chat template refuses this: {cut(str(error))}") from None

    def _rows(self, path: DataPath, wanted: Wanted) -> Iterator[tuple[Record, Row]]:
        dropped, is_empty = Dropped(path), True
        for record in read_table(path, wanted, TableOptions(encoding=self.encoding, rules=self.rules)):
            try:
                dialogues = self.dialogues_in(by_key(record.fields))
            except ValueError as error:
                raise InputError(f"{record.where}: {error}") from None
            if isinstance(dialogues, str):
                dropped.add(record.line, dialogues)
            else:
                is_empty = False
                yield record, Row(record.line, dialogues)
        if is_empty:
            raise InputError(f"{path} has only rows {next(iter(dropped.by_reason))}")
        dropped.report()


def collate_passages(samples: Sequence[Sequence[Passage]]) -> dict[str, Tensor]:
    """Each of (batch, passages, time)."""
    most = max(map(len, samples))
    passages = [one for sample in samples for one in [*sample, *[Passage()] * (most - len(sample))]]
    tokens, labels = padded([one.tokens[:-1] for one in passages]), padded([one.labels() for one in passages], IGNORED)
    return {name: torch.unflatten(rows, 0, (-1, most)) for name, rows in (("input_ids", tokens), ("labels", labels))}


def _open(dialogue: Dialogue) -> Dialogue:
    """Without an answer at its end, so that a file for training can be predicted on."""
    messages = list(dialogue.messages)
    while len(messages) > 1 and messages[-1]["role"] == "assistant":
        messages.pop()
    return Dialogue(messages, dialogue.tools)
