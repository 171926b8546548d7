"""torch's losses under short names, a contrastive loss, and `from_output`."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from trainkit.engine.scoring.reporter import report
from trainkit.engine.scoring.routing import parts_of
from trainkit.engine.scoring.shapes import ClassAxis, describe
from trainkit.errors import InputError, shown, suggest
from trainkit.heads.head import IGNORED
from trainkit.heads.quantiles import Levels, pinball_losses
from trainkit.registry import register
from trainkit.signature import FromFacts, about

CLASS_COUNTS = "class counts"
"""The fact of how often train has each class. It is costly, so it has a name that no parameter can ask for."""


def _in_class_order(given: Any, fact: Callable[[str], Any]) -> Any:
    if not isinstance(given, dict | str):
        return given
    names = fact("labels") or [str(number) for number in range(fact("num_classes") or 0)]
    if not names:
        raise InputError("the data does not say which classes there are; give a list, with one factor a class")
    if isinstance(given, dict):
        if unknown := [name for name in given if name not in names]:
            raise InputError(f"train has no label {shown(unknown[0])}; {suggest(unknown[0], names)}")
        return [given.get(name, 1.0) for name in names]
    if not (counts := fact(CLASS_COUNTS)):
        raise InputError("balanced needs the counts of train's classes, which are not known here; give the factors")
    mean = sum(counts) / sum(map(bool, counts))
    return [mean / count if count else 1.0 for count in counts] + [1.0] * (len(names) - len(counts))


Factor = Annotated[float, Field(ge=0)]
ClassWeights = Annotated[
    list[Factor] | dict[str, Factor] | Literal["balanced"] | None,
    FromFacts(_in_class_order),
    about("factors by label, as in {spam: 5}, or in the order of the classes"),
]
TorchWeights = Annotated[list[Factor] | None, about("a list here means class_weight")]
IgnoreIndex = Annotated[int, about("a target that is left out")]
ClassDim = Annotated[int | None, about("where the output has its classes; default: 1 or last, as fits")]
Positive = Annotated[float, Field(gt=0)]


@register("loss", "cross_entropy")
def cross_entropy(
    class_weight: ClassWeights = None,
    weight: TorchWeights = None,
    ignore_index: IgnoreIndex = -100,
    label_smoothing: Annotated[float, Field(ge=0, le=1)] = 0.0,
    class_dim: ClassDim = None,
) -> nn.Module:
    """Logits against class numbers, or against a probability per class."""
    weights = _tensor(class_weight or weight)
    return _along(nn.CrossEntropyLoss(weights, ignore_index=ignore_index, label_smoothing=label_smoothing), class_dim)


@register("loss", "nll")
def nll(
    class_weight: ClassWeights = None,
    weight: TorchWeights = None,
    ignore_index: IgnoreIndex = -100,
    class_dim: ClassDim = None,
) -> nn.Module:
    """Log-probabilities against class numbers."""
    return _along(nn.NLLLoss(_tensor(class_weight or weight), ignore_index=ignore_index), class_dim)


@register("loss", "bce_with_logits")
def bce_with_logits(
    pos_weight: Annotated[Positive | list[Positive] | None, about("a factor on the positive targets")] = None,
) -> nn.Module:
    """Binary cross entropy of logits, against targets from 0 to 1."""
    return nn.BCEWithLogitsLoss(pos_weight=_tensor(pos_weight))


@register("loss", "bce")
def bce() -> nn.Module:
    """Binary cross entropy of probabilities, against targets from 0 to 1."""
    return nn.BCELoss()


@register("loss", "mse")
def mse() -> nn.Module:
    """The mean squared error."""
    return nn.MSELoss()


@register("loss", "l1")
def l1() -> nn.Module:
    """The mean absolute error."""
    return nn.L1Loss()


@register("loss", "huber")
def huber(delta: Positive = 1.0) -> nn.Module:
    """Half the squared error up to delta, and linear beyond."""
    return nn.HuberLoss(delta=delta)


@register("loss", "smooth_l1")
def smooth_l1(beta: Annotated[float, Field(ge=0)] = 1.0) -> nn.Module:
    """The absolute error, rounded off below beta."""
    return nn.SmoothL1Loss(beta=beta)


@register("loss", "pinball")
class Pinball(nn.Module):
    """For quantile regression: an error costs its level if the prediction is too low, and 1 - level if too high."""

    def __init__(self, quantile_levels: Levels) -> None:
        super().__init__()
        self.levels = quantile_levels

    def forward(self, output: Any, target: Any) -> Tensor:
        return pinball_losses(output, target, self.levels)


@register("loss", "kl_div")
def kl_div(log_target: bool = False, reduction: Literal["batchmean", "mean"] = "batchmean") -> nn.Module:
    """The divergence of log-probabilities from the target's distribution."""
    return nn.KLDivLoss(reduction=reduction, log_target=log_target)


@register("loss", "poisson_nll")
def poisson_nll(log_input: bool = True, full: bool = False) -> nn.Module:
    """A log-rate against counts."""
    return nn.PoissonNLLLoss(log_input, full)


@register("loss", "soft_margin")
def soft_margin() -> nn.Module:
    """The logistic loss, against targets of -1 and 1."""
    return nn.SoftMarginLoss()


@register("loss", "info_nce")
class InfoNce(nn.Module):
    """Contrastive: of two embeddings for each sample, each must pick the other from all in the step's batch."""

    gather_batch = True

    def __init__(
        self,
        temperature: Annotated[Positive, about("what the similarities are divided by")] = 0.07,
        learn_temperature: Annotated[bool, about("train it too, from that value")] = False,
        symmetric: Annotated[bool, about("false: only the first embedding picks")] = True,
        normalize: Annotated[bool, about("false: dot products in place of cosines")] = True,
    ) -> None:
        super().__init__()
        self.temperature, self.symmetric, self.normalize = temperature, symmetric, normalize
        self.log_factor = nn.Parameter(torch.zeros(())) if learn_temperature else None

    def forward(self, output: Any, target: Any) -> Tensor:
        pair = list(output if isinstance(output, tuple | list) else parts_of(output).values())
        shapes = [it.shape if isinstance(it, Tensor) else () for it in pair]
        if len(pair) != 2 or len(shapes[0]) != 2 or shapes[0] != shapes[1]:
            raise InputError(f"info_nce takes two embeddings of shape (batch, width), not {describe(output)}", "loss")
        with torch.autocast(pair[0].device.type, enabled=False):  # a low temperature magnifies rounding
            pair = [it.to(torch.promote_types(it.dtype, torch.float32)) for it in pair]
            first, second = map(nn.functional.normalize, pair) if self.normalize else pair
            scores = first @ second.T / self.temperature
            if self.log_factor is not None:
                scores = scores / self.log_factor.exp()
            by_first = -scores.log_softmax(1).diagonal()
            return (by_first - scores.log_softmax(0).diagonal()) / 2 if self.symmetric else by_first


@register("loss", "token_nll")
class TokenNll:
    """The mean over target tokens, for a model that gives their log-probabilities in place of logits."""

    def __call__(self, output: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        if output.shape != target.shape:
            raise InputError(f"token_nll needs an output of the target's shape, not {describe(output)}", "loss")
        return -output.sum(), (target != IGNORED).sum()


@register("loss", "dpo")
class Dpo:
    """Direct preference optimization (Rafailov et al. 2023), on the log-ratios of a chosen and a rejected answer."""

    def __init__(
        self,
        beta: Annotated[Positive, about("a higher one keeps the model nearer to its reference")] = 0.1,
        label_smoothing: Annotated[float, Field(ge=0, lt=0.5), about("the share of pairs taken to be wrong")] = 0.0,
    ) -> None:
        self.beta, self.label_smoothing = beta, label_smoothing

    def __call__(self, output: Tensor, target: Any) -> Tensor:
        margin = self.beta * (output[:, 0] - output[:, 1])
        report({"reward_margin": margin})
        return nn.functional.softplus(-margin) + self.label_smoothing * margin


@register("loss", "from_output")
class FromOutput:
    """The loss that the model returns: its `loss` key or attribute, or else all of its output."""

    def __call__(self, output: Any, target: Any) -> Any:
        parts = parts_of(output)
        if "loss" in parts:
            return parts["loss"]
        if any(isinstance(part, Tensor) and part.dim() > 1 for part in parts.values()):
            raise InputError(f"the output {describe(output)} has no `loss`; name its key with `output`", "loss")
        return output


def _tensor(values: float | list[float] | dict[str, float] | str | None) -> Tensor | None:
    if isinstance(values, dict | str):
        raise InputError("without a config there are no labels to go by; give a list", "class_weight")
    return None if values is None else torch.tensor(values)


def _along(loss: nn.Module, class_dim: int | None) -> nn.Module:
    vars(loss)["class_axis"] = ClassAxis(class_dim)
    return loss
