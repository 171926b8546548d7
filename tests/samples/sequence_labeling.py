"""Sentences in which names and places follow from the words."""

import random

_TINY = {"type": "bilstm_crf", "embedding_dim": 8, "num_filters": 8, "hidden_size": 8, "dropout": 0, "word_dropout": 0}
MODELS = [_TINY, _TINY | {"head": "softmax"}]

_PHRASES = [
    ["Ann NNP B-PER"],
    ["Bo NNP B-PER", "Lind NNP I-PER"],
    ["Oslo NNP B-LOC"],
    ["San NNP B-LOC", "Remo NNP I-LOC"],
    ["saw VBD O"],
    ["left VBD O", "early RB O"],
    ["and CC O"],
]


def write(folder):
    generator, data = random.Random(0), {"type": "sequence_labeling"}
    for split, size in {"train": 60, "dev": 20, "test": 20}.items():
        sentences = [generator.choices(_PHRASES, k=generator.randint(1, 6)) for _ in range(size)]
        path = folder / f"{split}.conll"
        path.write_text("\n".join("".join(f"{row}\n" for rows in phrases for row in rows) for phrases in sentences))
        data[split] = str(path)
    return data
