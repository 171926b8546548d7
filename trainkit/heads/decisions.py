"""What the heads of classes and of sets share: probabilities that are calibrated, and thresholds on them."""

from typing import Any

import torch
from torch import Tensor

from trainkit.errors import listed, shown
from trainkit.heads.fitting import Asked, fitted_cut

_ENOUGH_POSITIVES = 5  # on dev, for a threshold


class Decisions:
    """`names` are the labels that have a threshold. `cuts` has them as log-odds, and `line` is the calibration."""

    def __init__(self, asked: Asked, names: list[str]) -> None:
        self.asked, self.names = asked, names
        self.reset()

    def reset(self) -> None:
        self.line: tuple[Tensor, Tensor] | None = None
        self.cuts = torch.full((len(self.names),), self.asked.first_cut, dtype=torch.float64)
        self.unmet: list[str] = []
        self.scarce: list[str] = []
        self.is_fitted = not self.asked.needs_dev

    def calibrated(self, scores: Tensor) -> Tensor:
        if self.line is None:
            return scores
        return scores.float() * self.line[0].to(scores.device) + self.line[1].to(scores.device)

    def are_above(self, log_odds: Tensor) -> Tensor:
        """From (samples, names)."""
        return log_odds.float() > self.cuts.float().to(log_odds.device)

    def fit_cuts(self, log_odds: Tensor, are_positive: Tensor) -> None:
        self.is_fitted = True
        if self.asked.fits_threshold:
            found = [fitted_cut(*pair, self.asked.threshold) for pair in zip(log_odds.T, are_positive.T, strict=True)]
            self.cuts = torch.tensor([cut for cut, _ in found], dtype=torch.float64)
            self.unmet = [name for name, (_, is_met) in zip(self.names, found, strict=True) if not is_met]
            counts = zip(self.names, are_positive.sum(0).tolist(), strict=True)
            self.scarce = [name for name, count in counts if 0 < count < _ENOUGH_POSITIVES]

    def thresholds(self) -> dict[str, float]:
        """As probabilities. Empty where none was asked for."""
        if self.asked.threshold is None:
            return {}
        if isinstance(self.asked.threshold, float):
            return dict.fromkeys(self.names, self.asked.threshold)
        return dict(zip(self.names, self.cuts.sigmoid().tolist(), strict=True))

    def remarks(self) -> list[str]:
        if not self.asked.fits_threshold:
            return []
        found = listed((f"{name} {value:.4g}" for name, value in self.thresholds().items()), 8)
        remarks = [f"threshold for {self.asked.threshold} on dev: {found}"]
        if self.unmet and self.asked.threshold == "best_f1":
            remarks.append(f"dev lacks {listed(map(shown, self.unmet))}, so the threshold there stays 0.5")
        elif self.unmet:
            remarks.append(
                f"no threshold gives {self.asked.threshold} on dev for {listed(map(shown, self.unmet))};"
                " the most precise one is used, or 0.5 where dev lacks the label"
            )
        if self.scarce:
            remarks.append(
                f"dev has fewer than {_ENOUGH_POSITIVES} rows of {listed(map(shown, self.scarce))}, so the threshold"
                " there is mostly luck; enlarge dev, or set data.threshold to a number"
            )
        return remarks

    def state_dict(self) -> dict[str, Any]:
        fitted = {"line": self.line and list(self.line), "cuts": self.cuts, "unmet": self.unmet, "scarce": self.scarce}
        return {"asked": self._question, **fitted} if self.is_fitted else {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """What was fitted for other options, which an override has changed, is left out."""
        self.reset()
        if state.get("asked") == self._question:
            self.line = (state["line"][0], state["line"][1]) if state["line"] else None
            self.cuts, self.unmet, self.is_fitted = state["cuts"].cpu(), state["unmet"], True
            self.scarce = state.get("scarce", [])

    @property
    def _question(self) -> list[Any]:
        return [str(self.asked.threshold), self.asked.calibrate, self.names]
