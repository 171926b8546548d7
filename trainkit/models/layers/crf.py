"""A linear-chain conditional random field."""

from typing import Any

import torch
from torch import Tensor, nn

_LOWEST_EMISSION = -30.0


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
            total: Tensor = _LogPartition.apply(emissions, self.transitions, lengths)  # type: ignore[no-untyped-call]
            return score - total


class _LogPartition(torch.autograd.Function):
    """Its gradient is how often each tag and each move is expected, which takes fewer operations than autograd's."""

    @staticmethod
    def forward(ctx: Any, emissions: Tensor, transitions: Tensor, lengths: Tensor) -> Tensor:
        total, *states = _forward_algorithm(emissions, transitions, lengths)
        ctx.save_for_backward(emissions, transitions, lengths, *states)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        emissions, transitions, lengths, alphas, ratios = ctx.saved_tensors
        if torch.is_grad_enabled():  # for a second derivative
            _, alphas, ratios = _forward_algorithm(emissions, transitions, lengths)
        moves = transitions.exp()
        beta, closing = _backward_algorithm(alphas, ratios, moves, lengths, gradient)
        tags = alphas * beta
        between = moves[:-1, :-1] * (alphas[:-1].flatten(0, 1).T @ (beta * ratios)[1:].flatten(0, 1))
        first, last = nn.functional.pad(tags[0].sum(0), (0, 1)), (alphas * closing).sum((0, 1))
        return tags.transpose(0, 1), torch.cat([torch.cat([between, last[:, None]], 1), first[None]]), None


def _forward_algorithm(emissions: Tensor, transitions: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """On rescaled probabilities: a step is one small product, and no logsumexp.

    It gives the log of the sum over all paths, and two of (time, batch, tags): the probability of each tag given the
    tokens so far, and its ratio to that before the last token was seen.
    """
    peaks, moves = emissions.detach().amax(2, keepdim=True).transpose(0, 1), transitions.exp()
    emitted, between = (emissions.transpose(0, 1) - peaks).exp().contiguous(), moves[:-1, :-1].contiguous()
    expected, steps, sums = moves[-1, :-1], [], []
    for weights in emitted.unbind():
        joint = expected * weights
        sums.append(joint.sum(1, keepdim=True))
        steps.append(joint / sums[-1])
        expected = steps[-1].mm(between)
    alphas, scales = torch.stack(steps), torch.stack(sums)
    present = torch.arange(len(alphas), device=lengths.device)[:, None] < lengths
    closing = (alphas @ moves[:-1, -1]).gather(0, lengths[None] - 1)[0]
    return closing.log() + ((scales.log() + peaks)[..., 0] * present).sum(0), alphas, emitted / scales


def _backward_algorithm(
    alphas: Tensor, ratios: Tensor, moves: Tensor, lengths: Tensor, weights: Tensor | float
) -> tuple[Tensor, Tensor]:
    """What turns `alphas` into each tag's probability given the whole sentence, times the sentence's weight.

    The second result is the part of it that belongs to a sentence's last token.
    """
    back, ends = moves[:-1, :-1].T.contiguous(), moves[:-1, -1]
    is_last = torch.arange(1, len(alphas) + 1, device=lengths.device)[:, None] == lengths  # (time, batch)
    closing = (is_last * weights / (alphas @ ends))[..., None] * ends
    betas = [closing[-1]]  # from the end
    for ratio, closed in zip(ratios.unbind()[:0:-1], closing.unbind()[-2::-1], strict=True):
        betas.append(torch.addmm(closed, betas[-1] * ratio, back))
    return torch.stack(betas[::-1]), closing


@torch.no_grad()
def marginals(emissions: Tensor, transitions: Tensor, lengths: Tensor) -> Tensor:
    """The probability of each tag of each token, over all paths: (batch, time, tags), with 0 for padding."""
    with torch.autocast(emissions.device.type, enabled=False):
        emissions, transitions = emissions.float(), transitions.float()
        # Where the scheme forbids a token's best tag, the others must not all have been rounded to 0.
        emissions = (emissions - emissions.amax(2, keepdim=True)).clamp(min=_LOWEST_EMISSION)
        _, alphas, ratios = _forward_algorithm(emissions, transitions, lengths.clamp(min=1))
        beta, _ = _backward_algorithm(alphas, ratios, transitions.exp(), lengths, 1.0)
        return (alphas * beta).transpose(0, 1)


@torch.no_grad()
def best_paths(emissions: Tensor, transitions: Tensor, lengths: Tensor) -> Tensor:
    """The Viterbi algorithm: (batch, time) tags, of which those past a sentence's length mean nothing."""
    first, *rest = emissions.to(transitions.dtype).unbind(1)
    edge, between = len(transitions) - 1, transitions[:-1, :-1].contiguous()
    scores = [first + transitions[-1, :-1]]
    for emitted in rest:  # without the argmax, which is slow, and which only the best path needs
        best = (scores[-1][:, :, None] + between).amax(1).add_(emitted)
        scores.append(best.sub_(best.amax(1, keepdim=True)))  # near 0, where floats are finest
    into = transitions[:-1].T.contiguous()  # (to, from)
    is_past = torch.arange(len(scores), device=lengths.device)[:, None] >= lengths
    path = [torch.full_like(lengths, edge)]
    for score, past in zip(scores[::-1], is_past.unbind()[::-1], strict=True):
        path.append(score.add_(into.index_select(0, path[-1])).argmax(1).masked_fill_(past, edge))
    return torch.stack(path[:0:-1], 1).clamp_(max=edge - 1)
