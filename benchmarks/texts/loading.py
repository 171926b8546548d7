"""How long many short texts take to load and to predict on, here and in another checkout, on Linux.

    python -m benchmarks.texts.loading OTHER_CHECKOUT [FOLDER]

Each figure is CPU time up to the first step, or to the last prediction, less the same for a file of 1,000 rows.
A FOLDER keeps the generated files for the next time.
"""

import re
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.forked import HERE, Cost, command, cost
from benchmarks.texts.files import write_labeled

FEW, TENTH, MANY, LINES = "1000.csv", "50000.csv", "500000.csv", "500000.txt"


def _load_with_datasets(name: str) -> None:
    """The same job: read, count the tokens, number the 50,000 commonest. Its tokenizer is the one for ASCII."""
    import datasets

    datasets.disable_progress_bars()
    tokenize, words = re.compile(r"\w+|[!-~]").findall, Path("cache", f"{name}.words")
    rows = datasets.Dataset.from_csv(name, cache_dir="cache", keep_default_na=False)
    if not words.exists():
        counts = Counter()
        for batch in rows.iter(10_000):
            counts.update(tokenize(" ".join(batch["text"]).casefold()))
        words.write_text(" ".join(token for token, _ in counts.most_common(50_000)))
    numbers = {token: number for number, token in enumerate(words.read_text().split(), 1)}

    def encode(texts: list[str]) -> dict[str, list[list[int]]]:
        return {"ids": [[numbers.get(token, 0) for token in tokenize(text.casefold())] for text in texts]}

    print("ready", rows.map(encode, batched=True, input_columns="text", new_fingerprint=name)[0]["ids"])


def _train(folder: Path, checkout: Path, name: str) -> Cost:
    shutil.rmtree(folder / "run", ignore_errors=True)
    data = f"data: {{type: text_classification, train: {name}, dev: dev.csv, batch_size: 20}}"
    (folder / "run.yaml").write_text(f"{data}\ntrainer: {{out: run, print_every_step: 1}}")
    return cost(partial(command, "train", "run.yaml"), folder, r"step +1\b", checkout)


def _predict(folder: Path, checkout: Path, name: str) -> Cost:
    return cost(partial(command, "predict", "model", name, "--output", "out.csv"), folder, "wrote", checkout)


def _show(title: str, run: Callable[[str], Cost], *names: str) -> None:
    """A name that comes again finds a warm cache."""
    base = run(FEW)
    print(f"| {title} | {FEW} | ({base.seconds:.2f} s) | {base.unmapped:.0f} MB |", flush=True)
    for place, name in enumerate(names):
        whole, state = run(name), ", warm" * (name in names[:place])
        print(
            f"| {title} | {name}{state} | {whole.seconds - base.seconds:.2f} s | {whole.unmapped:.0f} MB |", flush=True
        )


def main(other: Path, folder: Path) -> None:
    shutil.rmtree(folder / "cache", ignore_errors=True)
    if not (folder / "model").exists():
        for name in (FEW, TENTH, MANY, LINES):
            write_labeled(folder / name, int(Path(name).stem))
        write_labeled(folder / "dev.csv", 200, seed=1)
        data = f"data: {{type: text_classification, train: {TENTH}}}"
        (folder / "model.yaml").write_text(f"{data}\ntrainer: {{out: model, max_steps: 20}}")
        cost(partial(command, "train", "model.yaml"), folder, checkout=other)
    _show("train", partial(_train, folder, HERE), MANY, MANY, TENTH)
    _show("train, other", partial(_train, folder, other), MANY)
    _show("predict", partial(_predict, folder, HERE), TENTH)
    _show("predict, other", partial(_predict, folder, other), TENTH)
    _show("datasets", lambda name: cost(partial(_load_with_datasets, name), folder, "ready"), MANY, MANY)
    _show("train", partial(_train, folder, HERE), LINES, LINES)
    _show("train, other", partial(_train, folder, other), LINES)
    _show("predict", partial(_predict, folder, HERE), MANY)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]).absolute(), Path(sys.argv[2] if sys.argv[2:] else temporary).absolute())
