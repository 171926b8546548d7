"""`trainkit export`."""

import typer


def export() -> None:
    """Not built yet."""
    raise typer.BadParameter("trainkit export is not built yet")
