"""One column of a table, and the two ways to read its cells: as categories or as numbers."""

import re
import unicodedata
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from minirain.data.files import LARGEST_NUMBER, DataError, quote

GAPS = {"", "na", "n/a", "nan", "null", "none", "?", "-", ".", "\\n"}  # in a column of numbers
GAPS |= {"#n/a", "#div/0!", "#value!", "#num!", "#ref!"}
TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*((?!\1)[.,]\d*)?")  # 1,234.5
EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234: about one, or over a thousand?
EITHER_WAY_WITH_COMMA = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
FRACTION = re.compile(r"[-+]?\d*([.,])\d+([eE][-+]?\d+)?")


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    cells: list[str]  # each distinct cell once
    codes: np.ndarray  # for each row, its place in `cells`
    lines: np.ndarray  # for each row, where it came from
    place: str  # what messages put before a line's number
    may_group_with_points: bool  # as files with semicolons or decimal commas mostly do
    decimal: str | None  # the user's --decimal
    usual_mark: str | None = None  # the training file's, for cells that could be read either way

    def take(self, rows: np.ndarray) -> "Column":
        return replace(self, codes=self.codes[rows], lines=self.lines[rows])

    def read_like(self, mark: str | None) -> "Column":
        return replace(self, usual_mark=mark)

    def matches(self, pattern: re.Pattern[str]) -> np.ndarray:
        return np.array([bool(pattern.fullmatch(cell)) for cell in self.cells], bool)[self.codes]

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
        return np.array([number(cell, self.mark or ".") for cell in self.cells], float)[self.codes]

    def checked_numbers(self, advice: str) -> np.ndarray:
        cause = f"is not a plain number under {LARGEST_NUMBER:g}. {advice}"
        self.refuse(np.isnan(self.numbers) & ~self.is_gap, cause)
        return self.numbers

    @cached_property
    def mark(self) -> str | None:
        """The decimal mark: the user's, or that of the first cell that has only one reading."""
        if self.decimal:
            return self.decimal
        for cell in self.cells:
            if EITHER_WAY.fullmatch(cell):
                continue
            if grouped := GROUPED.fullmatch(cell):
                return "." if grouped[1] == "," else ","
            if fraction := FRACTION.fullmatch(cell):
                return fraction[1]
        if not self.usual_mark:
            in_doubt = EITHER_WAY if self.may_group_with_points else EITHER_WAY_WITH_COMMA
            advice = 'Say which with --decimal "." or --decimal ","'
            self.refuse(self.matches(in_doubt), f"could be a fraction or thousands. {advice}")
        return self.usual_mark or ("." if self.matches(EITHER_WAY).any() else None)


def category(cell: str) -> str:
    """One spelling for what programs write in several: 7, 7.0 and 7.0e+00; True and TRUE."""
    if fraction := FRACTION.fullmatch(cell):
        cell = cell.replace(",", ".")
        return re.sub(r"(?<=\d)\.0+$", "", repr(float(cell)) if fraction[2] else cell)
    return cell.lower() if cell.lower() in ("true", "false") else tidy_text(cell)


def name_key(name: object) -> str:
    """Names match whatever their letter case and spacing."""
    return tidy_text(str(name)).casefold()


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
