"""Reviews whose one telling word decides the label."""

import random

TELLING = {"good": ["fine", "great"], "bad": ["awful", "poor"]}
FILLERS = ["the", "film", "was", "plot", "quite", "and", "a", "story"]

MODELS = [
    {"type": "text_cnn", "embedding_dim": 16, "num_filters": 8},
    {"type": "text_bilstm", "embedding_dim": 16, "hidden_size": 8, "num_layers": 2},
    {"type": "ngram_bag", "embedding_dim": 8},
]


def write(folder):
    generator, data = random.Random(0), {"type": "text_classification"}
    for split, size in {"train": 60, "dev": 20, "test": 20}.items():
        rows = ["text,label"]
        for label in list(TELLING) * (size // 2):
            words = [generator.choice(TELLING[label]), *generator.choices(FILLERS, k=generator.randrange(6))]
            generator.shuffle(words)
            rows.append(f"{' '.join(words)},{label}")
        (folder / f"{split}.csv").write_text("\n".join(rows) + "\n")
        data[split] = str(folder / f"{split}.csv")
    return data
