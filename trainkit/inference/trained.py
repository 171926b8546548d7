"""A checkpoint, built again from its own config, which scores data and predicts."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from types import UnionType
from typing import Any, cast

import torch
from torch.utils.data import DataLoader

from trainkit.assembly.assemble import (
    answerer_of,
    batching_options,
    build_scored_model,
    build_task,
    located,
    model_with_encoder,
)
from trainkit.assembly.checking.experiment import check_config
from trainkit.assembly.spec import Facts
from trainkit.assembly.trust import no_larger_than
from trainkit.config.node import Node
from trainkit.data.frames import library_of
from trainkit.data.readers.shards import DataPath
from trainkit.data.task import (
    EncodesFiles,
    HasColumns,
    HasHead,
    Predicts,
    PredictsFiles,
    PredictsSamples,
    PredictsSplits,
    ReadsFiles,
    Task,
    groups_of,
    head_of,
)
from trainkit.data.writing.rows import Columns
from trainkit.engine.batches.batch import collate, split_target
from trainkit.engine.devices.group import Group
from trainkit.engine.devices.randomness import isolated
from trainkit.engine.options import Batching, TrainerOptions
from trainkit.engine.scoring.eval_loop import EvalLoop
from trainkit.engine.scoring.scheduled_values import ScheduledValues
from trainkit.engine.storage.weights import load_weights
from trainkit.errors import InputError, shown
from trainkit.files.writing import without_nan
from trainkit.generation.continuation import HasContinuation
from trainkit.generation.task import PROMPTS_AT_ONCE, Generates, predict_texts
from trainkit.heads import ClassHead
from trainkit.heads.head import Pair
from trainkit.heads.readout import HeadReadout
from trainkit.inference.by_length import fitted_batches
from trainkit.inference.frames import FramePredictions, as_file
from trainkit.inference.importance import has_labels, importance_of_columns, watched_score
from trainkit.inference.intervals import intervals
from trainkit.inference.per_class import per_class
from trainkit.inference.reading import OutputReader
from trainkit.inference.rows import Predictor, Results
from trainkit.inference.run_data import Paths, RunData
from trainkit.inference.samples import batching_of, predict_samples, samples_in
from trainkit.notes import note
from trainkit.training.evaluator import make_eval_loop

Record = Mapping[str, Any]

_CANNOT_PREDICT = "predict needs a task that reads records; with this one, call trainkit.load(...).model"
_CANNOT_READ = "--data needs a task that reads files; override data.dev to score another dataset"
KEPT_OPTIONS = ("precision", "micro_batch_size", "threads")  # of `trainer`: they change a score's rounding


class Trained:
    """A trained `model` in eval mode, with the `config` that made it."""

    _needs_records = False  # whether `_forward` does, beside the samples

    def __init__(self, root: Node, stored: dict[str, Any], trust_code: bool, group: Group) -> None:
        if not all(isinstance(stored["data"].get(key), dict) for key in ("state", "facts", "fingerprints")):
            raise InputError(f"{root.origin.where} is damaged: it lacks the state of its data")
        experiment = check_config(root, trust_code, training=False)
        experiment["data"].forget_new_options(stored["config"].get("data"))
        self._task, facts = build_task(experiment), Facts(stored["data"]["facts"])
        self._root, self._data = root, RunData(root, self._task, stored)
        self._brings_encoder = model_with_encoder(experiment) is not None
        self._task.load_state_dict(stored["data"]["state"])
        options = TrainerOptions(**{name: experiment.option(name) for name in (*KEPT_OPTIONS, "device")})
        if options.threads:
            torch.set_num_threads(options.threads)
        with isolated("load"), nullcontext() if trust_code else no_larger_than(stored["model"]):
            model, loss, metrics = build_scored_model(experiment, facts, self._task)
        batching = Batching(**batching_options(experiment, self._task, facts))
        self._eval_loop = make_eval_loop(model, loss, metrics, batching, options, experiment.seed, group)
        self._eval_loop.answer = answerer_of(self._task, batching, options)
        is_own_loss = all(not node.origin.trusted for _, node in root.nearest("loss").walk())
        kept = {path: value for path, value in stored["attributes"].items() if is_own_loss or path.startswith("model.")}
        same_terms = stored if is_own_loss else stored | {"loss": {}, "attributes": kept}
        load_weights(self._eval_loop.objective, ScheduledValues(self._eval_loop.objective), same_terms)
        self.model, self.config = model.eval(), stored["config"]
        self._scores = stored.get("metrics")
        self._label_type = stored["data"].get("label_type")
        self._readout = HeadReadout.of(head_of(self._task))
        if self._readout and not self._readout.is_fitted:
            note("fitting on dev what data.threshold and data.calibrate ask for, as the checkpoint does not hold it")
            self._eval_loop.fit_readout(self._dataset("dev"))
            for remark in self._readout.remarks():
                note(remark)

    def evaluate(
        self,
        split: str | None = None,
        *,
        data: Any = None,
        by_class: bool = False,
        interval: bool = False,
        importance: bool = False,
    ) -> dict[str, Any]:
        """`{"samples": ..., "metrics": {...}}` for one of the run's splits, dev by default, or for a file or frame.

        `by_class` adds `classes` and `confusions`, for a task that has classes. `interval` adds `intervals`, and
        `importance` what the monitored score loses when each column is shuffled.
        """
        if library_of(split):
            raise InputError("the first argument names a split; pass a frame as data=frame")
        if library_of(data):
            with as_file(data) as file:
                return self.evaluate(split, data=file, by_class=by_class, interval=interval, importance=importance)
        if split and data:
            raise InputError("pass --split or --data, not both")
        if importance and not (isinstance(self._task, HasColumns) and has_labels(head_of(self._task))):
            raise InputError("--importance shuffles the columns of rows that have a label, and this task has none")
        pairs: Counter[Pair] = Counter()
        with located(self._root):
            dataset = self._read(self._data.path(data)) if data else self._dataset(split or "dev")
            reader = OutputReader(self._task, self._eval_loop, lambda: dataset)
            result = self._eval_loop.score(
                dataset,
                (lambda *batch: pairs.update(reader.pairs(*batch))) if by_class else None,
                is_dev=data is None and split in (None, "dev") and not interval,
            )
            if interval:
                groups = None if data else groups_of(self._task, split or "dev")
                result["intervals"] = intervals(self._eval_loop, dataset, result, groups)
            if importance:
                result |= self._importance(dataset, data, split or "dev", result["metrics"])
        if self._readout and (thresholds := self._readout.thresholds()):
            result["thresholds"] = thresholds
        pairs = sum(self._eval_loop.group.gather(pairs), Counter())
        return dict(without_nan(result | (per_class(pairs) if pairs else {})))

    def predict(self, records: Any, *, probabilities: bool = False) -> Any:
        """Each record's fields, with its `prediction`, in order: a list for dicts, and a frame for a frame."""
        if library_of(records):
            frame, head = FramePredictions(records), self._task.head if isinstance(self._task, HasHead) else None
            classes = head.names if isinstance(head, ClassHead) else None
            rows = self._predictions(frame.records(), probabilities)
            return frame.result(rows, classes or (), str(self.config["data"].get("label")), self._label_type)
        return list(self._predictions([records] if isinstance(records, Mapping) else records, probabilities))

    def predict_file(
        self, path: Paths | None = None, *, split: str | None = None, probabilities: bool = False
    ) -> Iterator[dict[str, Any]]:
        """The same for a file, or one of the run's splits, a row at a time."""
        for part in self._predicted(path, split, probabilities):
            yield from part.rows() if isinstance(part, Columns) else [part]

    def _predicted(self, path: Paths | None, split: str | None, probabilities: bool) -> Iterator[Any]:
        if (path is None) == (split is None):
            raise InputError("pass a file or --split, not both")
        with located(self._root):
            if isinstance(self._task, PredictsSamples) and split:
                samples = samples_in(data := self._dataset(split), self._eval_loop.seed, self._eval_loop.size)
                indexed = zip(({"index": index} for index in self._task.indices(split)), samples, strict=False)
                predict = partial(predict_samples, self._eval_loop, batching_of(data, self._eval_loop), self._reader())
                yield from self._predictor(predict, probabilities).rows(indexed)
                return
            task = self._able(PredictsFiles | PredictsSamples, _CANNOT_PREDICT)
            if path:
                file, lines = self._data.path(path), None
            else:
                placed = self._able(PredictsSplits, "this task cannot predict on a split; name a file")
                file, lines = placed.places(self._checked(str(split)))
            self._data.note_encoding(file)
            if isinstance(task, EncodesFiles) and not self._needs_records:
                yield from self._by_column(task, task.encoded_batches(file, lines), probabilities)
                return
            records = (record for line, record in task.records(file) if lines is None or line in lines)
            yield from self._predictions(records, probabilities)

    def _importance(self, dataset: Any, data: Any, split: str, scores: Mapping[str, float]) -> dict[str, Any]:
        task, loop = cast(HasColumns, self._task), self._eval_loop
        place = (self._data.path(data), None) if data else task.places(split)
        watch = watched_score(loop, self.config, scores)
        drops = importance_of_columns(loop, task, dataset, place, self._output_for, watch)
        return {"importance": drops, "importance_metric": watch.key}

    def _by_column(self, task: Any, encoded: Iterable[Any], probabilities: bool) -> Iterator[Any]:
        reader = self._reader()

        def predict(samples: Sequence[Any]) -> Results:
            return list(task.head.decode(self._run_model(reader, (), samples)))

        loop = self._eval_loop
        return Predictor(loop, *fitted_batches(task, loop, predict), probabilities).columns(encoded)

    def _predictions(self, records: Iterable[Record], probabilities: bool) -> Iterator[dict[str, Any]]:
        task, reader = self._able(Predicts | PredictsSamples, _CANNOT_PREDICT), self._reader()
        batching = self._eval_loop.batching if isinstance(task, Predicts) else self._batching_of_records()

        def predict(share: Sequence[Record]) -> list[dict[str, Any]]:
            if isinstance(task, Generates) and isinstance(self.model, HasContinuation):
                with self._eval_loop.precision.autocast():
                    return predict_texts(task, share, self.model.continuation)
            if isinstance(task, Predicts):
                return task.predict(share, partial(self._run_model, reader, share))
            samples = [task.sample_of(record, batching.collate is not None) for record in share]
            results = predict_samples(self._eval_loop, batching, reader, samples)
            return [{key: value for key, value in result.items() if key != "target"} for result in results]

        return self._predictor(predict, probabilities).rows((_as_record(record, task),) * 2 for record in records)

    def _batching_of_records(self) -> Batching:
        """A DataLoader of dev goes first, as train's may augment."""
        data = self._task.dataset("train")
        has_other = isinstance(data, DataLoader) and "dev" in self._task.splits
        return batching_of(self._task.dataset("dev") if has_other else data, self._eval_loop)

    def _reader(self) -> OutputReader:
        split = "dev" if "dev" in self._task.splits else "train"
        return OutputReader(self._task, self._eval_loop, partial(self._dataset, split))

    def _predictor(self, predict: Callable[[Any], Results], probabilities: bool) -> Predictor:
        loop = self._eval_loop
        writes = isinstance(self._task, Generates) and not loop.batching.eval_batch_size
        size = PROMPTS_AT_ONCE * loop.group.size if writes else loop.batching.batch_size
        return Predictor(loop, size, predict, probabilities)

    def _run_model(self, reader: OutputReader, records: Sequence[Record], samples: Sequence[Any]) -> Any:
        output = self._forward(records, samples)
        return reader.part_of(output) if isinstance(self._task, HasHead) else output

    def _forward(self, records: Sequence[Record], samples: Sequence[Any]) -> Any:
        """`samples` are what the task has made of the records."""
        own = self._eval_loop.batching.collate
        collated = own(list(samples)) if own else collate(samples)
        return self._eval_loop.forward(split_target(collated, -1, len(samples)))

    def _output_for(self, records: Sequence[Record]) -> Any:
        """The model's whole output, of which `predict` gives only the reading."""
        outputs, reader = [], self._reader()

        def run_model(samples: Sequence[Any]) -> Any:
            outputs.append(self._forward(records, samples))
            return reader.part_of(outputs[-1])

        cast(Predicts, self._task).predict(records, run_model)
        if len(outputs) != 1:
            raise InputError("this needs a task whose predict runs the model once for a list of records")
        return outputs[0]

    def _able(self, protocol: type | UnionType, otherwise: str) -> Any:
        """The task, if it can do this."""
        if not isinstance(self._task, protocol):
            raise InputError(otherwise)
        return self._task

    def _dataset(self, split: str) -> Any:
        return self._task.dataset(self._checked(split))

    def _read(self, path: DataPath) -> Any:
        task = self._able(ReadsFiles, _CANNOT_READ)
        self._data.note_encoding(path)
        self._data.note_if_trained_on(path)
        return task.read(path)

    def _checked(self, split: str) -> str:
        return self._data.checked(split)


@dataclass(frozen=True)
class Parts:
    """What the workflows need of a `Trained` model, and its users are not promised."""

    task: Task
    batching: Batching
    brings_encoder: bool  # the model's own preprocessing has taken the place of the task's
    scores: Mapping[str, float] | None  # on dev, if the weights were saved for them
    eval_loop: EvalLoop


def parts_of_trained(trained: Trained) -> Parts:
    loop = trained._eval_loop
    return Parts(trained._task, loop.batching, trained._brings_encoder, trained._scores, loop)


def predictions_of(trained: Trained, path: Paths | None, split: str | None, probabilities: bool) -> Iterator[Any]:
    """The rows of `predict_file` for a writer: each alone, or many as `Columns`."""
    return trained._predicted(path, split, probabilities)


def _as_record(record: Any, task: Task) -> Record:
    if isinstance(record, Mapping):
        return record
    if isinstance(task, PredictsSamples):
        return {"inputs": record}
    raise InputError(f'a record is a dict of fields, such as {{"text": ...}}, not {shown(record)}')
