"""Made-up tables, the same each time."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

_CELLS_AT_ONCE = 2**22


def plain(draw: np.random.Generator, size: int) -> dict[str, pa.Array]:
    """Eight numbers, four categories and a label."""
    numbers = {f"x{n}": pa.array(draw.normal(0, 10 ** (n % 3), size).round(4)) for n in range(8)}
    categories = {f"c{n}": _picked(draw, size, [f"k{k}" for k in range(3 * 4**n)]) for n in range(4)}
    return numbers | categories | {"label": _picked(draw, size, ["no", "yes"])}


def messy(draw: np.random.Generator, size: int) -> dict[str, pa.Array]:
    """The same with two amounts of money, a date with the day first, and NA among the numbers."""
    columns = plain(draw, size)
    for name in ("x0", "x1"):
        columns[name] = pa.array([f"${amount:,.2f}" for amount in draw.lognormal(6, 1.5, size).tolist()])
    days = np.arange("2015-01-01", "2025-01-01", dtype="datetime64[D]").tolist()
    columns["x2"] = _picked(draw, size, [f"{day:%d/%m/%Y}" for day in days])
    for name in ("x3", "x4", "x5"):
        columns[name] = pc.if_else(draw.random(size) < 0.05, "NA", columns[name].cast(pa.string()))
    return columns


def wide(draw: np.random.Generator, size: int) -> dict[str, pa.Array]:
    """1,999 numbers and a label."""
    numbers = {f"x{n}": pa.array(draw.normal(size=size).round(4)) for n in range(1999)}
    return numbers | {"label": _picked(draw, size, ["no", "yes"])}


def write(path: Path, make: Callable[[np.random.Generator, int], dict[str, pa.Array]], size: int) -> Path:
    if path.exists():
        return path
    draw = np.random.default_rng(size)
    names = list(make(draw, 1))
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="needed" if make is messy else "none")
    with path.with_suffix(".part").open("wb") as file:
        file.write(("Sales by day\n\n" * (make is messy) + ",".join(names) + "\n").encode())
        for start in range(0, size, step := _CELLS_AT_ONCE // len(names)):
            pyarrow.csv.write_csv(pa.table(make(draw, min(step, size - start))), file, options)
    return path.with_suffix(".part").rename(path)


def _picked(draw: np.random.Generator, size: int, values: list[str]) -> pa.Array:
    return pa.array(values).take(draw.integers(len(values), size=size))
