"""Batches of several shapes, to trace a model with and to check the result on.

For a built-in task they are made up from what it has fitted, so that no data is needed.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from random import Random
from typing import Any

import numpy as np
import torch

from trainkit.data.columns.text.vocabulary import RESERVED
from trainkit.engine.batches.batch import Batch
from trainkit.engine.batches.datasets import is_indexable
from trainkit.engine.batches.loading import collate_parts
from trainkit.engine.devices.randomness import isolated
from trainkit.engine.options import Batching
from trainkit.errors import InputError
from trainkit.tasks.image_classification.task import ImageClassification
from trainkit.tasks.language_modeling.task import LanguageModeling
from trainkit.tasks.sentence_pair.task import SentencePair
from trainkit.tasks.sequence_labeling.task import SequenceLabeling
from trainkit.tasks.tabular.task import Tabular
from trainkit.tasks.text_classification.task import TextClassification
from trainkit.workflows.export.encodings import has_known_encoding

_SHAPES = ((3, 9), (1, 1), (2, 5), (7, 14), (16, 40), (1, 23), (2, 150))  # samples, and the length of the longest
_STRANGERS = ("Zyxwv", "1984", "QRS", "?")


def example_batches(task: Any, batching: Batching) -> list[Batch]:

    with isolated("export"):
        if has_known_encoding(task):
            made_up, random = _MADE_UP[type(task)], Random(0)
            lengths = example_lengths(random)
            groups = [[sample for length in group for sample in made_up(task, random, length)] for group in lengths]
        else:
            samples = _own_samples(task)
            groups = [list(itertools.islice(samples, size)) for size, _ in _SHAPES]
        return [collate_parts(group, batching, None)[0] for group in groups]


def example_lengths(random: Random) -> list[list[int]]:
    """Of each sample of each batch."""
    return [[longest, *(random.randint(1, longest) for _ in range(size - 1))] for size, longest in _SHAPES]


def _own_samples(task: Any) -> Iterator[Any]:
    """Spread over the dataset, which may be sorted by length, and round and round a short one."""
    split = "dev" if "dev" in task.splits else "train"
    try:
        dataset = task.dataset(split)
    except (OSError, InputError) as error:
        raise InputError(
            f"this export takes its example batches from data.{split}, which cannot be read: {error}\n"
            f"Override data.{split} to say where it is now"
        ) from error
    count = sum(size for size, _ in _SHAPES)
    if not is_indexable(dataset):
        return itertools.cycle(itertools.islice(dataset, count))
    return itertools.cycle(dataset[index] for index in Random(0).sample(range(len(dataset)), min(count, len(dataset))))


class _Encoded(Exception):
    """Ends a prediction before the model runs."""


def _encoded(task: Any, record: dict[str, Any]) -> list[Any]:
    """The samples that `predict` makes of a record."""
    found: list[Any] = []

    def keep(samples: Sequence[Any]) -> None:
        found.extend(samples)
        raise _Encoded

    with suppress(_Encoded):
        task.predict([record], keep)
    return found


def _words(task: Any, random: Random, length: int) -> list[str]:
    known = task.state_dict()["vocabulary"][len(RESERVED) :][:2000]
    return [random.choice(known if known and random.random() < 0.8 else _STRANGERS) for _ in range(length)]


def _texts(task: TextClassification | SentencePair, random: Random, length: int) -> list[Any]:
    words = _words(task, random, length)
    texts = [words, random.sample(words, random.randint(0, length))]
    return _encoded(task, {name: " ".join(text) for name, text in zip(task.texts.values(), texts, strict=False)})


def _sentence(task: SequenceLabeling, random: Random, length: int) -> list[Any]:
    length = min(length, task.max_length)
    values = zip(task.roles.features, task.state_dict()["symbols"][2:], strict=True)
    features = {name: random.choices([*known, "?"], k=length) for name, known in values}
    return _encoded(task, {task.roles.text: _words(task, random, length), **features})


def _prompt(task: LanguageModeling, random: Random, length: int) -> list[Any]:
    text = "".join(random.choices(task.state_dict()["characters"], k=length - 1))
    return _encoded(task, dict.fromkeys(task.asked.values(), text))


def _image(task: ImageClassification, random: Random, length: int) -> list[Any]:
    """Noise, which is coarse or fine once it is resized."""
    return _encoded(task, {"image": np.random.randint(0, 256, (length + 1, length + 3, 3), np.uint8)})


def _row(task: Tabular, random: Random, length: int) -> list[Any]:
    facts = task.encoder.facts()
    numbers = [random.choice(values) if random.random() < 0.9 else torch.nan for values in facts["quantiles"].tolist()]
    categories = [random.randrange(size) for size in facts["category_sizes"]]
    return [({"numbers": torch.tensor(numbers), "categories": torch.tensor(categories, dtype=torch.long)}, None)]


_MADE_UP: dict[type, Callable[[Any, Random, int], list[Any]]] = {
    TextClassification: _texts,
    SentencePair: _texts,
    SequenceLabeling: _sentence,
    LanguageModeling: _prompt,
    ImageClassification: _image,
    Tabular: _row,
}
