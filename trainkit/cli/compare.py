"""`trainkit compare`."""

import typer


def compare() -> None:
    """Not built yet."""
    raise typer.BadParameter("trainkit compare is not built yet")
