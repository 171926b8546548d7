"""What a run returns, and the tables that a notebook shows."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import yaml

from trainkit.formatting import number_text


def html_text(text: object, tag: str = "div") -> str:
    """The classes keep a notebook from typesetting what stands between two dollar signs."""
    return f'<{tag} class="tex2jax_ignore mathjax_ignore">{escape(str(text))}</{tag}>'


def html_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [[html_text(title, "th") for title in header], *([html_text(cell, "td") for cell in row] for row in rows)]
    head, *body = (f"<tr>{''.join(cells)}</tr>" for cells in lines)
    return f"<table><thead>{head}</thead><tbody>{''.join(body)}</tbody></table>"


class Summary(dict[str, Any]):
    """A dict of `out`, `steps`, `best` and `test`, which a notebook shows as a table."""

    def _repr_html_(self) -> str:
        best, test = self.get("best"), self.get("test") or {}
        results = [(f"dev (best, step {best['step']})", best)] if best else []
        results += [("test", test)] if isinstance(test.get("samples"), int) else test.items()
        names = list(dict.fromkeys(name for _, result in results for name in result["metrics"]))
        rows = [[split, *(number_text(result["metrics"].get(name)) for name in names)] for split, result in results]
        heading = f"steps: {self.get('steps')}" + (f", in {self['out']}" if self.get("out") else "")
        return html_text(heading) + html_table(["split", *names], rows or [["no dev or test scores"]])

    def __reduce__(self) -> tuple[Any, ...]:
        """As a class that torch's restricted loader knows, since users put summaries into their checkpoints."""
        return OrderedDict, (), None, None, iter(self.items())


for _dumper in (yaml.SafeDumper, yaml.Dumper):
    _dumper.add_representer(Summary, yaml.SafeDumper.represent_dict)
