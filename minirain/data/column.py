"""One column of a table, and the two ways to read its cells: as categories or as numbers."""

import re
import unicodedata
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from minirain.data.files import LARGEST_NUMBER, DataError, quote

GAPS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"}  # in a column of numbers
TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*((?!\1)[.,]\d*)?")  # 1,234.5
EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234: about one, or over a thousand?
FRACTION = re.compile(r"[-+]?\d*([.,])\d+([eE][-+]?\d+)?")


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    cells: list[str]  # each distinct cell once
    codes: np.ndarray  # for each row, its place in `cells`
    lines: np.ndarray  # for each row, where it came from
    place: str  # what messages put before a line's number
    delimiter: str
    decimal: str | None  # the user's --decimal

    def take(self, rows: np.ndarray) -> "Column":
        return replace(self, codes=self.codes[rows], lines=self.lines[rows])

    def refuse(self, is_bad: np.ndarray, cause: str) -> None:
        """Raise an error for the first row, if there is one, that `is_bad`."""
        if is_bad.any():
            row = is_bad.argmax()
            cell = f"{quote(self.cells[self.codes[row]])} in column {quote(self.name)}"
            raise DataError(f"{self.place} {self.lines[row]}: {cell} {cause}.")

    @cached_property
    def categories(self) -> tuple[list[str], np.ndarray]:
        """The distinct categories, and each row's place among them."""
        places: dict[str, int] = {}
        merged = [places.setdefault(category(cell), len(places)) for cell in self.cells]
        return list(places), np.array(merged, np.int32)[self.codes]

    @property
    def is_empty(self) -> np.ndarray:
        return np.array([not cell for cell in self.cells], bool)[self.codes]

    @cached_property
    def is_gap(self) -> np.ndarray:
        return np.array([cell.casefold() in GAPS for cell in self.cells], bool)[self.codes]

    @cached_property
    def numbers(self) -> np.ndarray:
        """For each row, its number, or NaN if it has none."""
        mark = self.decimal or self.find_decimal_mark()
        return np.array([number(cell, mark) for cell in self.cells], float)[self.codes]

    def checked_numbers(self, advice: str) -> np.ndarray:
        cause = f"is not a plain number under {LARGEST_NUMBER:g}. {advice}"
        self.refuse(np.isnan(self.numbers) & ~self.is_gap, cause)
        return self.numbers

    def find_decimal_mark(self) -> str:
        """The mark of the first cell that can be read in only one way."""
        for cell in self.cells:
            if EITHER_WAY.fullmatch(cell):
                continue
            if grouped := GROUPED.fullmatch(cell):
                return "." if grouped[1] == "," else ","
            if fraction := FRACTION.fullmatch(cell):
                return fraction[1]
        # Spreadsheets that write semicolons mostly group thousands with a point.
        in_doubt = [
            bool(EITHER_WAY.fullmatch(cell)) and ("," in cell or self.delimiter == ";")
            for cell in self.cells
        ]
        cause = 'could be a fraction or thousands. Say which with --decimal "." or --decimal ","'
        self.refuse(np.array(in_doubt, bool)[self.codes], cause)
        return "."


def category(cell: str) -> str:
    """One spelling for what programs write in several: 7 and 7.0, 0.5 and 0,5, True and TRUE."""
    if FRACTION.fullmatch(cell):
        return re.sub(r"(?<=\d)\.0+$", "", cell.replace(",", "."))
    return cell.lower() if cell.lower() in ("true", "false") else tidy_text(cell)


def tidy_text(text: str) -> str:
    """Without the differences that cannot be seen: kinds of space, and ways to write an accent."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def number(cell: str, decimal_mark: str) -> float:
    other_mark = "." if decimal_mark == "," else ","
    if (grouped := GROUPED.fullmatch(cell)) and grouped[1] == other_mark:
        cell = cell.replace(other_mark, "")
    try:
        value = float(TRUTHS.get(cell.lower(), cell).replace(decimal_mark, "."))
    except ValueError:
        return np.nan
    is_plain = other_mark not in cell and "_" not in cell and abs(value) <= LARGEST_NUMBER
    return value if is_plain else np.nan
