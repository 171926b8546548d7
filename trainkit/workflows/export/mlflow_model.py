"""`--format mlflow`: a checkpoint with trainkit's own code, as a model of MLflow's flavor `python_function`."""

import base64
import platform
import re
import shutil
from importlib.metadata import requires, version
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from trainkit.assembly.trust import named_code
from trainkit.config.load import stored_config
from trainkit.data.task import DescribesInputs, Predicts, head_of
from trainkit.engine.storage.checkpoint import is_sharded
from trainkit.engine.storage.run_folder import find_checkpoint
from trainkit.errors import InputError, listed
from trainkit.heads import ClassHead, ColumnsHead, SetHead
from trainkit.inference.frames import added_to
from trainkit.inference.load import load
from trainkit.inference.trained import parts_of_trained
from trainkit.notes import note
from trainkit.workflows.export.output import Rows
from trainkit.workflows.serve.limits import Limits, RefusedError
from trainkit.workflows.serve.rows import RowReader

_PACKAGE = Path(__file__).parents[2]
_DATA = "checkpoint.pt"


def write_mlflow(checkpoint: Path, file: Path) -> Rows:
    """trainkit goes along as code, since its name on PyPI is another project's. MLflow is not needed to write this."""
    path, stored = find_checkpoint(checkpoint)
    folder, otherwise = file.parent, "use `trainkit serve` or --format onnx"
    if code := [node.value for node in named_code(stored_config(stored["config"], path))]:
        raise InputError(f"--format mlflow cannot take your own code along ({listed(code)}); {otherwise}")
    if is_sharded(stored):
        raise InputError(f"--format mlflow copies a checkpoint, and {path} is in shards; {otherwise}")
    if path != checkpoint:
        note(f"using {path}, from step {stored['step']}")
    trained = load(path, ["trainer.device=cpu"])
    if not isinstance(task := parts_of_trained(trained).task, Predicts) or not isinstance(task, DescribesInputs):
        name = stored["config"]["data"]["type"]
        raise InputError(f"--format mlflow needs a task that describes its records, and {name} does not; {otherwise}")
    shutil.copyfile(path, folder / _DATA)
    shutil.copytree(_PACKAGE, folder / "code" / _PACKAGE.name, ignore=shutil.ignore_patterns("__pycache__"))
    is_pretrained = any(type(part).__module__.startswith("transformers.") for part in trained.model.modules())
    python, needed = platform.python_version(), _requirements(is_pretrained)
    environments = {"virtualenv": "python_env.yaml", "conda": "conda.yaml"}
    flavor = {"loader_module": __name__, "data": _DATA, "code": "code", "python_version": python, "env": environments}
    files = {
        file.name: {"flavors": {"python_function": flavor}},
        "python_env.yaml": {"python": python, "build_dependencies": ["pip"], "dependencies": ["-r requirements.txt"]},
        "conda.yaml": {"channels": ["conda-forge"], "dependencies": [f"python={python}", "pip", {"pip": needed}]},
    }
    for name, content in files.items():
        (folder / name).write_text(yaml.safe_dump(content), "utf-8")
    (folder / "requirements.txt").write_text("\n".join(needed) + "\n", "utf-8")
    return [("inputs", listed((f"{one.name} ({one.kind})" for one in task.inputs()), 24))]


def _requirements(is_pretrained: bool) -> list[str]:
    """trainkit's, at the versions that are installed. A build's own tag, such as +cpu, is not on PyPI."""
    own = [
        line
        for line in requires("trainkit") or ()
        if "extra ==" not in line or (is_pretrained and line.endswith(('"hf"', "'hf'")))
    ]
    names = dict.fromkeys(re.split(r"[^\w-]", line)[0] for line in own)
    return ["mlflow", *(f"{name}=={version(name).partition('+')[0]}" for name in names)]


class Served:
    """Reads rows as `trainkit serve` does, so an image comes in base64 and a request never names a file."""

    def __init__(self, checkpoint: str) -> None:
        self._trained = load(checkpoint)
        task: Any = parts_of_trained(self._trained).task
        self._reader = RowReader(task.inputs(), Limits(rows=10**9))
        heads = head.heads.values() if isinstance(head := head_of(task), ColumnsHead) else [head]
        self._has_probabilities = any(isinstance(one, ClassHead | SetHead) for one in heads)

    def predict(self, data: Any, params: Any = None) -> Any:
        """From a frame, or what one can be made of, to a frame with a column for each prediction and probability."""
        import pandas
        from mlflow.exceptions import MlflowException

        is_record = isinstance(data, dict) and not all(isinstance(_plain(cell), list) for cell in data.values())
        frame = pandas.DataFrame([data] if is_record else data)
        rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
        records = [{str(key): _plain(cell) for key, cell in row.items()} for row in rows]
        try:
            records = [row.record for row in self._reader.rows(records)]
            rows = self._trained.predict(records, probabilities=self._has_probabilities)
        except RefusedError as error:
            raise MlflowException.invalid_parameter_value(f"row {error.row}: {error.message}") from None
        except InputError as error:
            raise MlflowException.invalid_parameter_value(error.message) from None
        added = (added_to(row, set(record)) for row, record in zip(rows, records, strict=True))
        return pandas.DataFrame(list(added), frame.index)


def _plain(cell: Any) -> Any:
    """As JSON would hold it."""
    if isinstance(cell, bytes):
        return base64.b64encode(cell).decode()
    return cell.tolist() if isinstance(cell, np.ndarray | np.generic) else cell


def _load_pyfunc(path: str) -> Served:
    """MLflow calls this."""
    return Served(path)
