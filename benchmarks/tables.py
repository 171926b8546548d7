"""Runs `trainkit init` and `trainkit train`, unedited, beside default CatBoost and LightGBM on ten public tables.

    pip install catboost lightgbm pandas
    TRAINKIT_DATA=path/to/data python benchmarks/tables.py concrete ames

Without a name it runs all ten. Every fifth row, from the first, is test. The error is log loss for classes and RMSE for
numbers. All run in this process on one thread, and CPU seconds are those of reading the training rows and fitting.
"""

import argparse
import contextlib
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import catboost
import lightgbm
import numpy as np
import pandas as pd
import torch

import trainkit
from trainkit import cli

_ADULT = (
    "age,workclass,fnlwgt,education,education_num,marital_status,occupation,relationship,race,sex,"
    "capital_gain,capital_loss,hours_per_week,native_country,income"
)


@dataclass(frozen=True)
class Table:
    file: str
    label: str
    has_classes: bool
    header: str | None = None  # for a file that has none


TABLES = {
    "card_default": Table("tables/card_default.csv", "default", True),
    "german_credit": Table("tables/german_credit.csv", "default", True),
    "employee": Table("tables/employee.csv", "left", True),
    "letters": Table("tables/letters.csv", "letter", True),
    "mammography": Table("tables/mammography.csv", "class", True, "a,b,c,d,e,f,class"),
    "ames": Table("tables/ames.csv", "SalePrice", False),
    "diamond": Table("tables/diamond.csv", "Price", False),
    "concrete": Table("tables/concrete.csv", "strength", False),
    "adult": Table("adult/adult.data", "income", True, _ADULT),
    "california_housing": Table("california_housing/housing.csv", "median_house_value", False),
}

# From the folder with train.csv and test.csv: the CPU seconds, and each test row's number or probabilities by class.
Method = Callable[[Table, Path], tuple[float, Any]]


def split(table: Table, folder: Path) -> None:
    text = Path(os.environ.get("TRAINKIT_DATA", "data"), table.file).read_text("utf-8-sig")
    rows = [line for line in text.splitlines() if line.strip()]
    header = table.header or rows.pop(0)
    for name, part in {"train": [row for place, row in enumerate(rows) if place % 5], "test": rows[::5]}.items():
        (folder / f"{name}.csv").write_text("\n".join([header, *part, ""]), "utf-8")


def read(table: Table, path: Path) -> tuple[pd.DataFrame, pd.Series]:
    frame = pd.read_csv(path, skipinitialspace=True, dtype={table.label: str if table.has_classes else float})
    texts = frame.select_dtypes(exclude="number").columns
    frame[texts] = frame[texts].fillna("").astype("category")
    return frame.drop(columns=table.label), frame[table.label]


def trees(library: str, table: Table, folder: Path) -> tuple[float, Any]:
    start = time.process_time()
    inputs, labels = read(table, folder / "train.csv")
    if library == "CatBoost":
        kind = catboost.CatBoostClassifier if table.has_classes else catboost.CatBoostRegressor
        categories = list(inputs.select_dtypes("category"))
        model = kind(cat_features=categories, thread_count=1, verbose=False, allow_writing_files=False)
    else:
        model = (lightgbm.LGBMClassifier if table.has_classes else lightgbm.LGBMRegressor)(n_jobs=1, verbose=-1)
    model.fit(inputs, labels.astype(str) if table.has_classes else labels)
    seconds, test = time.process_time() - start, read(table, folder / "test.csv")[0]
    if not table.has_classes:
        return seconds, model.predict(test)
    return seconds, [dict(zip(model.classes_, row, strict=True)) for row in model.predict_proba(test)]


def ours(command: str, overrides: list[str], table: Table, folder: Path) -> tuple[float, Any]:
    """`init` sees the training rows alone, and so do `train` and `cv`."""
    start, config, out = time.process_time(), folder / f"{command}.yaml", folder / command
    run_command(folder, "init", folder / "train.csv", "--label", table.label, "--output", config)
    run_command(folder, command, config, *overrides, f"trainer.out={out}")
    seconds = time.process_time() - start
    with logged_in(folder):
        rows = list(trainkit.load(out).predict_file(folder / "test.csv", probabilities=table.has_classes))
    return seconds, [row["probabilities" if table.has_classes else "prediction"] for row in rows]


@contextlib.contextmanager
def logged_in(folder: Path) -> Any:
    with (folder / "log").open("a") as log, contextlib.redirect_stdout(log), contextlib.redirect_stderr(log):
        yield


def run_command(folder: Path, *words: object) -> None:
    try:
        with logged_in(folder):
            cli.main(list(map(str, words)))
    except SystemExit as end:
        if end.code:
            sys.exit((folder / "log").read_text())


def measure(method: Method, table: Table, folder: Path) -> dict[str, float]:
    seconds, predictions = method(table, folder)
    labels = read(table, folder / "test.csv")[1]
    if table.has_classes:
        of_truth = [row[label] for row, label in zip(predictions, labels, strict=True)]
        error = -np.log(np.clip(of_truth, 1e-15, 1)).mean()
    else:
        error = np.sqrt(np.square(np.asarray(predictions) - labels.to_numpy()).mean())
    return {"error": float(error), "seconds": seconds}


def summarize(results: dict[str, dict[str, dict[str, float]]], method: str) -> str:
    ratios = [result[method]["error"] / result["CatBoost"]["error"] for result in results.values()]
    own, theirs = (sum(result[name]["seconds"] for result in results.values()) for name in (method, "CatBoost"))
    return (
        f"{method} over CatBoost: geometric mean {statistics.geometric_mean(ratios):.3f}, worst {max(ratios):.2f},"
        f" wins {sum(ratio < 1 for ratio in ratios)} of {len(ratios)}, {own / theirs:.2f} times its {theirs:.0f} CPU s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", default=TABLES, help=", ".join(TABLES))
    parser.add_argument("--cv", action="store_true", help="measure the ensemble of `trainkit cv` too")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="an override, such as seed=1")
    parser.add_argument("--trees", type=Path, metavar="FILE", help="keeps the trees' results, so that they run once")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    peers: dict[str, Method] = {name: partial(trees, name) for name in ("CatBoost", "LightGBM")}
    commands = {"trainkit": "train"} | ({"trainkit cv": "cv"} if arguments.cv else {})
    overrides = ["trainer.threads=1", "trainer.device=cpu", *arguments.set]
    kept = json.loads(arguments.trees.read_text()) if arguments.trees and arguments.trees.exists() else {}
    results = {}
    for name in arguments.tables:
        with tempfile.TemporaryDirectory() as temporary:
            split(table := TABLES[name], folder := Path(temporary))
            kept[name] = kept.get(name) or {peer: measure(method, table, folder) for peer, method in peers.items()}
            if arguments.trees:
                arguments.trees.write_text(json.dumps(kept))
            own = {key: measure(partial(ours, word, overrides), table, folder) for key, word in commands.items()}
        results[name] = kept[name] | own
        for method, result in results[name].items():
            ratio = result["error"] / kept[name]["CatBoost"]["error"]
            print(
                f"{name:<20}{method:<12}{result['error']:10.5g}{ratio:7.3f}{result['seconds']:8.1f} CPU s", flush=True
            )
    for method in ("LightGBM", *commands):
        print(summarize(results, method))


if __name__ == "__main__":
    main()
