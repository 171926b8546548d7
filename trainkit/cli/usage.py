"""Usage lines and mistakes on the command line, in the words of the manual and of every other error."""

from typing import Any

from typer import TyperException
from typer.core import TyperArgument, TyperCommand


class Command(TyperCommand):
    """Names an argument as `CONFIG` or `[KEY=VALUE]...`, without its Python type."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*self._arguments(), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        options = [one.get_help_record(ctx) for one in self.get_params(ctx) if not isinstance(one, TyperArgument)]
        for title, rows in {"Arguments": list(self._arguments().items()), "Options": options}.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def _arguments(self) -> dict[str, str]:
        arguments = [one for one in self.params if isinstance(one, TyperArgument)]
        return {one.metavar or str(one.name).upper(): one.help or "" for one in arguments}


def usage_message(error: TyperException) -> str:
    text = " ".join(error.format_message().replace("Value error, ", "").split())
    path = context.command_path if (context := getattr(error, "ctx", None)) else "trainkit"
    return f"error: {text[:1].lower()}{text[1:]}\n`{path} --help` shows the usage."
