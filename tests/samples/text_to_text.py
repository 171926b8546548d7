"""A number and a word, to be answered with the word's partner."""

import json
import random

MODELS = [{"type": "seq2seq", "embedding_dim": 16, "num_encoder_layers": 1, "num_decoder_layers": 1, "num_heads": 2}]
PARTNERS = {"tick": "to", "ding": "do", "up": "no"}


def write(folder):
    generator, data = random.Random(0), {"type": "text_to_text", "num_generations": 1}
    data |= {"source_column": "source", "target_column": "target"}
    for split, size in {"train": 60, "dev": 12, "test": 12}.items():
        cases = [(generator.randrange(10), generator.choice(list(PARTNERS))) for _ in range(size)]
        rows = [{"source": f"{number} {word}", "target": f"{PARTNERS[word]}{number}"} for number, word in cases]
        path = folder / f"{split}.jsonl"
        path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        data[split] = str(path)
    return data
