"""Scores a run of configs/pretrained/e2e.yaml on a part of E2E's test inputs, beside copying each input.

TRAINKIT_DATA=path/to/data python benchmarks/e2e.py runs/e2e/1 --every 10
"""

import argparse
import csv
import os
from collections import defaultdict
from pathlib import Path

import trainkit
from trainkit.metrics.texts import Bleu, Chrf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("--every", type=int, default=1, help="score one input in so many")
    arguments = parser.parse_args()
    references = defaultdict(list)
    with Path(os.environ.get("TRAINKIT_DATA", "data"), "e2e/testset_w_refs.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            references[row["mr"]].append(row["ref"])
    inputs = list(references)[:: arguments.every]
    written = [row["prediction"] for row in trainkit.load(arguments.run).predict([{"mr": text} for text in inputs])]
    print(f"{len(inputs)} inputs, such as {inputs[0]!r} -> {written[0]!r}")
    for name, texts in {"copying": inputs, "the model": written}.items():
        totals = Chrf().update(texts, [references[text] for text in inputs])
        print(f"{name:<10} chrF {Chrf().compute(totals):.1f}  BLEU {Bleu().compute(totals):.1f}")


if __name__ == "__main__":
    main()
