"""Holds values for a later pass, in a temporary file once they are many."""

import os
import pickle
import tempfile
import weakref
from typing import Any

from trainkit.errors import RunError

_MOST_BYTES_IN_MEMORY = 2**26


class Spool:
    """The file has no name, so that nothing else reads it and nothing is left behind."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def put(self, value: Any) -> int:
        """Gives the place to `get` it from."""
        try:
            place = self._file.seek(0, os.SEEK_END)
            pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        except OSError as error:
            problem = f"cannot hold the table in {tempfile.gettempdir()}: {error.strerror or error}"
            raise RunError(f"{problem}; make room, or name another folder in TMPDIR") from error
        return place

    def get(self, place: int) -> Any:
        self._file.seek(place)
        return pickle.load(self._file)
