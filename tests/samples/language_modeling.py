"""Short lines made of a few words."""

import random

GPT = {"type": "gpt", "embedding_dim": 16, "num_layers": 1, "num_heads": 2, "dropout": 0}
MODELS = [GPT | {"ngrams": 3, "ngram_buckets": 64}]


def write(folder):
    generator, data = random.Random(0), {"type": "language_modeling", "context_length": 16, "continuation_length": 8}
    for split, size in {"train": 60, "dev": 20, "test": 20}.items():
        lines = [" ".join(generator.choices(["tick", "tock", "ding", "dong"], k=3)) for _ in range(size)]
        path = folder / f"{split}.txt"
        path.write_text("".join(f"{line}.\n" for line in lines))
        data[split] = str(path)
    return data
