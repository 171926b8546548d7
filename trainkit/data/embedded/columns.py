"""What columns of texts and of images have in common."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from random import Random
from typing import Annotated, Any, ClassVar, Generic, Literal, Self, TypeVar

from numpy.typing import NDArray
from pydantic import ConfigDict, with_config

from trainkit.data.columns.cells import as_category, is_usual_mark
from trainkit.data.columns.coded import Coded
from trainkit.data.columns.inputs import Input
from trainkit.data.columns.numbers import Where
from trainkit.data.columns.stored.table import Block, Table
from trainkit.data.pretrained.encoder import PretrainedEncoder
from trainkit.data.readers.tables.header import folded
from trainkit.engine.storage.axes import Names
from trainkit.hub.repository import Repository, require_extra
from trainkit.registry import NameOrFolder

P = TypeVar("P", bound=PretrainedEncoder)


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class PretrainedName:
    type: Literal["pretrained"]
    name: Annotated[str, NameOrFolder]
    revision: str | None = None
    lora: bool = False

    def opened(self) -> tuple[Repository, bool]:
        require_extra(self.lora)
        return Repository(self.name, self.revision), self.lora


class EmbeddedColumns(Generic[P]):
    """All the columns of one kind share a vocabulary or a size, and a model gets them as one tensor."""

    kind: ClassVar[Literal["text", "image"]]

    def __init__(self, names: Sequence[str], missing: Collection[str], pretrained: P | None) -> None:
        self.names, self.missing, self.pretrained = sorted(set(names), key=folded), missing, pretrained

    def fit(self, table: Table, older: Self | None) -> None:
        raise NotImplementedError

    def encode(self, block: Block, where: Where) -> dict[str, NDArray[Any]]:
        """By the name of the model's argument, with a row for each of the block's."""
        raise NotImplementedError

    def example(self, random: Random) -> dict[str, NDArray[Any]]:
        raise NotImplementedError

    def sizes(self) -> dict[str, Any]:
        """What a network needs to know of them."""
        raise NotImplementedError

    def description(self) -> dict[str, Any]:
        raise NotImplementedError

    def state_dict(self) -> dict[str, Any]:
        raise NotImplementedError

    def load_state_dict(self, state: dict[str, Any]) -> None:
        raise NotImplementedError

    def digest(self, table: Table) -> str:
        """Of what the cells point to, outside the table."""
        return ""

    def facts(self) -> dict[str, Any]:
        described, weights = {"count": len(self.names), **self.sizes()}, None
        if self.pretrained:
            facts = self.pretrained.facts()
            described |= {"pretrained": facts["pretrained_config"], "lora": self.pretrained.with_lora}
            described |= {"rate": self.pretrained.rate}
            weights = facts["pretrained_weights"]
        return {f"{self.kind}_columns": described, f"{self.kind}_weights": weights}

    def named(self) -> dict[str, Names]:
        return {f"{self.kind}_columns": Names(list(map(folded, self.names)), f"{self.kind} columns")}

    def inputs(self) -> list[Input]:
        return [Input(name, self.kind, missing=self.missing) for name in self.names]

    def cells(self, block: Block, name: str) -> Coded[Any]:
        """Empty where missing."""
        return block.cells(name).coded().mapped(self._stripped)

    def _stripped(self, cell: Any) -> str | bytes:
        if isinstance(cell, bytes):
            return cell
        text = str(cell).strip()
        is_mark = self.kind == "image" and is_usual_mark(text)  # "None" may well be a text
        return "" if is_mark or (self.missing and as_category(text) in self.missing) else text
