"""A variational autoencoder: no target, two logged terms, a KL warm-up, and sample images."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Vae(nn.Module):
    def __init__(self, num_features: int, width: int = 128, latent: int = 8) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(num_features, width), nn.ReLU(), nn.Linear(width, 2 * latent))
        self.decoder = nn.Sequential(nn.Linear(latent, width), nn.ReLU(), nn.Linear(width, num_features))
        self.latent = latent
        self.kl_weight = 1.0

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        mean, log_variance = self.encoder(pixels).chunk(2, dim=1)
        code = mean + torch.randn_like(mean) * (log_variance / 2).exp() if self.training else mean
        return {"pixels": pixels, "logits": self.decoder(code), "mean": mean, "log_variance": log_variance}

    def loss(self, output: dict[str, Tensor], target: None) -> dict[str, Tensor]:
        """One value a sample. `loss` is what is minimized, and the other keys are logged beside it."""
        errors = functional.binary_cross_entropy_with_logits(output["logits"], output["pixels"], reduction="none")
        mean, log_variance = output["mean"], output["log_variance"]
        kl = (mean.square() + log_variance.exp() - 1 - log_variance).sum(1) / 2
        return {"loss": errors.sum(1) + self.kl_weight * kl, "reconstruction": errors.sum(1), "kl": kl}


def write_samples(trainer, side: int = 8) -> None:
    """A grid of drawn digits, as a PGM image in the run folder."""
    if trainer.rank:  # with several processes, the first one writes
        return
    with torch.no_grad():
        codes = torch.randn(side * side, trainer.model.latent, device=trainer.device)
        digits = trainer.model.decoder(codes).sigmoid().view(side, side, 8, 8)
    grid = (255 * digits.permute(0, 2, 1, 3)).byte().cpu()  # (row, y, column, x)
    header = f"P5 {8 * side} {8 * side} 255\n".encode()
    (trainer.out / f"samples-{trainer.epoch}.pgm").write_bytes(header + grid.numpy().tobytes())
