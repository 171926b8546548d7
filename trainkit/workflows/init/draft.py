"""The config that `init` is putting together, with the reason for each guess."""

import os
from pathlib import Path
from typing import Any

from trainkit.config.save import value_text
from trainkit.data.profile import Guess
from trainkit.errors import InputError

_FIRST = ("type", "train", "dev", "test")
_COLUMNS = ("label", "text", "text_pair")


class Draft:
    """The keys of `data`. What the user gave wins over any guess."""

    def __init__(self, given: dict[str, Any]) -> None:
        self.values = dict(given)
        self.guessed: dict[str, str] = {}  # the reason, by key
        self.remarks: list[str] = []
        self._model: tuple[dict[str, Any], str] | None = None
        self._remedies: dict[str, Any] = {}
        self._extensions: list[dict[str, Any]] = []

    def guess(self, key: str, value: Any, reason: str = "") -> None:
        if key not in self.values:
            self.values[key], self.guessed[key] = value, reason

    def take(self, key: str) -> Any:
        del self.guessed[key]
        return self.values.pop(key)

    def follow(self, guess: Guess) -> None:
        for key, value in guess.options.items():
            if value is None:
                self.values.pop(key, None)
            elif key in _COLUMNS and key in self.values:  # the user's own column, by the name that the file has
                self.values[key] = value
            else:
                self.guess(key, value, guess.reasons.get(key, ""))
        self.remarks += guess.remarks
        self._model, self._remedies, self._extensions = guess.model, guess.remedies, guess.extensions

    def remedy(self, error: InputError) -> bool:
        """Sets the option that the error blames, if the guess has a value for it, and keeps the problems as remarks."""
        key = (error.key or "").removeprefix("data.")
        if key in self.values or key not in self._remedies:
            return False
        self.guess(key, self._remedies[key], "or correct what is listed below")
        lines = error.message.replace(f"{Path.cwd()}{os.sep}", "").splitlines()
        self.remarks += [line.rpartition("; ")[0] or line for line in lines]
        return True

    def text(self, folder: Path, epochs: int) -> str:
        brought = f"{'' if self._model else 'a model, '}a loss, an optimizer and metrics"
        lines = [f"# The task brings {brought}; a run's config.yaml shows them.", "data:"]
        for key in dict.fromkeys([*(key for key in _FIRST if key in self.values), *self.values]):
            value, reason = self.values[key], self.guessed.get(key)
            value = _seen_from(folder, value) if isinstance(value, Path) else value
            lines.append(f"  {key}: {value_text(value)}" + (f"  {_comment(reason)}" if reason else ""))
        lines += [f"  {_comment(remark)}" for remark in self.remarks]
        if self._model:
            lines.append(f"model: {value_text(self._model[0])}  {_comment(self._model[1])}")
        lines += ["trainer:", f"  epochs: {epochs}  # suits the size of the data"]
        lines += ["extensions:", f"  - {{type: early_stopping, patience: {max(epochs // 2, 2)}}}"]
        lines += [f"  - {value_text(extension)}" for extension in self._extensions]
        return "".join(f"{line}\n" for line in lines)


def _comment(text: str) -> str:
    """It may quote a column's name, whose line break would end the comment."""
    return "# " + "".join(character if character.isprintable() else " " for character in text)


def _seen_from(folder: Path, path: Path) -> str:
    """Relative, so that a project can move as a whole, unless the data lies elsewhere altogether."""
    relative = os.path.relpath(path.parent.resolve() / path.name, folder.resolve())
    if relative.startswith("..") and path.is_absolute():
        return str(path)
    return f"./{relative}" if relative.startswith("~") else relative
