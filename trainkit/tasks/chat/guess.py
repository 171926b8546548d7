"""Whether a file holds dialogues."""

from trainkit.data.profile import Guess, Profile
from trainkit.data.readers.tables.header import folded
from trainkit.tasks.chat.rows import TURNS

_MODEL = {"type": "pretrained", "name": "HuggingFaceTB/SmolLM2-135M-Instruct", "lora": True}
_SHAPES = [{key} for key in TURNS] + [{"instruction", "output"}, {"instruction", "response"}, {"prompt", "completion"}]


def columns_of(profile: Profile) -> set[str]:
    """None if the user has named a label or a text, and so wants to classify."""
    return set(map(folded, profile.table.names)) if profile.table and not (profile.label or profile.texts) else set()


def for_fine_tuning(confidence: float, reason: str) -> Guess:
    return Guess(confidence, reason, {"label": None}, model=(_MODEL, "small enough for a CPU; any chat model will do"))


def guess_chat(profile: Profile) -> Guess | None:
    columns = columns_of(profile)
    if shape := next((shape for shape in _SHAPES if shape <= columns and "label" not in columns), None):
        return for_fine_tuning(0.75, f"a dialogue in each row, in {' and '.join(sorted(shape))}")
    return for_fine_tuning(0.1, "as asked") if profile.is_asked else None
