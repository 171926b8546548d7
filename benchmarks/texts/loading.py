"""How long many short texts take to load and to predict on, here and in another checkout, on Linux.

    python -m benchmarks.texts.loading OTHER_CHECKOUT [ROUNDS]

Each figure is CPU time up to the first step, or to the last prediction, less the same for a file of 1,000 rows.
"""

import shutil
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.texts.files import write_labeled
from benchmarks.texts.processes import HERE, TRAINKIT, Cost, cost

ROWS, PREDICTED, FEW = 500_000, 100_000, 1000

# The same job: read, count tokens, number the 50,000 commonest. Its tokens are the ASCII ones, which take less work.
_DATASETS = r"""
import collections, re, sys
import datasets
datasets.disable_progress_bars()
tokenize = re.compile(r"\w+|[!-~]").findall
rows = datasets.Dataset.from_csv(sys.argv[1], cache_dir="cache", keep_default_na=False)
rows = rows.map(lambda batch: {"tokens": [tokenize(text.casefold()) for text in batch["text"]]}, batched=True)
try:
    known = open(f"cache/{sys.argv[1]}.words").read().split()
except FileNotFoundError:
    counts = collections.Counter(token for batch in rows.iter(10_000) for text in batch["tokens"] for token in text)
    known = [token for token, _ in counts.most_common(50_000)]
    open(f"cache/{sys.argv[1]}.words", "w").write(" ".join(known))
numbers = {token: number for number, token in enumerate(known, 1)}
encode = lambda texts: {"ids": [[numbers.get(token, 0) for token in text] for text in texts]}
rows = rows.map(encode, batched=True, input_columns="tokens")
print("ready", rows[0]["ids"])
"""


def _training(folder: Path, checkout: Path, name: str) -> Cost:
    shutil.rmtree(folder / "run", ignore_errors=True)
    data = f"data: {{type: text_classification, train: {name}, dev: dev.csv, batch_size: 20}}"
    (folder / "run.yaml").write_text(f"{data}\ntrainer: {{out: run, print_every_step: 1}}")
    return cost(TRAINKIT, "train", "run.yaml", until=r"step +1\b", folder=folder, checkout=checkout)


def _predicting(folder: Path, checkout: Path, name: str) -> Cost:
    arguments = "predict", "model", name, "--output", "out.csv"
    return cost(TRAINKIT, *arguments, until="wrote", folder=folder, checkout=checkout)


def _with_datasets(folder: Path, name: str) -> Cost:
    return cost(_DATASETS, name, until="ready", folder=folder)


def main(other: Path, rounds: int) -> None:
    """The slow sides run in the first round only."""
    costs: dict[str, list[Cost]] = defaultdict(list)

    def measure(title: str, run: Callable[[str], Cost], *names: str, is_cached: bool = False) -> None:
        shutil.rmtree(folder / "cache", ignore_errors=True)
        base = run(f"{FEW}.csv")
        print(f"{title}, {FEW}.csv: {base.seconds:.2f} s", file=sys.stderr)
        for name in names:
            for state in (", cold", ", warm") if is_cached else ("",):
                whole = run(name)
                costs[key := f"{title}, {name}{state}"].append(whole._replace(seconds=whole.seconds - base.seconds))
                print(f"{key}: {costs[key][-1].seconds:.2f} s, {whole.megabytes:.0f} MB", file=sys.stderr)

    with tempfile.TemporaryDirectory() as temporary:
        folder, large = Path(temporary), (f"{ROWS}.csv", f"{ROWS}.txt")
        tenth, predicted = f"{ROWS // 10}.csv", f"{PREDICTED}.csv"
        for name in (*large, tenth, predicted, f"{FEW}.csv"):
            write_labeled(folder / name, int(Path(name).stem))
        write_labeled(folder / "dev.csv", 200, seed=1)
        data = f"data: {{type: text_classification, train: {tenth}}}"
        (folder / "model.yaml").write_text(f"{data}\ntrainer: {{out: model, max_steps: 20}}")
        cost(
            "import trainkit; trainkit.train('model.yaml'); print('ready')",
            until="ready",
            folder=folder,
            checkout=other,
        )
        for number in range(rounds):
            measure("here", partial(_training, folder, HERE), *large, tenth, is_cached=True)
            if not number:
                measure("other", partial(_training, folder, other), *large)
                measure("datasets", partial(_with_datasets, folder), large[0], is_cached=True)
                measure("predict other", partial(_predicting, folder, other), predicted)
                measure("predict here", partial(_predicting, folder, HERE), predicted, large[0])
    for key, found in costs.items():
        seconds, megabytes = map(statistics.median, zip(*found, strict=True))
        print(f"| {key} | {seconds:.2f} s | {megabytes:.0f} MB |")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), int(sys.argv[2]) if sys.argv[2:] else 3)
