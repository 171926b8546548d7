"""Whether a file is a table to learn from, and with which options."""

from trainkit.data.profile import Guess, Profile
from trainkit.errors import InputError, listed
from trainkit.models.table.tabular_ensemble import AVERAGING


def guess_table(profile: Profile) -> Guess | None:
    if not (table := profile.table) or (not profile.is_asked and table.texts()):
        return None
    guess, advice = table.guess(0.5, "columns of numbers and categories"), table.advice
    reasons = [f"{name} ({reason})" for name, reason in advice.left_out.items()]
    if len(reasons) == len(table.inputs):
        raise InputError(f"no column is left to learn from: {listed(reasons)}; --text names a column of texts")
    if not table.has_several:
        guess.add("label_type", advice.label_type, "by its values; classes or numbers")
    if reasons and "features" not in profile.given:
        guess.add("ignore", list(advice.left_out), "left out: " + listed(reasons, 30))
    if advice.categorical:
        guess.add("categorical", advice.categorical, "codes, though they look like numbers")
    if advice.missing:
        guess.add("missing", advice.missing, "words that recur among numbers")
    guess.enough_for_tenth = 500  # a small table misses its rows more than it gains from a surer choice of weights
    guess.extensions.append(AVERAGING)
    guess.remedies["strays"] = "missing"
    return guess
