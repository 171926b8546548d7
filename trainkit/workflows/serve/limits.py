"""How much a request may ask for, and how it is refused."""

from dataclasses import dataclass
from typing import Any

MAX_PIXELS = 2**26
MAX_NAME_LENGTH = 1000  # of a field; the readers remember the names that they have met
BODY_SECONDS = 60
BODIES_AT_ONCE = 16  # of the largest size: what all unanswered requests together may hold


@dataclass(frozen=True)
class Limits:
    body_mib: int = 16
    rows: int = 10_000
    characters: int = 200_000  # of a row
    tokens: int = 4096  # that a chat may ask for
    queue: int = 512  # requests that are accepted and not yet answered


class RefusedError(Exception):
    """Becomes the answer to one request."""

    def __init__(self, status: int, message: str, row: int | None = None, column: str | None = None) -> None:
        super().__init__(message)
        self.status, self.message, self.row, self.column = status, message, row, column

    def body(self) -> dict[str, Any]:
        """OpenAI's clients look for `error.message`."""
        return {"error": {"message": self.message, "row": self.row, "column": self.column}}


class BadRowError(Exception):
    """The model's code raised `cause` for a row by itself."""

    def __init__(self, row: int, cause: Exception) -> None:
        super().__init__(row)
        self.row, self.cause = row, cause
