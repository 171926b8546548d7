"""A bidirectional LSTM over sentences that lie end to end, without padding."""

import torch
from torch import Tensor, nn

_MIN_GROUP_STEPS = 64  # a call costs about as much as this many steps of padding


class Groups:
    """Sentences of similar length, to be padded and run together.

    On a CPU, torch runs a packed sequence without its fused kernel, and one padded batch is half padding.
    Either takes about twice as long as a few groups do.
    """

    def __init__(self, lengths: Tensor) -> None:
        starts = lengths.cumsum(0) - lengths
        ordered, order = lengths.sort(descending=True, stable=True)
        self.shapes = _shapes(ordered.tolist(), tolerance=1 if lengths.is_cpu else 100)
        forward, backward, used = [], [], []
        for members, (time, _) in zip(order.split([size for _, size in self.shapes]), self.shapes, strict=True):
            steps = torch.arange(time, device=lengths.device)[:, None]
            last = lengths[members] - 1
            forward.append((starts[members] + steps.minimum(last)).flatten())
            backward.append((starts[members] + last - steps.minimum(last)).flatten())
            used.append((steps <= last).flatten())
        slots = torch.cat(used).nonzero()[:, 0]
        # For each direction: the token in each slot of the groups, and the slot of each token.
        self.directions = [(tokens, slots[tokens[slots].argsort()]) for tokens in map(torch.cat, (forward, backward))]


def _shapes(lengths: list[int], tolerance: int) -> list[tuple[int, int]]:
    """The (time, batch) of each group. A new one starts where that saves more padding than a call costs."""
    shapes = [(lengths[0], 0)]
    for place, length in enumerate(lengths):
        time, size = shapes[-1]
        if 3 * length < 2 * time and (time - length) * (len(lengths) - place) > tolerance * _MIN_GROUP_STEPS:
            shapes.append((length, 1))
        else:
            shapes[-1] = (time, size + 1)
    return shapes


class RaggedBiLstm(nn.Module):
    """One layer. Each direction has its padding at the end, where it changes no state that is used."""

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.directions = nn.ModuleList(nn.LSTM(input_size, hidden_size) for _ in range(2))

    def forward(self, inputs: Tensor, groups: Groups) -> Tensor:
        """From (tokens, input_size) to (tokens, 2 * hidden_size)."""
        outputs = []
        for lstm, (tokens, slots) in zip(self.directions, groups.directions, strict=True):
            parts = inputs.index_select(0, tokens).split([time * size for time, size in groups.shapes])
            states = [lstm(part.unflatten(0, shape))[0] for part, shape in zip(parts, groups.shapes, strict=True)]
            outputs.append(torch.cat([state.flatten(0, 1) for state in states]).index_select(0, slots))
        return torch.cat(outputs, 1)
