"""`--format onnx --raw`: a graph that gives labels, with all that leads from a record to its inputs.

A task's `inputs()` are the fields of a record, and its `description()` has the lists and numbers to read them with.
"""

import json
import runpy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trainkit.data.encoder import TakesEncoder
from trainkit.data.task import DescribesInputs, Exportable, Input, head_of
from trainkit.errors import InputError, listed
from trainkit.heads import ClassHead, ColumnsHead, NumberHead, SetHead
from trainkit.inference.trained import Trained, parts_of_trained
from trainkit.workflows.export.graph import end_rows
from trainkit.workflows.export.output import Description, Rows, write_description
from trainkit.workflows.export.pretrained import WrapsNetwork
from trainkit.workflows.export.raw.answers import Heads
from trainkit.workflows.export.raw.check import check, made_up_records
from trainkit.workflows.export.raw.int8 import scores_of, write_int8
from trainkit.workflows.export.raw.wrap import wrap

OPSET = 20  # the first with regular expressions

_PROGRAM = Path(__file__).parent / "assets" / "predict.py"
_CELLS = ("number", "date", "category")
_READERS = {  # the program's, with the kinds of input that each reads and the keys that it needs
    "table": (_CELLS, {"numbers", "categories", "missing"}),
    "text": (("text",), {"token_pattern", "num_subwords"}),
    "image": (("image",), {"shape", "mean", "std"}),
}


class RawExport:
    """Refuses, when it is made, what it could not finish."""

    def __init__(self, trained: Trained, int8: bool) -> None:
        parts, self.trained = parts_of_trained(trained), trained
        task, name = parts.task, f"the task {trained.config['data']['type']}"
        head = head_of(task)
        if not isinstance(task, DescribesInputs) or not isinstance(task, Exportable):
            raise _refusal(f"{name}, which does not describe how it reads a record")
        if not isinstance(head, ClassHead | SetHead | NumberHead | ColumnsHead):
            raise _refusal(f"{name}, which predicts {head.kind if head else 'a text'}")
        self.heads: Heads = head.heads if isinstance(head, ColumnsHead) else {"": head}
        self.inputs = task.inputs()
        self._encoder: Any = task.encoder if isinstance(task, TakesEncoder) else None
        if isinstance(trained.model, WrapsNetwork):
            self.reader = f"pretrained_{self.inputs[0].kind}"
        else:
            self.reader = _reader_for({} if parts.brings_encoder else task.description(), self.inputs, name)
        if int8 and "dev" not in task.splits:
            raise InputError("--int8 scores the result on dev, and this run has none; add data.dev=FILE")
        self._on_dev = trained.evaluate()["metrics"] if int8 else None

    def finish(self, file: Path, rows: Rows) -> Rows:
        """From the plain export in this file. Of its rows, those about its inputs and outputs no longer hold."""
        traced = json.loads(Path(f"{file}.json").read_bytes())
        checked, files, scores = rows[len(end_rows(traced)) :], [file], []
        if self._on_dev is not None:
            files.append(file.with_suffix(".int8.onnx"))
            write_int8(*files)
            scores = scores_of(files[1], self.trained, self.heads, self._on_dev)
        table = [(one.name, str(one.kind)) for one in self.inputs if one.kind in _CELLS]
        encoding = self._encoding(traced["encoding"], file.parent)
        for one in files:
            ends = wrap(one, traced, self.heads, table)
            write_description(one, ends | {"task": traced["task"], "reader": self.reader, "encoding": encoding})
        program = file.with_name(_PROGRAM.name)
        source = _PROGRAM.read_text("utf-8").replace('"model.onnx"', json.dumps(file.name, ensure_ascii=False))
        program.write_text(source, "utf-8")
        model = runpy.run_path(str(program))["Model"](file)
        records = made_up_records(self.inputs, traced["encoding"])
        return [*end_rows(ends), *checked, *check(model, self.trained, records, self.heads), *scores]

    def _encoding(self, traced: Description, folder: Path) -> Description:
        """What the program needs. The rest is in the graph."""
        encoding: dict[str, Any] = {"columns": [one.name for one in self.inputs]}
        if self.reader == "table":
            offsets = {part["column"]: part["utc_offset"] for part in traced["numbers"] if part["part"]}
            return encoding | {"missing": traced["missing"], "utc_offsets": offsets}
        if self.reader == "pretrained_text":
            from tokenizers import Tokenizer

            tokenizer = Tokenizer.from_file(path := str(folder / "tokenizer.json"))
            tokenizer.enable_truncation(traced["max_length"])
            tokenizer.save(path)
            encoding["padding"] = self._encoder.state["padding"]
        decided = ("labels", "label_columns", "label_type", "thresholds", "offset")
        return {key: value for key, value in traced.items() if key not in decided} | encoding


def _reader_for(encoding: Description, inputs: Sequence[Input], task: str) -> str:
    for reader, (kinds, keys) in _READERS.items():
        if encoding.keys() >= keys:
            if others := [f"{one.name!r} ({one.kind})" for one in inputs if one.kind not in kinds]:
                raise _refusal(f"a {reader} with the input {listed(others)}")
            return reader
    raise _refusal(f"{task} with an encoder that is not trainkit's")


def _refusal(what: str) -> InputError:
    return InputError(f"--raw cannot export {what}; use `trainkit serve`, or leave --raw out")
