"""`trainkit report`."""

import typer


def report() -> None:
    """Not built yet."""
    raise typer.BadParameter("trainkit report is not built yet")
