"""What a process knows of being one of several, before torch is imported."""

import os
import warnings

TO_GO_ON = "--resume goes on from the last save, if there was one"


def launched_rank() -> int | None:
    """Its rank, if torchrun or a launcher like it has started several."""
    is_launched = {"MASTER_ADDR", "RANK"} <= os.environ.keys() and os.environ.get("WORLD_SIZE", "1") != "1"
    return int(os.environ["RANK"]) if is_launched else None


def fall_silent() -> None:
    """For all but the first process. Errors still get through."""
    with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 1)
    warnings.simplefilter("ignore")
