"""Delimited text, DataFrames and dicts, as named columns of text."""

import re
from array import array
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from minirain.data.column import Column, name_key
from minirain.data.delimited import Records, read_records
from minirain.data.files import DataError, open_text, quote, read_line

DECIMAL_COMMA = re.compile(r"-?\d+,\d\d?|-?0,\d+")
GAPS_IN_MEMORY = ("None", "nan", "<NA>", "NaT")


class Table:
    def __init__(self, columns: Iterable[Column], has_header: bool = True) -> None:
        self.columns, self.has_header = list(columns), has_header
        self._by_name: dict[str, Column] = {}
        for column in self.columns:
            if self._by_name.setdefault(name_key(column.name), column) is not column:
                raise DataError(f"Two columns are named {quote(column.name)}. Rename one.")

    def __getitem__(self, name: str) -> Column:
        if name_key(name) in self._by_name:
            return self._by_name[name_key(name)]
        if re.fullmatch(r"-[1-9]\d{0,8}", str(name)) and -int(name) <= len(self.columns):
            return self.columns[int(name)]
        names = ", ".join(quote(column.name) for column in self.columns[:30])
        raise DataError(f"There is no column {quote(name)}. The columns are {names}.")

    def where(self, keep: np.ndarray) -> "Table":
        return self if keep.all() else Table((x.take(keep) for x in self.columns), self.has_header)

    def without_empty_rows(self) -> "Table":
        return self.where(~np.all([column.is_empty for column in self.columns], axis=0))


def read_table(
    source: Any, names: Sequence[str], has_header: bool | None, encoding: str, decimal: str | None
) -> Table:
    """Read a path, a DataFrame or a dict. If `has_header` isn't known yet, `names` settle it."""
    if decimal not in (None, ".", ","):
        raise DataError(f'--decimal is "." or ",", not {quote(decimal)}.')
    if not isinstance(source, Path):
        return from_memory(source, decimal)
    with open_text(source, encoding) as file:
        lines = iter(lambda: read_line(file, source), "")
        header, has_header, records, delimiter = read_records(lines, names, has_header, source)
        columns = collect(header, records, f"{source}, line", delimiter, [decimal] * len(header))
    return Table(columns, has_header)


def from_memory(source: Any, decimal: str | None) -> Table:
    def text(cell: object) -> str:
        if isinstance(cell, str):
            return cell.strip()
        return "" if str(cell) in GAPS_IN_MEMORY else str(cell)

    def has_floats(cells: Iterable[object]) -> bool:
        return any(not isinstance(cell, str) and "." in str(cell) for cell in cells)

    header, columns = [str(name) for name in source], [cells for _, cells in source.items()]
    is_list = [hasattr(cells, "__len__") and not isinstance(cells, str | dict) for cells in columns]
    if not all(is_list) or len({len(cells) for cells in columns}) != 1:
        raise DataError("A table needs columns that are lists or arrays, all of one length.")
    records = enumerate((list(map(text, row)) for row in zip(*columns, strict=True)), 1)
    marks = ["." if has_floats(cells) else decimal for cells in columns]
    return Table(collect(header, records, "Row", "", marks))


def collect(
    header: list[str], records: Records, place: str, delimiter: str, marks: list[str | None]
) -> list[Column]:
    """Keep each distinct cell once, and a small code for each row."""
    distinct: list[dict[str, int]] = [{} for _ in header]
    codes, lines = array("i"), array("i")
    for line, cells in records:
        codes.extend([d.setdefault(c, len(d)) for d, c in zip(distinct, cells, strict=True)])
        lines.append(line)
    points = delimiter == ";" or any(map(has_decimal_commas, distinct))
    by_column, rows = np.asarray(codes).reshape(-1, len(header)).T, np.asarray(lines)
    return [
        Column(name or f"Unnamed: {i}", list(d), by_column[i], rows, place, points, marks[i])
        for i, (name, d) in enumerate(zip(header, distinct, strict=True))
        if name or any(d)
    ]


def has_decimal_commas(cells: Iterable[str]) -> bool:
    first = list(islice(cells, 100))
    return 2 * sum(bool(DECIMAL_COMMA.fullmatch(cell)) for cell in first) > len(first)
