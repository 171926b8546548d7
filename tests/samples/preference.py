"""A word, whose partner is a better answer than a refusal."""

from functools import partial

from tests.samples import chat

MODELS = []
write = partial(chat.write, task="preference")
