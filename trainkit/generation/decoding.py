"""From the logits of each next token to a text's tokens."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, NamedTuple

import torch
from pydantic import Field
from torch import Tensor

from trainkit.engine.devices.randomness import generator_for
from trainkit.errors import InputError
from trainkit.generation.continuation import Begin, Continuation, Windowed
from trainkit.signature import Seed, about

Temperature = Annotated[float, Field(ge=0, le=100), about("in predict; 0 takes the likeliest token")]
TopP = Annotated[float, Field(gt=0, le=1), about("draw only from the likeliest tokens that make up this share")]
NumBeams = Annotated[int, Field(ge=1, le=64), about("the texts that a beam search keeps; 1 is no search")]
SampleSeed = Annotated[Seed | None, about("another value draws other texts")]

IsWanted = Callable[[int], bool]  # of a prompt's place


class Prompt(NamedTuple):
    tokens: Sequence[int]
    text: str  # seeds its draws, so that they depend on no other prompt


@dataclass(frozen=True)
class Decoding:
    max_new_tokens: int
    temperature: float = 0.0
    top_p: float = 1.0
    num_beams: int = 1
    seed: int | None = None
    stops: Collection[int] = ()
    banned: Sequence[int] = ()
    window: tuple[int, int] | None = None  # the most tokens that the model sees, and those it keeps of more

    def __post_init__(self) -> None:
        if self.num_beams > 1 and self.temperature:
            raise InputError("a beam search draws nothing; set data.temperature=0, or leave this out", "data.num_beams")


def generate(begin: Begin, prompts: Sequence[Prompt], decoding: Decoding) -> list[list[int]]:
    """The new tokens of each prompt. One that ended by itself ends in its stop token."""
    added: list[list[int]] = [[] for _ in prompts]
    for place, token in stream(begin, prompts, decoding):
        added[place].append(token)
    return added


def stream(
    begin: Begin, prompts: Sequence[Prompt], decoding: Decoding, is_wanted: IsWanted = lambda place: True
) -> Iterator[tuple[int, int]]:
    """The same tokens as soon as they are certain, each after its prompt's place. One no longer wanted gets no more."""
    if decoding.window:
        begin = partial(Windowed, begin, *decoding.window)
    continuation = begin([prompt.tokens for prompt in prompts])
    if decoding.num_beams == 1:
        yield from _one_by_one(continuation, prompts, decoding, is_wanted)
        return
    for place, tokens in enumerate(_beam_search(continuation, len(prompts), decoding, is_wanted)):
        yield from ((place, token) for token in tokens)


def _one_by_one(
    continuation: Continuation, prompts: Sequence[Prompt], decoding: Decoding, is_wanted: IsWanted
) -> Iterator[tuple[int, int]]:
    seed = () if decoding.seed is None else (decoding.seed,)
    generators = [generator_for("continuation", prompt.text, *seed) for prompt in prompts]
    places = list(range(len(prompts)))
    for left in reversed(range(decoding.max_new_tokens)):
        logits = _allowed(continuation.logits, decoding)
        if decoding.temperature:
            logits = _with_noise(logits.cpu(), [generators[place] for place in places], decoding)
        tokens = logits.argmax(1).tolist()
        yield from zip(places, tokens, strict=True)
        rows = [row for row, token in enumerate(tokens) if token not in decoding.stops and is_wanted(places[row])]
        if not (rows and left):
            return
        places = [places[row] for row in rows]
        continuation.advance(rows, [tokens[row] for row in rows])


def _allowed(logits: Tensor, decoding: Decoding) -> Tensor:
    logits = logits.float()
    return logits.index_fill(1, logits.new_tensor(decoding.banned).long(), -math.inf) if decoding.banned else logits


def _with_noise(logits: Tensor, generators: Sequence[torch.Generator], decoding: Decoding) -> Tensor:
    """With Gumbel noise, the maximum is a draw."""
    if decoding.top_p < 1:
        shares, order = (logits / decoding.temperature).softmax(1).sort(descending=True)
        is_beyond = shares.cumsum(1) - shares >= decoding.top_p
        logits = logits.masked_fill(is_beyond.scatter(1, order, is_beyond), -math.inf)
    noise = torch.empty_like(logits)
    for row, generator in zip(noise, generators, strict=True):
        row.exponential_(generator=generator)
    return logits - decoding.temperature * noise.log()


class _Beam(NamedTuple):
    place: int  # of its prompt
    tokens: list[int]
    score: float  # the sum of its tokens' log-probabilities


def _beam_search(
    continuation: Continuation, num_prompts: int, decoding: Decoding, is_wanted: IsWanted
) -> list[list[int]]:
    """A prompt is done once `num_beams` texts have ended. The best of them has the highest score per token."""
    width, ended = decoding.num_beams, [list[_Beam]() for _ in range(num_prompts)]
    beams = [_Beam(place, [], 0.0) for place in range(num_prompts)]
    for left in reversed(range(decoding.max_new_tokens)):
        scores = _allowed(continuation.logits, decoding).log_softmax(1)
        best = scores.topk(min(width + len(decoding.stops), scores.shape[1]))
        candidates: dict[int, list[tuple[float, int, int]]] = {}
        for row, (beam, values, tokens) in enumerate(zip(beams, *map(Tensor.tolist, best), strict=True)):
            longer = [(-beam.score - value, row, token) for value, token in zip(values, tokens, strict=True)]
            candidates.setdefault(beam.place, []).extend(longer)
        going_on: list[tuple[int, _Beam]] = []
        for place, found in candidates.items():
            alive = []
            for rank, (cost, row, token) in enumerate(sorted(found)):
                beam = _Beam(place, [*beams[row].tokens, token], -cost)
                if left and token not in decoding.stops:
                    alive.append((row, beam))
                elif rank < width:
                    ended[place].append(beam)
            going_on += alive[:width] if len(ended[place]) < width and is_wanted(place) else []
        if not going_on:
            break
        beams = [beam for _, beam in going_on]
        continuation.advance([row for row, _ in going_on], [beam.tokens[-1] for beam in beams])
    return [max(found, key=lambda beam: beam.score / len(beam.tokens)).tokens if found else [] for found in ended]
