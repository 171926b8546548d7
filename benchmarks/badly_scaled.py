"""An MLP whose layers want very different rates, though it computes what a well scaled one does."""

from torch import Tensor, nn


class BadlyScaled(nn.Module):
    """Each layer's weights start at 1 / gain of their usual size, and its output is multiplied by the gain."""

    def __init__(self, num_features: int, num_classes: int, gains: tuple[float, ...] = (0.03, 0.03, 30.0)) -> None:
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(num_features, 64), nn.Linear(64, 64), nn.Linear(64, num_classes)])
        self.gains = gains
        for layer, gain in zip(self.layers, gains, strict=True):
            for parameter in layer.parameters():
                parameter.data /= gain

    def forward(self, values: Tensor) -> Tensor:
        for number, (layer, gain) in enumerate(zip(self.layers, self.gains, strict=True)):
            values = gain * layer(values.tanh() if number else values)
        return values
