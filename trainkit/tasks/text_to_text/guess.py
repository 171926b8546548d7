"""Whether a table holds texts to read and texts to write, and in which columns."""

from trainkit.data.columns.cells import is_number
from trainkit.data.profile import Guess, Profile
from trainkit.data.profile.table import LABEL_NAMES, TableProfile
from trainkit.data.readers.tables.header import folded
from trainkit.errors import InputError, listed

_SOURCES = ("source", "src", "sourcetext", "input", "inputtext", "document", "article", "text", "mr")
_TARGETS = ("target", "tgt", "targettext", "output", "outputtext", "summary", "translation", "reference", "ref")
_LEAST_TARGETS, _LEAST_VARIETY = 20, 0.7


def guess_pairs(profile: Profile) -> Guess | None:
    if not (table := profile.table) or len(table.named_texts) > 1 or len(table.named_labels) > 1:
        return None
    source = _named(table, profile.given.get("source_column") or next(iter(table.named_texts), None), "--text")
    target = _named(table, profile.given.get("target_column") or table.named_label, "--label")
    is_asked = profile.is_asked or not profile.given.keys().isdisjoint(["source_column", "target_column"])
    reasons = {"source_column": "" if source else "a guess; --text picks another"}
    reasons["target_column"] = "" if target else "a guess; --label picks another"
    source, target = source or _first_of(table, _SOURCES, target), target or _first_of(table, _TARGETS, source)
    others = [name for name in table.names if name not in (source, target)]
    if not (source or target) and is_asked and len(others) == 2:
        source, target = others
        reasons["source_column"] = "the first column; if the file has no header, name both in data.columns"
    elif len(others) == 1:
        source, target = source or others[0], target or (others[0] if is_asked else None)
    if not (source and target):
        if is_asked:
            raise InputError(
                f"which column is read and which written? Pass --text and --label: {listed(table.names, 30)}"
            )
        return None
    has_a_label = not profile.label and any(folded(name) in LABEL_NAMES for name in others)
    if not is_asked and (has_a_label or not _is_to_write(table, source, target)):
        return None
    options = table.assumed.options | {"label": None, "text": None, "source_column": source, "target_column": target}
    return Guess(0.7, "a text to read and a text to write in each row", options, table.assumed.reasons | reasons)


def _named(table: TableProfile, given: object, option: str) -> str | None:
    return table.column(str(given), option) if given else None


def _first_of(table: TableProfile, usual: tuple[str, ...], taken: str | None) -> str | None:
    return next((name for word in usual for name in table.names if folded(name) == word and name != taken), None)


def _is_to_write(table: TableProfile, source: str, target: str) -> bool:
    """Classes repeat, and numbers are for a regression."""
    sources, targets = table.cells(source), table.cells(target)
    is_varied = len(set(targets)) >= max(_LEAST_TARGETS, _LEAST_VARIETY * len(set(sources)))
    are_texts = all(2 * sum(map(is_number, cells)) < len(cells) for cells in (sources, targets))
    return is_varied and are_texts and source not in table.image_columns
