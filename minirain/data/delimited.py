"""Delimited text as a header and rows of cells."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, product
from pathlib import Path

from minirain.data.column import FRACTION, name_key
from minirain.data.files import DataError, quote

DELIMITERS = "\t;|,"  # a comma last, as it may be a decimal mark
HEADER_WITHIN = 100  # lines
MOVIELENS_ROW = re.compile(r"\d+(\t|::)\d+\1[\d.]+\1\d{9,10}\s*")  # u.data and ratings.dat
MOVIELENS_HEADER = ["user", "item", "rating", "timestamp"]
POSITION = re.compile(r"-?\d{1,9}")
END = "\uffff"  # follows the last line, to show a quote that is still open there
STRAY_QUOTE = 'Remove a stray quote, or write a cell such as "Al as """Al".'

Records = Iterator[tuple[int, list[str]]]  # the line that each row starts on, and its cells


def read_records(
    lines: Iterator[str], names: Sequence[str], has_header: bool | None, path: Path
) -> tuple[list[str], bool, Records, str]:
    """The columns' names, whether they are from a header, the rows, and the delimiter."""
    top = list(islice(lines, HEADER_WITHIN))
    lines, first = chain(top, lines), next(filter(str.strip, top), "")
    if is_movielens := MOVIELENS_ROW.fullmatch(first):
        lines, first = (line.replace("::", "\t") for line in lines), first.replace("::", "\t")
    delimiter = next((x for x in DELIMITERS if len(first_row([first], x)[0]) > 1), ",")
    cells, n_skipped = first_row([first], delimiter)[0], 0
    if has_header is None:
        has_header = not are_positions(names, cells, path)
    if not has_header:
        header = [str(i) for i in range(max(1, len(cells)))]
    elif is_movielens:
        header = MOVIELENS_HEADER
    else:
        header, n_skipped, delimiter = find_header(top, names, path)
    records = split(islice(lines, n_skipped, None), delimiter, len(header), path, n_skipped + 1)
    return header, has_header, to_width(records, header, delimiter, path), delimiter


def first_row(lines: list[str], delimiter: str) -> tuple[list[str], int]:
    """Its cells, and how many lines they take."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    with suppress(csv.Error):  # a title, or the wrong delimiter
        return [cell.strip() for cell in next(reader)], reader.line_num
    return [], 0


def are_positions(names: Sequence[str], cells: list[str], path: Path) -> bool:
    """Whether `names` count columns, so that the first row, `cells`, is data."""
    if not all(POSITION.fullmatch(name) for name in names):
        return False
    numbers = [int(cell) for cell in cells if POSITION.fullmatch(cell)]
    counts_up = len(numbers) > 1 and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    if not set(names) <= set(cells) or any(map(FRACTION.fullmatch, cells)):
        return True
    if max(map(int, names)) >= len(cells) or (counts_up and numbers[:3] == [0, 1, 2]):
        return False  # names such as years, or pandas' 0, 1, 2
    if counts_up:
        raise DataError(
            f"{path} begins {quote(', '.join(cells))}, which could be a header or a row. Give it "
            "a header with words for names."
        )
    return True


def find_header(top: list[str], names: Sequence[str], path: Path) -> tuple[list[str], int, str]:
    """The first row that has the most of `names`, the line that it ends on, and its delimiter."""
    wanted, candidates = set(map(name_key, names)), []
    for start, delimiter in product(range(len(top)), DELIMITERS):
        cells, n_lines = first_row(top[start:], delimiter)
        if found := len(wanted & set(map(name_key, cells))):
            # A title may be just the target's name, but a header has other cells too.
            rank = -found, sum(map(bool, cells)) < 2, start, -len(cells), delimiter != ","
            candidates.append((rank, (cells, start + n_lines, delimiter)))
    if not candidates:
        raise DataError(
            f"{path} has no column {quote(names[0])}: none of its first {HEADER_WITHIN} lines "
            f"names it. It begins {quote(''.join(top[:1]).strip())}. Columns are split at commas, "
            "semicolons, tabs or |. To train on a file with no header, give positions: 0 is the "
            "first column, and -1 the last."
        )
    return min(candidates)[1]


def split(lines: Iterator[str], delimiter: str, width: int, path: Path, first_line: int) -> Records:
    reader = csv.reader(chain(lines, [END]), delimiter=delimiter, skipinitialspace=True)
    line = first_line
    try:
        while (cells := next(reader)) != [END]:
            text = delimiter.join(cells)
            if text.endswith(END) or ("\n" in text and holds_rows(text, delimiter, width)):
                raise csv.Error("a quote opens here, and takes in the rows below")
            yield line, [cell.strip() for cell in cells]
            line = first_line + reader.line_num
    except csv.Error as error:
        raise DataError(f"{path}, line {line}: {error}. {STRAY_QUOTE}") from None


def to_width(records: Records, header: list[str], delimiter: str, path: Path) -> Records:
    """Rows as wide as the header. A blank line is no row, unless there is only one column."""
    width, n_named = len(header), max(i for i, name in enumerate(header, 1) if name)
    for line, cells in records:
        if len(cells) == width:
            yield line, cells
        elif any(cells[width:]) or (len(cells) < n_named and any(cells)):
            advice = f"A cell that holds {delimiter!r} needs quotes, and each column a name"
            advice = advice if len(cells) > width else "Complete the row, or remove it"
            raise DataError(
                f"{path}, line {line}: {quote(delimiter.join(cells))} has {len(cells)} cells, but "
                f"the header has {width}. {advice}."
            )
        elif len(cells) > 1 or any(cells) or width == 1:
            yield line, (cells + [""] * width)[:width]


def holds_rows(text: str, delimiter: str, width: int) -> bool:
    """Whether most lines have a row's delimiters. A sentence has a space after each comma."""
    lines = text.split("\n")
    rows = [line for line in lines if line.count(delimiter) == width - 1]
    return sum(width > 3 or x.count(", ") < max(1, width - 1) for x in rows) > len(lines) / 2
