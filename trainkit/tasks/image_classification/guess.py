"""Whether the data is images with labels."""

import re

from trainkit.data.profile import Guess, Profile
from trainkit.data.profile.advice import are_image_paths

_FIX = "save it as a CSV, with a header such as image,label"


def guess_images(profile: Profile) -> Guess | None:
    if profile.path.is_dir() or re.search(r"idx[34]?[-.]ubyte|\.idx(\.gz)?$", profile.path.name):
        reason = "class folders" if profile.path.is_dir() else "an IDX file"
        return Guess(0.8, reason, remarks=["for photos, add flip: true"])
    if not (_lists_images(profile) or (profile.is_asked and profile.table and profile.table.image_columns)):
        return None
    if not (table := profile.table):
        return Guess(0.8, "", refusal=f"{profile.path} is a list of images without columns; {_FIX}")
    guess, column = table.guess(0.8, "a table of images"), table.image_columns[0]
    guess.add("image", column, "paths of images")
    if (folder := table.folder_of_images(column)) and folder != profile.path.parent:
        guess.add("image_folder", folder, "where the first of them is")
    guess.remarks.append("for photos, add flip: true")
    return guess


def _lists_images(profile: Profile) -> bool:
    """With nothing else to learn from. Otherwise another task takes the rest."""
    if not (table := profile.table):
        rows = [words for _, line in profile.top if (words := line.split())]
        return any(are_image_paths([words[place] for words in rows]) for place in (0, -1))
    if not table.image_columns:
        return False
    texts = [name for name in table.texts() if name not in table.image_columns]
    return not texts and (bool(table.named_texts) or table.advice.left_out.keys() >= set(table.inputs))
