"""The seam between a task, which reads files and knows labels, and the preprocessing that its model needs.

A task turns its inputs into tensors through its `encoder`, and says in `needs` which `kind` of the five below that
is. A model that brings its own preprocessing has a function `encoder_for(options, **needs)`, whose result takes the
place of the task's. Like a task, an encoder reads nothing when it is made, and its state goes into checkpoints.

"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from torch import Tensor

from trainkit.data.readers.images import Resize, Shape, Source
from trainkit.generation.decoding import Decoding

Texts = tuple[tuple[str, ...], ...]
"""The tokens of each of a sample's texts."""


@runtime_checkable
class TakesEncoder(Protocol):
    """A task."""

    encoder: Any
    needs: dict[str, Any]


@runtime_checkable
class BringsEncoder(Protocol):
    """A model's class or function."""

    def encoder_for(self, options: Mapping[str, Any], **needs: Any) -> Any: ...


@runtime_checkable
class AdaptsDefaults(Protocol):
    def adapt_defaults(self, defaults: Mapping[str, Any]) -> dict[str, Any]:
        """An encoder that a model brings may change the task's `fitted_defaults()`."""


class Encoder(Protocol):
    def facts(self) -> dict[str, Any]: ...

    def state_dict(self) -> dict[str, Any]:
        """Its keys stand beside the task's own."""

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


@runtime_checkable
class Follows(Protocol):
    """An encoder that can go on from that of an earlier run."""

    def follow(self, older: object, samples: Any) -> None:
        """After `fit` on these samples: take over what `older` had numbered, if it is of the same kind."""


def follow(encoder: object, older: object, samples: Any) -> None:
    if isinstance(encoder, Follows):
        encoder.follow(older, samples)


class KnownTokens(Protocol):
    """For `trainkit check`."""

    @property
    def lowercase(self) -> bool: ...

    def as_seen(self, tokens: Iterable[str]) -> list[str]: ...

    def is_unknown(self, token: str) -> bool: ...


class EncodesTexts(Encoder, Protocol):
    """The kind `texts`: one text or a pair."""

    vocabulary: KnownTokens
    max_length: int
    is_at_model_limit: bool  # so that a higher data.max_length would not help

    def split(self, texts: Sequence[str]) -> tuple[Texts, int]:
        """The tokens that are kept, and how many of the texts were cut. Called before `fit`."""

    def fit(self, samples: Sequence[Texts]) -> None: ...

    def collate(self, samples: Sequence[Texts]) -> dict[str, Tensor]: ...


@runtime_checkable
class NamesTokenizing(Protocol):
    """An encoder of texts whose tokens may be cached."""

    @property
    def tokenizing(self) -> Any:
        """The plain values that decide what `split` gives."""


class EncodesWords(Encoder, Protocol):
    """The kind `words`: a sentence, as its words and then each column of features. The model scores each word."""

    vocabulary: KnownTokens
    takes_features: bool

    def fit(self, sentences: Sequence[Sequence[list[str]]]) -> None: ...

    def tokens_of(self, words: Sequence[str]) -> list[str]: ...

    def encode(self, columns: Sequence[Sequence[str]]) -> Any: ...

    def collate(self, sentences: Sequence[Any]) -> Mapping[str, Tensor]: ...


class EncodesLanguage(Encoder, Protocol):
    """The kind `language`: texts whose every token follows from those before it."""

    unit: str  # what a token is called
    max_length: int
    is_at_model_limit: bool
    start: int  # what a stream follows, so that its first token is predicted too
    stops: list[int]

    def fit(self, texts: Iterable[str]) -> None: ...

    def unknown(self, text: str) -> Counter[str]: ...

    def stream(self, text: str) -> Sequence[int]: ...

    def prompt(self, text: str) -> list[int]:
        """At least one token."""

    def response(self, text: str) -> list[int]:
        """It ends in one of the `stops`."""

    def decode(self, prompt: list[int], added: list[int]) -> str: ...

    def collate(self, samples: Sequence[Any]) -> dict[str, Any]: ...

    def scorer(self, run: Callable[[Any], Tensor]) -> Callable[[list[int]], Tensor]:
        """A function from a growing text to the logits of its next token. `run` gives those for a sample's inputs."""


@runtime_checkable
class LimitsDecoding(Protocol):
    def limited(self, decoding: Decoding) -> Decoding:
        """With the tokens that the model sees at once, and those that it may never write."""


class EncodesPairs(Encoder, LimitsDecoding, Protocol):
    """The kind `text_to_text`: a source to read and a target to write. The tokens of each close with an end token."""

    @property
    def max_length(self) -> int: ...

    @property
    def is_at_model_limit(self) -> bool: ...

    @property
    def unknown(self) -> int | None:
        """The token for what it does not know."""

    def fit(self, sources: Sequence[str], targets: Sequence[str], older: object) -> None:
        """`older` is the encoder of the run that this one starts from, or None."""

    def source(self, text: str) -> list[int]: ...

    def target(self, text: str) -> list[int]: ...

    def decode(self, numbers: Sequence[int]) -> str: ...

    def as_seen(self, source: Sequence[int], target: Sequence[int]) -> tuple[str, str]:
        """For `trainkit check`."""

    def collate(self, sources: Sequence[Sequence[int]], targets: Sequence[Sequence[int]]) -> dict[str, Tensor]:
        """The model's inputs, from which it gives the logits of each token of the targets."""


class EncodesImages(Encoder, Protocol):
    """The kind `images`. The model gets each channel's values from 0 to 255, less `mean` and over `std`."""

    shape: Shape
    mean: list[float]
    std: list[float]
    resize: Resize  # None stretches an image to the shape
    resize_settings: Any  # the plain values that decide what it does

    def fit(self, path: Path, sources: Sequence[Source]) -> Any:
        """May give the images as `Decoded`, so that they are not decoded twice."""


class HasLimit(Protocol):
    @property
    def max_length(self) -> int: ...

    @property
    def is_at_model_limit(self) -> bool: ...


def limit_of(encoder: HasLimit, key: str) -> str:
    return f"{'the limit of the model' if encoder.is_at_model_limit else key}, {encoder.max_length:,}"
