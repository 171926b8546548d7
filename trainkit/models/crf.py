"""A linear-chain conditional random field."""

import torch
from torch import Tensor, nn


class Crf(nn.Module):
    """`transitions[i, j]` scores tag j after tag i. Its last row and column stand for the sentence's two ends."""

    def __init__(self, num_tags: int) -> None:
        super().__init__()
        self.transitions = nn.Parameter(torch.zeros(num_tags + 1, num_tags + 1))

    def log_likelihood(self, emissions: Tensor, tags: Tensor, lengths: Tensor) -> Tensor:
        """Of each sentence, from (batch, time, tags), (batch, time) and (batch,). Lengths are at least 1."""
        with torch.autocast(emissions.device.type, enabled=False):
            emissions = emissions.to(self.transitions.dtype)
            present = torch.arange(tags.shape[1], device=tags.device) < lengths[:, None]
            edge = len(self.transitions) - 1
            path = nn.functional.pad(tags.masked_fill(~present, edge), (1, 1), value=edge)
            # Not by indexing, whose gradient is summed in an order that varies with the threads.
            moves = self.transitions.flatten().gather(0, (path[:, :-1] * (edge + 1) + path[:, 1:]).flatten())
            moves = moves.view(len(tags), -1)
            emitted = emissions.gather(2, tags.masked_fill(~present, 0)[..., None])[..., 0]
            score = moves[:, 0] + ((emitted + moves[:, 1:]) * present).sum(1)
            return score - self._log_partition(emissions, present, lengths)

    def _log_partition(self, emissions: Tensor, present: Tensor, lengths: Tensor) -> Tensor:
        """The forward algorithm on rescaled probabilities: a step is one small product, and no logsumexp.

        The scales cancel, so they need no gradient.
        """
        peaks = emissions.detach().amax(2)
        first, *rest = (emissions - peaks[..., None]).exp().unbind(1)
        moves = self.transitions.exp()
        between = moves[:-1, :-1].contiguous()
        alphas, scales = [first * moves[-1, :-1]], [torch.ones_like(first[:, :1])]
        for emitted in rest:
            scales.append(alphas[-1].detach().sum(1, keepdim=True))
            alphas.append(alphas[-1] @ between * (emitted / scales[-1]))
        last = torch.stack(alphas, 1).gather(1, (lengths - 1)[:, None, None].expand(-1, 1, len(between)))[:, 0]
        return (last @ moves[:-1, -1]).log() + ((torch.cat(scales, 1).log() + peaks) * present).sum(1)


@torch.no_grad()
def best_paths(emissions: Tensor, transitions: Tensor, lengths: Tensor) -> Tensor:
    """The Viterbi algorithm: (batch, time) tags, of which those past a sentence's length mean nothing."""
    emissions = emissions.to(transitions.dtype)
    into = transitions[:-1, :-1].T.contiguous()  # (to, from)
    staying = torch.arange(len(into), device=into.device)
    scores, pointers = emissions[:, 0] + transitions[-1, :-1], []
    for time in range(1, emissions.shape[1]):
        best, previous = (scores[:, None] + into).max(2)
        best += emissions[:, time]
        goes_on = (time < lengths)[:, None]
        scores = torch.where(goes_on, best - best.amax(1, keepdim=True), scores)  # near 0, where floats are finest
        pointers.append(torch.where(goes_on, previous, staying))
    path = [(scores + transitions[:-1, -1]).argmax(1, keepdim=True)]
    for previous in reversed(pointers):
        path.append(previous.gather(1, path[-1]))
    return torch.cat(path[::-1], 1)
