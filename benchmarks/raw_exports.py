"""Counts the test rows on which a raw ONNX export gives `predict`'s label, where there is no torch and no trainkit.

    TRAINKIT_DATA=path/to/data python benchmarks/raw_exports.py FOLDER

It trains Adult, TREC and Fashion-MNIST briefly, and installs onnxruntime, regex and Pillow into a new environment.
Each folder's own predict.py then gets the test file's cells and texts as they are written, and the images as PNG files.
What FOLDER already holds is not made again.
"""

import argparse
import gzip
import json
import os
import subprocess
import sys
import venv
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

import trainkit
from trainkit.workflows.export import export

CONFIGS = Path(__file__).parent.parent / "configs"
DATA = Path(os.environ.get("TRAINKIT_DATA", CONFIGS.parent / "data"))


def adult(folder: Path) -> Iterator[dict[str, str]]:
    """With the space after each comma. The first line is a comment."""
    names = yaml.safe_load((CONFIGS / "adult.yaml").read_bytes())["data"]["columns"]
    for line in filter(None, (DATA / "adult/adult.test").read_text("utf-8").splitlines()[1:]):
        yield dict(zip(names, line.split(","), strict=True))


def trec(folder: Path) -> Iterator[dict[str, str]]:
    header, *rows = (line.split("\t") for line in (DATA / "trec/test.tsv").read_text("utf-8").splitlines())
    return ({"text": row[header.index("text")]} for row in rows)


def fashion_mnist(folder: Path) -> Iterator[dict[str, str]]:
    content = gzip.decompress((DATA / "fashion_mnist/t10k-images-idx3-ubyte.gz").read_bytes())
    for number, pixels in enumerate(np.frombuffer(content, np.uint8, offset=16).reshape(-1, 28, 28)):
        Image.fromarray(pixels).save(file := folder / f"{number}.png")
        yield {"image": str(file)}


OVERRIDES = {
    adult: ["trainer.epochs=1", "data.threshold=best_f1", "data.calibrate=true"],
    trec: ["trainer.epochs=1"],
    fashion_mnist: ["trainer.max_steps=40", "data.dev=0.01"],
}


def bare_python(folder: Path) -> list[str | Path]:
    python = [folder / "bin" / "python", "-I"]
    if not folder.exists():
        venv.create(folder)
        install = [sys.executable, "-m", "pip", "--python", python[0], "install", "-q", "--no-compile"]
        subprocess.run([*install, "onnxruntime", "regex", "pillow"], check=True)
    for absent in ("torch", "trainkit"):
        if not subprocess.run([*python, "-c", f"import {absent}"], capture_output=True).returncode:
            sys.exit(f"{folder} has {absent}")
    return python


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    root = parser.parse_args().folder.absolute()
    python = bare_python(root / "environment")
    for read, overrides in OVERRIDES.items():
        name = read.__name__
        run, exported, inputs = (root / f"{name}{ending}" for ending in ("", "-exported", "-inputs"))
        if not run.exists():
            trainkit.train(CONFIGS / f"{name}.yaml", [*overrides, "~data.test", f"trainer.out={run}"])
        if not exported.exists():
            print(*(f"  {key}: {value}" for key, value in export(run, "onnx", exported, raw=True, int8=True)), sep="\n")
        inputs.mkdir(exist_ok=True)
        records = list(read(inputs))
        lines = "\n".join(map(json.dumps, records))
        printed = subprocess.check_output([*python, exported / "predict.py"], input=lines, text=True)
        wanted = trainkit.load(run).predict(records, probabilities=True)
        pairs = list(zip(map(json.loads, printed.splitlines()), wanted, strict=True))
        same = sum(one["prediction"] == other["prediction"] for one, other in pairs)
        gap = max(
            abs(p - other["probabilities"][key]) for one, other in pairs for key, p in one["probabilities"].items()
        )
        labels = len({one["prediction"] for one in wanted})
        print(
            f"{name}: {same:,} of {len(pairs):,} alike, in {labels} classes; probabilities within {gap:.1e}", flush=True
        )


if __name__ == "__main__":
    main()
