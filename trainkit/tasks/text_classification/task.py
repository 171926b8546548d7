"""One text in, a label out."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from trainkit.data.columns.label import LabelMap, SkipLabels
from trainkit.data.columns.text.encoder import TextEncoder, TokenOptions
from trainkit.data.columns.text.vectors import Vectors
from trainkit.data.labels import options
from trainkit.data.readers.tables.options import Columns, Delimiter, Encoding, Format, Quoting, Sheet, TableOptions
from trainkit.data.readers.tables.table import has_labeled_lines
from trainkit.data.splits.files import Dev, Split, SplitSeed, Test, Train
from trainkit.registry import register
from trainkit.signature import about
from trainkit.tasks.text_classification.base import Lowercase, MaxLength, MaxVocabSize, MinCount, TextTask

if TYPE_CHECKING:
    from trainkit.data.profile import Guess, Profile


@register("data", "text_classification")
class TextClassification(TextTask):
    """Texts with a class, a set of labels or a number each, from a table, JSON Lines or lines of `label text`.

    The model is called with `tokens` (batch, time) and `subwords` (batch, time, 24), padded with 0.
    """

    defaults: ClassVar[dict[str, Any]] = {**TextTask.defaults, "model": "text_cnn"}

    def __init__(
        self,
        train: Train,
        dev: Dev = None,
        test: Test = None,
        *,
        text: Annotated[str, about("the column of texts")] = "text",
        label: options.Label = "label",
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
        splits, texts = (train, dev, test, split_seed, split), {"text": text}
        table = TableOptions(format, encoding, delimiter, quoting, columns, sheet)
        encoder = TextEncoder(TokenOptions(max_length, lowercase, min_count, max_vocab_size, vectors))
        labels = options.LabelOptions(
            label, label_type, label_separator, weight, skip_labels, label_map, threshold, calibrate, positive, decimal
        )
        super().__init__(splits, texts, labels, table, encoder)
        self.from_lines = False

    def fit(self) -> None:
        super().fit()
        self.from_lines = has_labeled_lines(self.files.path("train"), self.wanted, self.table)

    def fitted_defaults(self) -> dict[str, Any]:
        return self.sized_defaults(most_samples=100, decay=1.0)

    @classmethod
    def guess(cls, profile: "Profile") -> "Guess | None":
        from trainkit.tasks.text_classification.guess import guess_labeled_lines, guess_texts

        return guess_texts(profile, 1, "a text") if profile.table else guess_labeled_lines(profile)

    def suggested_epochs(self) -> int:
        """By the samples of a class: two large classes are learnt, and then memorized, sooner than many small ones."""
        by_class = 380 * math.sqrt(max(len(self.labels.names), 2) / self.num_samples)
        return max(round(min(by_class, 20, 3000 / math.sqrt(self.num_samples))), 3)

    def _unlabeled_table(self) -> TableOptions:
        may_have_labels = self.from_lines or self.table.columns
        given = self.labels.options
        labels = [*self.labels.names, *(given.label_map or ()), *(given.skip_labels or ())] if may_have_labels else []
        return replace(self.table, line_labels=frozenset(labels))

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"from_lines": self.from_lines}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.from_lines = state["from_lines"]
