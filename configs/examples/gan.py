"""A GAN: two optimizers, and an update step of its own."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus


class Gan(nn.Module):
    def __init__(self, num_features: int, width: int = 128, latent: int = 16) -> None:
        super().__init__()
        self.generator = nn.Sequential(
            nn.Linear(latent, width), nn.ReLU(), nn.Linear(width, num_features), nn.Sigmoid()
        )
        self.discriminator = nn.Sequential(nn.Linear(num_features, width), nn.LeakyReLU(0.2), nn.Linear(width, 1))
        self.latent = latent

    def forward(self, real: Tensor) -> dict[str, Tensor]:
        fake = self.generator(torch.randn(len(real), self.latent, device=real.device))
        return {"real": real, "fake": fake, "on_real": self.discriminator(real), "on_fake": self.discriminator(fake)}

    def loss(self, output: dict[str, Tensor], target: None) -> dict[str, Tensor]:
        return {
            "discriminator": softplus(-output["on_real"]) + softplus(output["on_fake"]),
            "generator": softplus(-output["on_fake"]),
        }


def alternate(step) -> None:
    """Each optimizer takes a step on the term of its own name."""
    for name in ("discriminator", "generator"):
        step.backward(name, loss=lambda batch, name=name: {name: step.model.loss(step.forward(batch), None)[name]})
        step.apply(name)


class MomentGap:
    """How far the mean and the spread of each drawn pixel are from the real ones."""

    higher_is_better = False

    def update(self, output: dict[str, Tensor], target: None) -> dict[str, list[Tensor]]:
        return {"real": [output["real"]], "fake": [output["fake"]]}

    def compute(self, totals: dict[str, list[Tensor]]) -> Tensor:
        real, fake = (torch.cat([batch.cpu() for batch in totals[key]]) for key in ("real", "fake"))
        return (real.mean(0) - fake.mean(0)).abs().mean() + (real.std(0) - fake.std(0)).abs().mean()
