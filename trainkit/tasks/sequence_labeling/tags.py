"""The tags of a corpus: whether they mark spans, in which scheme, and their numbers."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from trainkit.data.columns.label import still_known
from trainkit.data.readers.shards import DataPath, where
from trainkit.engine.storage.axes import Names
from trainkit.errors import InputError, counted, listed, shown
from trainkit.heads import TagHead
from trainkit.heads.head import UNSEEN
from trainkit.heads.spans import Span, continues, parse_tag, spans_of
from trainkit.notes import note
from trainkit.tasks.sequence_labeling.offsets import Change
from trainkit.tasks.sequence_labeling.renaming import advice_for_spans


class Tagged(NamedTuple):
    line: int
    lines: Sequence[int]  # of each token; empty where all are on `line`
    columns: list[list[str]]  # the tokens, then each feature
    tags: list[str]
    changes: Sequence[Change] = ()  # to spans that were given by character

    def line_of(self, place: int) -> int:
        return self.lines[place] if self.lines else self.line


class Scheme(NamedTuple):
    marks_starts: bool  # every span starts with B or S; in IOB1 only one that touches another of its type does
    marks_ends: bool  # every span ends with E or S

    @classmethod
    def of(cls, sentences: Iterable[list[str]]) -> "Scheme":
        """What most spans do, so that a few slips do not decide. A span that touches its like has no choice."""
        starts = ends = 0
        for tags in sentences:
            parsed = [("O", None), *map(parse_tag, tags), ("O", None)]
            for start, end, kind in spans_of(tags):
                if parsed[start][0] == "O" or parsed[start][1] != kind:
                    starts += 1 if parsed[start + 1][0] in "BS" else -1
                if parsed[end + 1][0] == "O" or parsed[end + 1][1] != kind:
                    ends += 1 if parsed[end][0] in "ES" else -1
        return cls(starts > 0, ends > 0)

    def allows(self, before: str, after: str) -> bool:
        if continues(before, after):
            return True
        (first, first_type), (second, second_type) = parse_tag(before), parse_tag(after)
        if (self.marks_ends and first in "BI") or (self.marks_starts and second in "IE"):
            return False
        return self.marks_starts or second != "B" or (first != "O" and first_type == second_type)


class Tagset:
    """`labels` are train's tags and then stand-ins for those that it lacks, which are targets and never predicted.

    They are classes like any other, because the target -100 is taken by padding.
    """

    def __init__(self, tags: Iterable[str] = (), scheme: Sequence[bool] | None = None) -> None:
        self.tags, self.scheme = list(tags), Scheme(*scheme) if scheme else None
        self.labels = [*self.tags, *([f"B-{UNSEEN}", f"I-{UNSEEN}"] if scheme else [UNSEEN])]
        self.numbers = {tag: number for number, tag in enumerate(self.tags)}
        self.head = TagHead(self.labels, has_spans=bool(scheme))

    @classmethod
    def fit(cls, path: DataPath, sentences: Sequence[Tagged]) -> "Tagset":
        counts = Counter(tag for sentence in sentences for tag in sentence.tags)
        if len(counts) < 2:
            raise InputError(f"{path}: every tag is {shown(min(counts))}; name a column with two or more", "data.label")
        strays = {tag for tag in counts if tag != "O" and parse_tag(tag)[0] == "O"}
        marks = counts.keys() - strays - {"O"}
        if len(marks) <= len(strays) or not any(tag[0] in "BI" for tag in marks):
            if advice := advice_for_spans(counts):
                note(f"{path}: {advice}")
            return cls(sorted(counts))
        if strays:
            note(
                f"{where(path, _first_line(sentences, strays))}: tags that mark no span are taken to be outside of one"
                f" ({listed(map(shown, sorted(strays)))}); data.label_map renames them"
            )
        return cls(sorted({*counts, "O"}), Scheme.of(sentence.tags for sentence in sentences))

    def after(self, older: "Tagset", retired: Iterable[str]) -> "Tagset":
        """Every tagset of spans has O, so that one does not make two of them akin."""
        before, now = ([tag for tag in one.tags if tag != "O" or not one.scheme] for one in (older, self))
        kept = still_known(before, now, retired)
        return Tagset(sorted({*self.tags, *kept}), self.scheme)

    def names(self) -> dict[str, Names]:
        """A model may score the `tags` alone, or all the `labels`."""
        return {"tags": Names(self.tags, "tags"), "labels": Names(self.labels)}

    def facts(self) -> dict[str, Any]:
        facts = {"num_classes": len(self.labels), "num_tags": len(self.tags), "labels": list(self.labels)}
        if not self.scheme:
            return facts
        tags = [*self.tags, "O"]  # the last stands for both ends of a sentence
        return facts | {"allowed_transitions": [[self.scheme.allows(one, two) for two in tags] for one in tags]}

    def encode(self, tags: Sequence[str]) -> list[int]:
        """A span with an unseen tag is replaced as a whole, so that it stays one span and is missed."""
        unseen = len(self.tags)
        numbers = [self.numbers.get(tag, unseen) for tag in tags]
        for start, end, _ in self.spans(tags) if unseen in numbers else ():
            if unseen in numbers[start:end]:
                numbers[start:end] = [unseen] + [unseen + 1] * (end - start - 1)
        return numbers

    def spans(self, tags: Sequence[str]) -> list[Span]:
        return spans_of(tags) if self.scheme else []

    def pieces(self, sentence: Tagged, max_length: int) -> Iterator[Tagged]:
        """Cut between spans, unless one fills a piece."""
        tags, start = sentence.tags, 0
        while start < len(tags):
            end = min(start + max_length, len(tags))
            if self.scheme and end < len(tags):
                end = next((cut for cut in range(end, start, -1) if not continues(tags[cut - 1], tags[cut])), end)
            columns = [column[start:end] for column in sentence.columns]
            yield Tagged(sentence.line, sentence.lines[start:end], columns, tags[start:end])
            start = end

    def report_unseen(self, path: DataPath, sentences: Sequence[Tagged]) -> None:
        if unseen := Counter(tag for sentence in sentences for tag in sentence.tags if tag not in self.numbers):
            note(
                f"{where(path, _first_line(sentences, set(unseen)))}: train lacks the tag of"
                f" {counted(unseen.total(), 'token')} ({listed(map(shown, unseen))});"
                " each counts as a miss, unless data.label_map renames it"
            )


def _first_line(sentences: Iterable[Tagged], tags: set[str]) -> int:
    return next(one.line_of(place) for one in sentences for place, tag in enumerate(one.tags) if tag in tags)
