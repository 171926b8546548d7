"""How large the parts of a file may be. Each limit is far above real data, and stops a file that would fill memory."""

from dataclasses import dataclass
from pathlib import Path

from trainkit.errors import InputError

MAX_LINE_LENGTH = 2**24
MAX_COLUMNS = 100_000
MAX_NESTING = 100


@dataclass(frozen=True)
class Expansion:
    """A file may unpack to `ratio` times its size, and however small it is to `free` bytes."""

    ratio: int
    free: int
    fix: str

    def check(self, path: Path, unpacked: int) -> None:
        if unpacked > self.free and path.is_file() and unpacked > self.ratio * path.stat().st_size:
            problem = f"it unpacks to more than {self.free // 2**20} MiB and {self.ratio} times its size"
            raise InputError(place=str(path), problem=problem, fix=self.fix)


COMPRESSED = Expansion(500, 2**28, "if that is meant, save it without compression")
WORKBOOK = Expansion(100, 2**24, "if that is meant, save the sheet as CSV")
IMAGE = Expansion(500, 2**28, "scale it down")


def check_width(where: str, num_columns: int) -> None:
    if num_columns > MAX_COLUMNS:
        problem = f"a table may have at most {MAX_COLUMNS:,} columns"
        raise InputError(place=where, problem=problem, fix="put each record on a line of its own, or drop columns")
