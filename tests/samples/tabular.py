"""Fruit, told apart by weight and colour, with some cells missing."""

import random

MODELS = [
    {"type": "tabular_mlp", "hidden": [16], "embedding_dim": 4},
    {"type": "tabular_ensemble", "members": 2, "width": 8, "trees": 8},
]


def write(folder):
    generator, data = random.Random(0), {"type": "tabular", "label": "fruit"}
    for split, size in {"train": 60, "dev": 20, "test": 20}.items():
        rows = ["weight,colour,fruit,age"]
        for number in range(size):
            fruit, weight, colours = [("apple", 150, ["green", "red"]), ("plum", 60, ["blue", "red"])][number % 2]
            age = generator.randrange(9) if number % 7 else ""
            rows.append(f"{generator.gauss(weight, 10):.1f},{generator.choice(colours)},{fruit},{age}")
        (folder / f"{split}.csv").write_text("\n".join(rows) + "\n")
        data[split] = str(folder / f"{split}.csv")
    return data
