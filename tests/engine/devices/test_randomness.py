"""A step that fails is taken back, with the random numbers that it drew."""

import random

import numpy as np
import pytest
import torch

from tests.fixtures.toy import Net
from tests.support import assert_same_weights, toy_trainer


class Drawing(Net):
    """Draws from Python and NumPy from one step on, and may fail in a later one."""

    def __init__(self, first, fails_at=None):
        torch.manual_seed(0)
        super().__init__()
        self.first_draw, self.fails_at = first, fails_at

    def forward(self, points):
        output, step = super().forward(points), int(self.norm.num_batches_tracked)
        if step >= self.first_draw:
            output = output * (1 + random.gauss(0, 0.1) + np.random.normal(0, 0.1))
        if step == self.fails_at:
            raise KeyError("failed")
        return output


@pytest.mark.parametrize(("first", "resumes_at"), [(1, 13), (6, 13), (99, 13), (12, 5)])
def test_a_failed_run_resumes_to_the_same_bits_whenever_the_model_began_to_draw(first, resumes_at, capsys):
    options = {"max_steps": 16, "checkpoint_every": lambda trainer: trainer.step == 5}
    toy_trainer(whole := Drawing(first), out="whole", **options).run()
    with pytest.raises(KeyError):
        toy_trainer(Drawing(first, fails_at=14), out="run", **options).run()
    toy_trainer(resumed := Drawing(first), out="run", **options).run(resume=True)
    assert f"resuming from step {resumes_at}," in capsys.readouterr().err
    assert_same_weights(whole, resumed)
