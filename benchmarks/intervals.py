"""How often the 95% intervals of `eval --interval` hold the true score, over 200 simulated samples of 200 rows.

    python benchmarks/intervals.py

The model passes its input on, and its true score is that on two million rows.
"""

from collections import Counter

import torch
from torch import nn
from torch.utils.data import TensorDataset

import trainkit
from trainkit.inference.intervals import intervals

NUM_SAMPLES, NUM_ROWS = 200, 200


def two_classes(size: int, generator: torch.Generator) -> TensorDataset:
    labels = (torch.rand(size, generator=generator) < 0.35).long()
    scores = torch.randn(size, generator=generator) + 1.5 * labels - 0.9
    return TensorDataset(torch.stack([0 * scores, 1.5 * scores], 1), labels)


def numbers(size: int, generator: torch.Generator) -> TensorDataset:
    predictions = torch.randn(size, generator=generator)
    return TensorDataset(predictions, predictions + 0.7 * torch.randn(size, generator=generator))


if __name__ == "__main__":
    for draw, loss, metrics in [(two_classes, "cross_entropy", ["accuracy", "auroc"]), (numbers, "mse", ["rmse"])]:
        generator, held = torch.Generator().manual_seed(1), Counter[str]()
        evaluator = trainkit.Evaluator(nn.Identity(), loss=loss, metrics=metrics, batch_size=100_000, device="cpu")
        truth = evaluator.run(draw(2_000_000, generator))["metrics"]
        for _ in range(NUM_SAMPLES):
            rows = draw(NUM_ROWS, generator)
            for name, ends in intervals(evaluator._eval_loop, rows, evaluator.run(rows)).items():
                held[name] += bool(ends) and ends[0] <= truth[name] <= ends[1]
        for name in (name for name, score in truth.items() if score is not None):
            print(f"{draw.__name__}, {name}: {held[name] / NUM_SAMPLES:.1%}")
