"""What openpyxl does not tell of a sheet that it streams: its merged cells, and formulas that were never computed."""

from dataclasses import dataclass, field
from typing import IO
from xml.parsers import expat


@dataclass
class CellMarks:
    """Cells and ranges are named as in the sheet: `B2`, `A2:A11`."""

    merged: list[str] = field(default_factory=list)
    unsaved: list[str] = field(default_factory=list)  # formulas without a value
    zeros: list[str] = field(default_factory=list)  # formulas whose value is 0, if no formula has another

    @classmethod
    def of(cls, sheet_xml: IO[bytes]) -> "CellMarks":
        marks, parser, texts = cls(), expat.ParserCreate(namespace_separator=" "), list[str]()
        cell: dict[str, str] = {}
        is_formula = has_results = False

        def start(tag: str, attributes: dict[str, str]) -> None:
            nonlocal cell, is_formula
            if tag.endswith(" c"):
                cell, is_formula = attributes, False
            elif tag.endswith("/main f") and cell:
                is_formula, parser.EndElementHandler = True, end
            elif is_formula and tag.endswith((" v", " t")):
                parser.CharacterDataHandler = texts.append
            elif tag.endswith(" mergeCell"):
                marks.merged.append(attributes["ref"])

        def end(tag: str) -> None:
            nonlocal has_results
            if not tag.endswith(" c"):
                return
            value = "".join(texts).strip()
            if not value and cell.get("t") != "str":  # a formula may well give an empty text
                marks.unsaved.append(cell.get("r", "?"))
            elif value == "0":
                marks.zeros.append(cell.get("r", "?"))
            else:
                has_results = True
            texts.clear()
            parser.CharacterDataHandler = parser.EndElementHandler = None

        parser.StartElementHandler = start
        parser.ParseFile(sheet_xml)
        if has_results:
            marks.zeros.clear()
        return marks
