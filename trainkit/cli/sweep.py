"""`trainkit sweep`."""

import typer


def sweep() -> None:
    """Not built yet."""
    raise typer.BadParameter("trainkit sweep is not built yet")
