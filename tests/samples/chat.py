"""A word, which the assistant answers with its partner."""

import json
import random

MODELS = []
PARTNERS = {"tick": "tock", "ding": "dong", "up": "down"}


def write(folder, task="chat"):
    generator, data = random.Random(0), {"type": task, "max_new_tokens": 6, "num_generations": 1}
    for split, size in {"train": 40, "dev": 8, "test": 8}.items():
        words = generator.choices(list(PARTNERS), k=size)
        rows = [{"prompt": f"{generator.randrange(99)} {word}", "completion": PARTNERS[word]} for word in words]
        if task == "preference":
            rows = [{"prompt": row["prompt"], "chosen": row["completion"], "rejected": "no!"} for row in rows]
        path = folder / f"{split}.jsonl"
        path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        data[split] = str(path)
    return data
