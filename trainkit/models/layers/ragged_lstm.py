"""A bidirectional LSTM over sentences of different lengths, which runs on hardly any padding."""

import bisect
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from trainkit.models.layers.cpu import rounded_up
from trainkit.models.layers.packed_tokens import PackedTokens, PaddedTokens

_SHUT = -1e4  # a gate's input at which its sigmoid is exactly 0


class RaggedBiLstm(nn.Module):
    """One layer."""

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        # Not in a ModuleList, whose members FSDP gathers only when they are called.
        self.ahead, self.back = nn.LSTM(input_size, hidden_size), nn.LSTM(input_size, hidden_size)
        self.hidden_size = hidden_size

    def forward(self, inputs: Tensor, packed: PackedTokens) -> Tensor:
        """From (places, input_size) to (places, 2 * hidden_size)."""
        return (self._padded if isinstance(packed, PaddedTokens) else self._in_lanes)(inputs, packed)

    def _padded(self, inputs: Tensor, packed: PackedTokens) -> Tensor:
        """Each direction has its padding at the end, where it changes no state that is used."""
        (size, longest), device = packed.present.shape, inputs.device
        steps = (packed.lengths[:, None] - 1 - torch.arange(longest, device=device)).clamp(min=0)
        mirror = (torch.arange(size, device=device)[:, None] * longest + steps).flatten()

        def states(lstm: nn.Module, values: Tensor) -> Tensor:
            found: Tensor = lstm(values.unflatten(0, (size, longest)).transpose(0, 1))[0]
            return found.transpose(0, 1).flatten(0, 1)

        return torch.cat([states(self.ahead, inputs), states(self.back, inputs[mirror])[mirror]], 1)

    def _in_lanes(self, inputs: Tensor, packed: PackedTokens) -> Tensor:
        """Sentences share the rows of a batch. Between them one more input shuts every gate, which clears the state.

        On a CPU, torch runs a packed sequence without its fused kernel, and a padded batch is half padding.
        """
        starts, time, num_lanes = _lanes(packed.lengths.tolist())
        slots = torch.tensor(starts).index_select(0, packed.owners).add_(packed.positions, alpha=num_lanes)
        gaps = functional.pad(inputs.new_zeros(time * num_lanes, inputs.shape[1]), (0, 1), value=1)
        lanes = gaps.index_copy_(0, slots, functional.pad(inputs, (0, 1))).view(time, num_lanes, -1)
        weights: list[Tensor] = []
        for lstm in (self.ahead, self.back):
            of_input, *rest = cast(list[Tensor], lstm.all_weights[0])
            weights += [functional.pad(of_input, (0, 1), value=_SHUT), *rest]
        zeros = inputs.new_zeros(2, num_lanes, self.hidden_size)
        states, _, _ = torch.lstm(
            lanes, (zeros, zeros), weights, True, 1, dropout=0, train=True, bidirectional=True, batch_first=False
        )
        return states.flatten(0, 1).index_select(0, slots)


def _lanes(lengths: list[int]) -> tuple[list[int], int, int]:
    """Each sentence's first slot in a grid of (time, lanes), and those two sizes.

    The longest go first, each into the fullest lane that has room for it.
    """
    time, places = rounded_up(max(lengths), bits=2), {}
    rooms: list[tuple[int, int]] = []  # the free steps of each lane, with its number, ascending
    for sentence in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
        found = bisect.bisect_left(rooms, (lengths[sentence], 0))
        room, lane = rooms.pop(found) if found < len(rooms) else (time, len(rooms))
        places[sentence] = time - room, lane
        bisect.insort(rooms, (room - lengths[sentence] - 1, lane))
    return [step * len(rooms) + lane for _, (step, lane) in sorted(places.items())], time, len(rooms)
