"""How long large tables take to load and to predict on, here and in another checkout, on Linux.

    python -m benchmarks.large_tables.loading OTHER_CHECKOUT FOLDER [ROWS_TO_COMPARE]

Each figure is the CPU time of a process that trains for one step, or predicts, less the same for a file of 1,000 rows.
FOLDER keeps the generated files.
"""

import os
import shutil
import sys
import time
from functools import partial
from pathlib import Path

from benchmarks.forked import HERE, Cost, command, cost

ROWS, FEW, DEV = 1_000_000, 1000, 200


def table(kind: str, size: int) -> str:
    def write() -> None:
        from benchmarks.large_tables import files

        files.write(path, getattr(files, kind), size)

    if not (path := Path(f"{kind}_{size}.csv")).exists():
        cost(write, Path())
    return path.name


def run(checkout: Path, *arguments: str) -> Cost:
    return cost(partial(command, *arguments), Path(), checkout=checkout)


def train(checkout: Path, kind: str, size: int, *, is_warm: bool = False, out: str = "run") -> Cost:
    for folder in (out, *([] if is_warm else ["cache"])):
        shutil.rmtree(folder, ignore_errors=True)
    data = f"data: {{type: tabular, train: {table(kind, size)}, dev: {table(kind, DEV)}, batch_size: 512}}"
    Path("run.yaml").write_text(f"{data}\nmodel: tabular_mlp\ntrainer: {{out: {out}, max_steps: 1}}")
    return run(checkout, "train", "run.yaml")


def predict(checkout: Path, size: int) -> Cost:
    return run(checkout, "predict", "model", table("plain", size), "--output", "out.csv")


def with_libraries(name: str) -> None:
    import numpy as np
    import pandas  # noqa: F401
    import pyarrow.csv
    from sklearn.preprocessing import OrdinalEncoder, QuantileTransformer

    start = time.process_time()
    read = pyarrow.csv.read_csv(name)
    for transformer, letter in ((QuantileTransformer(), "x"), (OrdinalEncoder(), "c")):
        columns = [read[column].to_numpy() for column in read.column_names if column.startswith(letter)]
        transformer.fit_transform(np.column_stack(columns))
    print(f"| pyarrow and scikit-learn, {name} | {time.process_time() - start:.2f} s | |", flush=True)


def show(title: str, found: Cost, base: Cost) -> None:
    print(f"| {title} | {found.seconds - base.seconds:.2f} s | {found.peak:.0f} MB |", flush=True)


def main(other: Path, compared: int) -> None:
    """`compared` is the number of rows for which the other checkout runs; those of the wide table follow from it."""
    checkouts, nothing = {"here": HERE, "other": other}, Cost(0, 0, 0, "")
    for name, checkout in checkouts.items():
        train(checkout, "plain", FEW, out="model")  # compiles the modules; the other's is the model to predict with
        show(f"{name}, whole run of {FEW:,} rows", base := train(checkout, "plain", FEW), nothing)
        if checkout == HERE:
            show(f"here, {ROWS // 10:,} rows", train(HERE, "plain", ROWS // 10), base)
            show(f"here, {ROWS:,} rows", train(HERE, "plain", ROWS), base)
            show(f"here, {ROWS:,} rows, warm", train(HERE, "plain", ROWS, is_warm=True), base)
            print(cost(partial(with_libraries, table("plain", ROWS)), Path(), "scikit-learn,").line, flush=True)
    for name, checkout in checkouts.items():
        base = predict(checkout, FEW)
        for size in sorted({compared, ROWS if checkout == HERE else compared}):
            show(f"{name}, predict, {size:,} rows", predict(checkout, size), base)
    for name, checkout in checkouts.items():
        base = train(checkout, "messy", FEW)
        for size in sorted({compared, ROWS if checkout == HERE else compared}):
            show(f"{name}, messy, {size:,} rows", train(checkout, "messy", size), base)
    for name, checkout in checkouts.items():
        size, base = FEW + max(FEW, compared * 13 // 2000), train(checkout, "wide", FEW)
        show(f"{name}, wide, {size:,} rows (and {base.seconds:.1f} s for {FEW:,})", train(checkout, "wide", size), base)


if __name__ == "__main__":
    other_checkout = Path(sys.argv[1]).absolute()
    Path(sys.argv[2]).mkdir(exist_ok=True)
    os.chdir(sys.argv[2])
    main(other_checkout, int(sys.argv[3]) if sys.argv[3:] else ROWS)
