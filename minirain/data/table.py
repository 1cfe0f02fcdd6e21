"""Delimited text, DataFrames and dicts, as named columns of text."""

import csv
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from minirain.data.column import Column, tidy_text
from minirain.data.files import DataError, open_text, quote

DELIMITERS = ",;\t|"
HEADER_WITHIN = 100  # lines
MOVIELENS_ROW = re.compile(r"\d+(\t|::)\d+\1[\d.]+\1\d{9,10}\s*")  # u.data and ratings.dat
MOVIELENS_HEADER = ["user", "item", "rating", "timestamp"]
GAPS_IN_MEMORY = ("None", "nan", "<NA>", "NaT")

Records = Iterator[tuple[int, list[str]]]  # the line that each row starts on, and its cells


def name_key(name: object) -> str:
    """Names match whatever their letter case and spacing."""
    return tidy_text(str(name)).casefold()


class Table:
    def __init__(self, columns: Iterable[Column]) -> None:
        self.columns = list(columns)
        self._by_name: dict[str, Column] = {}
        for column in self.columns:
            if self._by_name.setdefault(name_key(column.name), column) is not column:
                raise DataError(f"Two columns are named {quote(column.name)}. Rename one.")

    def __getitem__(self, name: str) -> Column:
        if name_key(name) not in self._by_name:
            names = ", ".join(quote(column.name) for column in self.columns[:30])
            raise DataError(f"There is no column {quote(name)}. The columns are {names}.")
        return self._by_name[name_key(name)]


def read_table(source: Any, names: Sequence[str], encoding: str, decimal: str | None) -> Table:
    """Read a path, a DataFrame or a dict. In a file, the header is the first row with `names`."""
    if decimal not in (None, ".", ","):
        raise DataError(f'--decimal is "." or ",", not {quote(decimal)}.')
    if not isinstance(source, Path):
        header, records = records_in_memory(source, decimal or ".")
        return collect(header, records, "Row", "", decimal)
    with open_text(source, encoding) as file:
        top = list(islice(file, HEADER_WITHIN))
        lines: Iterator[str] = chain(top, file)
        if MOVIELENS_ROW.fullmatch(next(filter(str.strip, top), "")):
            header, delimiter = MOVIELENS_HEADER, "\t"
            records = split((line.replace("::", "\t") for line in lines), delimiter, source)
        else:
            start, delimiter = find_header(top, names, source)
            records = split(islice(lines, start - 1, None), delimiter, source, start)
            header = next(records)[1]
        return collect(header, records, f"{source}, line", delimiter, decimal)


def records_in_memory(source: Any, decimal: str) -> tuple[list[str], Records]:
    def text(cell: object) -> str:
        if isinstance(cell, str):
            return cell.strip()
        return "" if str(cell) in GAPS_IN_MEMORY else str(cell).replace(".", decimal)

    header, columns = [str(name) for name in source], [cells for _, cells in source.items()]
    is_list = [hasattr(cells, "__len__") and not isinstance(cells, str | dict) for cells in columns]
    if not all(is_list) or len({len(cells) for cells in columns}) != 1:
        raise DataError("A table needs columns that are lists or arrays, all of one length.")
    return header, enumerate((list(map(text, row)) for row in zip(*columns, strict=True)), 1)


def find_header(top: list[str], names: Sequence[str], path: Path) -> tuple[int, str]:
    """The line and the delimiter of the first row that has the most of `names`."""
    wanted, candidates = set(map(name_key, names)), []
    for delimiter in DELIMITERS:
        for start in range(len(top)):
            with suppress(DataError):  # a title, or the wrong delimiter
                line, cells = next(split(top[start:], delimiter, path, start + 1), (0, []))
                found = len(wanted & set(map(name_key, cells)))
                # A title may be just the target's name, but a header has other cells too.
                if found:
                    n_cells = sum(map(bool, cells))
                    candidates.append((-found, n_cells < 2, line, -len(cells), delimiter))
    if not candidates:
        raise DataError(
            f"{path} has no header: none of its first {HEADER_WITHIN} lines names the column "
            f"{quote(names[0])}. It begins {quote(''.join(top[:1]).strip())}."
        )
    _, _, line, _, delimiter = min(candidates)
    return line, delimiter


def split(lines: Iterable[str], delimiter: str, path: Path, line: int = 1) -> Records:
    """The rows that are not empty, with spaces stripped from their cells."""
    reader = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
    lines, row_lines, put_back = iter(lines), list[str](), list[str]()

    def feed() -> Iterator[str]:
        while text := put_back.pop() if put_back else next(lines, ""):
            row_lines.append(text)
            yield text

    rows = reader(feed(), strict=True)
    while True:
        try:
            cells = next(rows)
        except StopIteration:
            return
        except csv.Error:
            # The quotes do not pair up. Read one line alone, lest they swallow the rows below.
            put_back += reversed(row_lines[1:])
            del row_lines[1:]
            rows = reader(feed(), strict=True)
            try:
                cells = next(reader(row_lines))
            except csv.Error as error:
                raise DataError(f"{path}, line {line}: {error}.") from None
            if cells[-1].endswith("\n"):  # a quote that never closes is part of the text
                cells = row_lines[0].split(delimiter)
        if any(cells := [cell.strip() for cell in cells]):
            yield line, cells
        line += len(row_lines)
        row_lines.clear()


def collect(
    header: list[str], records: Records, place: str, delimiter: str, decimal: str | None
) -> Table:
    """Keep each distinct cell once, and a small code for each row."""
    width = len(header)
    n_named = max((i for i, name in enumerate(header, 1) if name), default=0)
    distinct: list[dict[str, int]] = [{} for _ in header]
    codes, lines = array("i"), array("i")
    for line, cells in records:
        if len(cells) != width:
            if len(cells) < n_named or any(cells[width:]):
                raise DataError(
                    f"{place} {line}: {quote(delimiter.join(cells))} has {len(cells)} cells, but "
                    f"the header has {width}. A cell that holds {delimiter!r} needs quotes."
                )
            cells = (cells + [""] * width)[:width]
        codes.extend([d.setdefault(c, len(d)) for d, c in zip(distinct, cells, strict=True)])
        lines.append(line)
    by_column, row_lines = np.asarray(codes).reshape(-1, width).T, np.asarray(lines)
    return Table(
        Column(name or f"Unnamed: {i}", list(d), by_column[i], row_lines, place, delimiter, decimal)
        for i, (name, d) in enumerate(zip(header, distinct, strict=True))
        if name or any(d)
    )
