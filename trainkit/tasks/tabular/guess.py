"""Whether a file is a table to learn from, and with which options."""

from trainkit.data.profile import Guess, Profile
from trainkit.errors import InputError, listed
from trainkit.models.table.tabular_ensemble import AVERAGING


def guess_table(profile: Profile) -> Guess | None:
    if not (table := profile.table):
        return None
    advice, texts = table.advice, table.texts()
    free_texts = [
        name for name in table.inputs if name in texts or (not table.named_texts and name in table.free_texts)
    ]
    folders = {name: table.folder_of_images(name) for name in table.image_columns if name in table.inputs}
    images = [name for name, folder in folders.items() if folder and name not in free_texts]
    left_out = {name: why for name, why in advice.left_out.items() if name not in (*free_texts, *images)}
    is_mixed = len(table.inputs) - len(left_out) > len(texts) == 1 and not table.named_texts
    if texts and not (profile.is_asked or is_mixed or len(texts) > 2):  # then it is for a task of texts
        return None
    kinds = ["numbers", "categories", *["texts"] * bool(free_texts), *["images"] * bool(images)]
    guess = table.guess(0.55 if texts else 0.5, f"columns of {', '.join(kinds[:-1])} and {kinds[-1]}")
    reasons = [f"{name} ({reason})" for name, reason in left_out.items()]
    if len(reasons) == len(table.inputs):
        raise InputError(f"no column is left to learn from: {listed(reasons)}; --text names a column of texts")
    if free_texts:
        guess.add("text", free_texts, "several words, and most cells differ, so read as language")
    if images:
        guess.add("images", images, "paths of images")
        if folders[images[0]] != profile.path.parent:
            guess.add("image_folder", folders[images[0]], "where the first of them is")
    if not table.has_several:
        guess.add("label_type", advice.label_type, "by its values; classes or numbers")
    if reasons and "features" not in profile.given:
        guess.add("ignore", list(left_out), "left out: " + listed(reasons, 30))
    if advice.categorical:
        guess.add("categorical", advice.categorical, "codes, though they look like numbers")
    if advice.missing:
        guess.add("missing", advice.missing, "words that recur among numbers")
    guess.enough_for_tenth = 500  # a small table misses its rows more than it gains from a surer choice of weights
    guess.extensions.append(AVERAGING)
    guess.remedies["strays"] = "missing"
    return guess
