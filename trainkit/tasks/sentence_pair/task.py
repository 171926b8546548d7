"""Two texts in, a label out."""

import math
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from trainkit.data.columns.label import LabelMap, SkipLabels
from trainkit.data.columns.text.encoder import PairEncoder, TokenOptions
from trainkit.data.columns.text.vectors import Vectors
from trainkit.data.labels import options
from trainkit.data.readers.tables.header import folded
from trainkit.data.readers.tables.options import Columns, Delimiter, Encoding, Format, Quoting, Sheet, TableOptions
from trainkit.data.splits.files import Dev, Split, SplitSeed, Test, Train
from trainkit.errors import InputError
from trainkit.registry import register
from trainkit.signature import about
from trainkit.tasks.text_classification.base import Lowercase, MaxLength, MaxVocabSize, MinCount, TextTask

if TYPE_CHECKING:
    from trainkit.data.profile import Guess, Profile

_SNLI_LABEL, _SNLI_NO_LABEL = "gold_label", "-"


@register("data", "sentence_pair")
class SentencePair(TextTask):
    """Pairs of texts with a class, a set of labels or a number each, from a table or JSON Lines such as SNLI's.

    The model is called with `tokens` (batch, 2, time) and `subwords` (batch, 2, time, 24), padded with 0, and
    `matches` (batch, time, time), which is true where a token of the first text equals one of the second.
    """

    defaults: ClassVar[dict[str, Any]] = {**TextTask.defaults, "model": "esim"}

    def __init__(
        self,
        train: Train,
        dev: Dev = None,
        test: Test = None,
        *,
        text: Annotated[str, about("the column of first texts")] = "sentence1",
        text_pair: Annotated[str, about("the column of second texts")] = "sentence2",
        label: options.Label = _SNLI_LABEL,
        label_type: options.LabelType = None,
        label_separator: options.Separator = None,
        weight: options.Weight = None,
        threshold: options.Threshold = None,
        calibrate: options.Calibrate = False,
        positive: options.Positive = None,
        decimal: options.Decimal = None,
        split_seed: SplitSeed = 0,
        split: Split = None,
        skip_labels: SkipLabels = None,
        label_map: LabelMap = None,
        format: Format = None,
        encoding: Encoding = "utf-8",
        delimiter: Delimiter = None,
        quoting: Quoting = None,
        columns: Columns = None,
        sheet: Sheet = None,
        max_length: MaxLength = 400,
        lowercase: Lowercase = True,
        min_count: MinCount = 2,
        max_vocab_size: MaxVocabSize = 50_000,
        vectors: Vectors = None,
    ) -> None:
        if format == "lines":
            raise InputError("a line of `label text` has only one text; name the format of a table", "data.format")
        if folded(str(label)) == folded(_SNLI_LABEL) and _SNLI_NO_LABEL not in (label_map or ()):
            label_map = {_SNLI_NO_LABEL: "", **(label_map or {})}
        splits, texts = (train, dev, test, split_seed, split), {"text": text, "text_pair": text_pair}
        table = TableOptions(format, encoding, delimiter, quoting, columns, sheet)
        encoder = PairEncoder(TokenOptions(max_length, lowercase, min_count, max_vocab_size, vectors))
        labels = options.LabelOptions(
            label, label_type, label_separator, weight, skip_labels, label_map, threshold, calibrate, positive, decimal
        )
        super().__init__(splits, texts, labels, table, encoder)

    def fitted_defaults(self) -> dict[str, Any]:
        return self.sized_defaults(most_samples=50, decay=0.2)

    @classmethod
    def guess(cls, profile: "Profile") -> "Guess | None":
        from trainkit.tasks.text_classification.guess import guess_texts

        return guess_texts(profile, 2, "two texts")

    def suggested_epochs(self) -> int:
        return min(max(round(7 * math.pow(4500 / self.num_samples, 0.25)), 3), 15)
