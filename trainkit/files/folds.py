"""The folder of a cross-validation: its record, and the run of each fold."""

import json
from contextlib import suppress
from pathlib import Path

from trainkit.errors import InputError
from trainkit.files.writing import write_text

RECORD, OUT_OF_FOLD = "cv.json", "out_of_fold.csv"
HELD_OUT = "held_out"
"""The split on which a fold's run is scored."""
MOST_FOLDS = 1000


def holds_folds(folder: Path) -> bool:
    return folder.is_dir() and (folder / RECORD).is_file()


def write_record(folder: Path, num_folds: int) -> None:
    write_text(folder / RECORD, json.dumps({"format": 1, "folds": num_folds}) + "\n")


def fold_folders(folder: Path) -> list[Path]:
    """Where the record says that the runs are, or will be."""
    with suppress(OSError, ValueError, RecursionError, KeyError, TypeError):
        record = json.loads((folder / RECORD).read_bytes())
        if record["format"] == 1 and 2 <= record["folds"] <= MOST_FOLDS:
            return [folder / f"fold-{number + 1}" for number in range(record["folds"])]
    raise InputError(f"{folder / RECORD} is damaged, or from a later trainkit")
