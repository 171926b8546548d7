"""Clothing reviews: whether texts and columns together beat either alone, and CatBoost with its text features.

    pip install catboost pandas
    TRAINKIT_DATA=path/to/data python benchmarks/mixed.py [--seeds 1 2 3] [WAY]...

Every fifth row, from the first, is test. `Recommended IND` is predicted, and `Rating` is never an input.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import torch
from sklearn.metrics import log_loss, roc_auc_score

import trainkit
from trainkit.config.load import load_config

RECIPE = Path(__file__).resolve().parents[1] / "configs" / "clothing_reviews.yaml"
LABEL, TEXTS = "Recommended IND", ["Title", "Review Text"]
WAYS = {
    "together": [],
    "texts": [f"data.features={TEXTS}"],
    "columns": ["data.text=null", f"data.ignore={[*TEXTS, 'Rating']}", "trainer.epochs=12"],
    "two_labels": [f"data.label={[LABEL, 'Rating']}", "data.ignore=null"],
}


def with_trainkit(overrides: list[str]) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        trainkit.train(RECIPE, [*overrides, f"trainer.out={folder}/run"])
        rows = trainkit.load(Path(folder, "run")).predict_file(split="test", probabilities=True)
        return [row["probabilities"].get(LABEL, row["probabilities"])["1"] for row in rows]


def with_catboost(train, test, seed: int) -> list[float]:
    import catboost

    words = [name for name in train if train[name].dtype.kind not in "if"]
    first, second = (rows.drop(columns=[LABEL, "Rating"]).fillna(dict.fromkeys(words, "")) for rows in (train, test))
    model = catboost.CatBoostClassifier(thread_count=1, random_seed=seed, verbose=0, allow_writing_files=False)
    categories = [name for name in (*words, "Clothing ID") if name not in TEXTS]
    return model.fit(first, train[LABEL], cat_features=categories, text_features=TEXTS).predict_proba(second)[:, 1]


def main() -> None:
    import pandas as pd

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ways", nargs="*", default=[*WAYS, "catboost"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    options = parser.parse_args()
    torch.set_num_threads(1)
    files = load_config(RECIPE, []).value["data"].plain()
    train, test = (pd.read_csv(RECIPE.parent / files[split], index_col=0) for split in ("train", "test"))
    for way in options.ways:
        results = []
        for seed in options.seeds:
            start = time.process_time()
            found = with_trainkit([f"seed={seed}", *WAYS[way]]) if way in WAYS else with_catboost(train, test, seed)
            results.append(
                (log_loss(test[LABEL], found), roc_auc_score(test[LABEL], found), time.process_time() - start)
            )
        loss, auroc, seconds = map(statistics.mean, zip(*results, strict=True))
        each = ", ".join(f"{result[0]:.4f}" for result in results)
        print(f"| {way} | log loss {loss:.4f} ({each}) | AUROC {auroc:.4f} | {seconds:.0f} CPU seconds |", flush=True)


if __name__ == "__main__":
    main()
