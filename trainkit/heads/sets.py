"""From a score for each label to the set of those that apply."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from trainkit.heads.decisions import Decisions
from trainkit.heads.fitting import Asked, fitted_line
from trainkit.heads.head import Outcome, Pair, logits_of


class SetHead:
    """Any number of labels a sample. The model's scores are added to `priors`, each label's log-odds in train."""

    kind = "set"

    def __init__(self, names: Sequence[str], priors: Sequence[float], asked: Asked) -> None:
        self.names, self.priors, self.size = names, torch.tensor(priors), len(names)
        self.decisions = Decisions(asked, list(names))

    def scaled(self, scores: Tensor) -> Tensor:
        return scores.float() + self.priors.to(scores.device)

    def fit(self, scores: Tensor, target: Tensor) -> None:
        def total_loss(logits: Tensor) -> Tensor:
            return functional.binary_cross_entropy_with_logits(logits, target.double(), reduction="sum")

        if self.decisions.asked.calibrate:
            self.decisions.line = fitted_line(scores, self.size, total_loss)
        self.decisions.fit_cuts(self.decisions.calibrated(scores), target.bool())

    def description(self) -> dict[str, Any]:
        return {"label_type": self.kind, "thresholds": self.decisions.thresholds() or dict.fromkeys(self.names, 0.5)}

    def decode(self, output: Any) -> list[dict[str, Any]]:
        scores = logits_of(output).cpu().float()
        return [
            {"prediction": self._named(picks), "probabilities": dict(zip(self.names, row, strict=True))}
            for picks, row in zip(self.decisions.are_above(scores).tolist(), scores.sigmoid().tolist(), strict=True)
        ]

    def outcomes(self, output: Any, target: Tensor) -> Iterator[Outcome]:
        scores, target = logits_of(output).cpu().float(), target.cpu()
        picks = self.decisions.are_above(scores)
        badness = ((scores.sigmoid() - target).abs() * (picks != target.bool())).sum(1)
        for wanted, picked, bad in zip(target.tolist(), picks.tolist(), badness.tolist(), strict=True):
            true, predicted = self._named(wanted), self._named(picked)
            yield Outcome(true, predicted, bad, _pairs(true, predicted))

    def chances(self, output: Any, target: Tensor) -> tuple[Tensor, Tensor]:
        """Each label's log-odds, and whether it applies, both as (samples, labels)."""
        return logits_of(output).cpu().float(), target.cpu().bool()

    def _named(self, picks: list[Any]) -> list[str]:
        return list(compress(self.names, picks))


def _pairs(true: list[str], predicted: list[str]) -> list[Pair]:
    """A label is found, missed or made up. Where just one is missed and one made up, the two were confused."""
    found: list[Pair] = [(name, name) for name in true if name in predicted]
    missed, made_up = [name for name in true if name not in predicted], [name for name in predicted if name not in true]
    if len(missed) == len(made_up) == 1:
        return [*found, (missed[0], made_up[0])]
    return [*found, *((name, None) for name in missed), *((None, name) for name in made_up)]
