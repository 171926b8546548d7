"""Usage lines and mistakes on the command line, in the words of the manual and of every other error."""

import re
from typing import Any

from typer import BadParameter
from typer.core import TyperArgument, TyperCommand

_REMARKS = re.compile(r"\.\s+\[(?:default: ([^;\]]+))?(?!required)[^\]]*\]$")  # typer's, as in [default: 1; x>=1]

UsageError: Any = BadParameter.__base__  # click's own, or the private copy that newer versions of typer have


class Command(TyperCommand):
    """Names an argument as `CONFIG` or `[KEY=VALUE]...`, without its Python type."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*self._arguments(), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        records = [one.get_help_record(ctx) for one in self.get_params(ctx) if not isinstance(one, TyperArgument)]
        options = [(flags, _REMARKS.sub(_default_in_words, text)) for flags, text in filter(None, records)]
        for title, rows in {"Arguments": list(self._arguments().items()), "Options": options}.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def _arguments(self) -> dict[str, str]:
        arguments = [one for one in self.params if isinstance(one, TyperArgument)]
        return {one.metavar or str(one.name).upper(): one.help or "" for one in arguments}


def _default_in_words(remarks: re.Match[str]) -> str:
    return f"; default: {remarks[1]}." if remarks[1] else "."


def usage_message(error: Any) -> str:
    text = " ".join(error.format_message().replace("Value error, ", "").replace("Input should", "must").split())
    context = getattr(error, "ctx", None)
    if text.startswith("No such option"):  # which versions of typer word differently
        near = [name for name in error.possibilities or () if name != "--help"]
        text = f"no such option: {error.option_name}" + "".join(f"; did you mean {name}?" for name in near[:1])
        if context and not near and "[KEY=VALUE]" in context.get_usage():
            text += "; a config's key is set as in optimizer.lr=3e-4"
    path = context.command_path if context else "trainkit"
    return f"error: {text[:1].lower()}{text[1:]}\n`{path} --help` shows the usage."
