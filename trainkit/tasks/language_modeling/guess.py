"""Whether a file is plain text, or prompts with their responses."""

from trainkit.data.profile import Guess, Profile
from trainkit.data.profile.table import LABEL_NAMES, TableProfile
from trainkit.data.readers.tables.header import folded
from trainkit.data.readers.tables.table import format_by_suffix


def guess_language(profile: Profile) -> Guess | None:
    plain = Guess(0.1, "plain text, with no labels", dev=(0.1, "the end of the text"))
    if profile.is_asked:
        return None if format_by_suffix(profile.path) else plain
    if not (table := profile.table):
        return plain if profile.top and not (profile.label or profile.texts) else None
    if not _holds_prompts(table):
        return None
    remark = "this is meant for fine-tuning; add the line model: {type: pretrained, name: NAME}"
    return Guess(0.6, "a prompt and its response in each row", {"label": None}, remarks=[remark])


def _holds_prompts(table: TableProfile) -> bool:
    """Beside a label, a prompt and a response are two texts to classify."""
    keys, label = set(map(folded, table.names)), table.named_label
    is_unlabeled = folded(label) == "response" if label else keys.isdisjoint(LABEL_NAMES)
    return {"prompt", "response"} <= keys and is_unlabeled and not table.named_texts
