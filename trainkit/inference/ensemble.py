"""The folds of a cross-validation as one model. Each encodes the inputs in its own way, and the heads average them."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from trainkit.data.readers.shards import DataPath
from trainkit.data.task import HasHead, PredictsSamples, head_of
from trainkit.engine.batches.batch import Batch, Stacked
from trainkit.engine.batches.datasets import reader_of
from trainkit.engine.batches.loading import collate_parts
from trainkit.engine.options import Batching
from trainkit.engine.scoring.eval_loop import EvalLoop
from trainkit.engine.scoring.objective import Objective
from trainkit.errors import InputError
from trainkit.heads import ClassHead
from trainkit.heads.averaging import averaged, num_labels, share_thresholds
from trainkit.inference.trained import Record, Trained
from trainkit.losses import FromOutput
from trainkit.notes import silenced


class Ensemble(Trained):
    """It has the task, the labels and the loss of its first member, which is the fold that knows the most labels."""

    _needs_records = True

    def __init__(self, folder: Path, members: Iterable[Trained]) -> None:
        self._folder, self._members = folder, list(map(partial(_if_it_averages, folder), members))
        self._members.sort(key=lambda member: -num_labels(head_of(member._task)))
        first, loop = self._members[0], self._members[0]._eval_loop
        vars(self).update(vars(first))
        self._are_encoded_alike = isinstance(first._task, PredictsSamples)
        terms = loop.objective.parts
        has_classes = any(isinstance(term.component, nn.CrossEntropyLoss | nn.NLLLoss) for term in terms)
        heads = [head_of(member._task) or (ClassHead() if has_classes else None) for member in self._members]
        share_thresholds(heads)
        self._average = partial(averaged, heads, first._reader().key)
        self.model = _Members([member._eval_loop for member in self._members], self._average).eval()
        is_the_models = loop.objective.is_own or any(isinstance(term.component, FromOutput) for term in terms)
        loss = None if is_the_models or not terms else terms if loop.objective.is_list else terms[0]
        batching = replace(loop.batching, eval_batch_size=loop.size)
        batching = batching if self._are_encoded_alike else replace(batching, collate=None, workers=0)
        self._eval_loop = EvalLoop(
            Objective(self.model, loss), loop.scoring, batching, loop.options, loop.precision, loop.seed, loop.group
        )
        self._scores = None

    def _forward(self, records: Sequence[Record], samples: Sequence[Any]) -> Any:
        with silenced():
            others = [member._output_for(records) for member in self._members[1:]]
        return self._average([self._members[0]._forward(records, samples), *others])

    def _dataset(self, split: str) -> Any:
        self._checked(split)
        return self._side_by_side(lambda member: member._dataset(split))

    def _read(self, path: DataPath) -> Any:
        return self._side_by_side(lambda member: member._read(path))

    def _checked(self, split: str) -> str:
        first, *others = (member._data.fingerprints for member in self._members)
        if split in first and any(other.get(split) != first[split] for other in others):
            problem = f"the folds in {self._folder} have each other's {split} rows in train"
            raise InputError(f"{problem}, so give their ensemble other data: eval --data FILE, or predict FILE")
        return super()._checked(split)

    def _side_by_side(self, dataset_of: Callable[[Trained], Any]) -> Any:
        if self._are_encoded_alike:
            return dataset_of(self._members[0])
        datasets: list[Any] = []
        for member in self._members:
            with silenced() if datasets else nullcontext():
                datasets.append(dataset_of(member))
        if len(set(map(len, datasets))) > 1:
            raise InputError(f"the folds in {self._folder} keep different rows of this data; score each fold alone")
        return _SideBySide(datasets, [member._eval_loop.batching for member in self._members])


@dataclass(frozen=True)
class _Encodings:
    """The same rows, as each member has encoded them."""

    batches: list[Batch]


@dataclass(frozen=True)
class _SideBySide:
    datasets: list[Any]
    batchings: list[Batching]

    def __len__(self) -> int:
        return len(self.datasets[0])

    def __getitem__(self, index: int) -> Any:
        return self.datasets[0][index]

    def __getitems__(self, indices: Sequence[int]) -> Stacked:
        pairs = zip(self.datasets, self.batchings, strict=True)
        batches = [collate_parts(reader_of(data)(np.array(indices)), batching, None)[0] for data, batching in pairs]
        return Stacked((_Encodings(batches), batches[0].target), len(indices))


class _Members(nn.Module):
    def __init__(self, loops: list[EvalLoop], average: Callable[[list[Any]], Any]) -> None:
        super().__init__()
        self.members = nn.ModuleList(loop.objective.model for loop in loops)
        self._loops, self._average = loops, average

    def forward(self, *inputs: Any, **named: Any) -> Any:
        given = named or (inputs[0] if len(inputs) == 1 else inputs)
        batches = given.batches if isinstance(given, _Encodings) else [Batch(given, None, 1)] * len(self._loops)
        return self._average([loop.forward(batch) for loop, batch in zip(self._loops, batches, strict=True)])


def _if_it_averages(folder: Path, member: Trained) -> Trained:
    objective, writes = member._eval_loop.objective, isinstance(member._task, HasHead) and member._task.head is None
    if writes or objective.scores_whole_batches or objective.token_loss:
        problem = f"the folds in {folder} predict no label, so they make no ensemble"
        raise InputError(f"{problem}; name one, such as {folder / 'fold-1'}")
    return member
