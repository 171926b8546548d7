"""Runs that record the batches that their model gets."""

import torch
from torch import nn

from tests.support import toy_trainer


class Spy(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = nn.Parameter(torch.ones(())), []

    def forward(self, values):
        self.seen.append(values.tolist())
        return self.weight * values

    def loss(self, output, target):
        return output


def seen(data, stop_at=None, **options):
    """The batches that a run gets. With `stop_at`, a new Trainer takes over from a checkpoint after that step."""
    model = Spy()
    if stop_at:
        toy_trainer(model, data(), out="run", **options | {"max_steps": stop_at}).run()
    toy_trainer(model, data(), out=stop_at and "run", **options).run(resume=bool(stop_at))
    return model.seen
