"""Pairs whose second sentence repeats a part of the first, or denies it."""

import json
import random

WORDS = ["dog", "cat", "runs", "sleeps", "red", "old", "park", "home"]

MODELS = [{"type": "esim", "embedding_dim": 16, "hidden_size": 8}]


def write(folder):
    generator, data = random.Random(0), {"type": "sentence_pair"}
    for split, size in {"train": 60, "dev": 20, "test": 20}.items():
        rows = []
        for label in ["entailment", "contradiction"] * (size // 2):
            first = generator.sample(WORDS, generator.randint(2, 6))
            second = ["no"] * (label == "contradiction") + first[: generator.randint(1, 3)]
            rows.append(json.dumps({"sentence1": " ".join(first), "sentence2": " ".join(second), "gold_label": label}))
        (folder / f"{split}.jsonl").write_text("\n".join(rows) + "\n")
        data[split] = str(folder / f"{split}.jsonl")
    return data
