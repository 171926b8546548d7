"""What the readers that need an optional library share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from trainkit.data.readers.text import reading
from trainkit.errors import InputError, missing_extra


@contextmanager
def opened_with(library: str, extra: str, path: Path) -> Iterator[BinaryIO]:
    """The open file. Inside, a missing library or a file that it refuses becomes a short message."""
    with reading(path), path.open("rb") as file:
        try:
            yield file
        except ImportError:
            raise missing_extra(f"reading {path}", extra, library) from None
        except (InputError, MemoryError):
            raise
        except Exception as error:  # for a damaged file, these libraries let any parser's error through
            problem = str(error).partition("\n")[0]
            raise InputError(f"{path} is damaged, or no {extra} file ({problem}); save it again") from None
