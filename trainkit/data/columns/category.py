"""A column of categories, which a model gets as their numbers."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainkit.data.columns.cells import as_category
from trainkit.data.columns.inputs import Input
from trainkit.data.columns.kinds import MAX_CATEGORIES
from trainkit.data.columns.numbers import Found
from trainkit.data.columns.stored.block import Cells

UNKNOWN = 0


@dataclass
class CategoryColumn:
    name: str
    known: dict[str, int]  # numbered from 1; the missing ones are the category ""

    @classmethod
    def fit(cls, name: str, counts: Counter[str]) -> "CategoryColumn":
        """Those seen once stay unknown, which teaches the model what to make of an unknown one."""
        common = (category for category, count in counts.most_common(MAX_CATEGORIES) if count > 1)
        return cls(name, {category: number for number, category in enumerate(common, 1)})

    def after(self, older: "CategoryColumn") -> "CategoryColumn":
        """The older categories under their old numbers, then the new ones."""
        categories = list(older.known | self.known)[:MAX_CATEGORIES]
        return CategoryColumn(self.name, {category: number for number, category in enumerate(categories, 1)})

    @property
    def size(self) -> int:
        return len(self.known) + 1

    def encode(self, cells: Cells, missing: Collection[str], unknown: Found, start: int = 0) -> NDArray[np.int16]:
        """`start` is the row of the first cell, for `unknown`."""
        coded = cells.coded()
        categories = map(as_category, coded.values)
        codes = np.array([self.known.get("" if one in missing else one, UNKNOWN) for one in categories], np.int16)
        unknown.add(coded, codes == UNKNOWN, np.arange(start, start + len(cells)))
        return codes[coded.codes]

    def description(self) -> dict[str, Any]:
        return {"column": self.name, "values": list(self.known)}

    def input(self) -> Input:
        return Input(self.name, "category", categories=self.known)

    def example(self, random: Random) -> int:
        return random.randrange(self.size)

    def shown(self, value: Any) -> str:
        return ["<unknown>", *self.known][int(value)] or "<missing>"

    def is_missing(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        return np.asarray(values == self.known.get("", -1))

    def is_unknown(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        return np.asarray(values == UNKNOWN)
