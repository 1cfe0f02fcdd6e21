"""libFM text: one row on each line, as `label id:value id:value ...`."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from minirain.data.text import DataError, open_text, quote

BLOCK_SIZE = 2**18  # characters parsed at once: few enough to stay in the processor's cache
LARGEST_ID = 2**53 - 1  # ids are parsed as float64, which is exact up to here
LARGEST_VALUE = float(np.finfo(np.float32).max)
PADDING_RATIO, PADDING_ALLOWANCE = 20, 10**6
ABSENT = -1  # the id that pads a short row


@dataclass(frozen=True)
class SparseRows:
    """Ids as the file has them, and in its order: a position in the row is a field."""

    ids: np.ndarray  # (rows, fields)
    values: np.ndarray  # (rows, fields)
    labels: np.ndarray  # (rows,)

    def __getitem__(self, rows: np.ndarray) -> "SparseRows":
        return SparseRows(self.ids[rows], self.values[rows], self.labels[rows])


def read_libfm(path: Path, encoding: str = "utf-8", need_labels: bool = True) -> SparseRows:
    blocks, first_line = [], 1
    with open_text(path, encoding) as file:
        while text := file.read(BLOCK_SIZE) + file.readline():
            try:
                blocks.append(parse(text, need_labels))
            except ValueError:
                raise first_fault(text, need_labels, path, first_line) from None
            first_line += text.count("\n")
    if not any(len(ids) for _, _, ids, _ in blocks):
        raise DataError(f"{path} has no rows with features.")
    labels, lengths, ids, values = map(np.concatenate, zip(*blocks, strict=True))

    shape = len(lengths), int(lengths.max())
    if shape[0] * shape[1] == len(ids):
        return SparseRows(ids.reshape(shape), values.reshape(shape), labels)
    if shape[0] * shape[1] > max(PADDING_RATIO * len(ids), PADDING_ALLOWANCE):
        raise DataError(
            f"{path}: row {lengths.argmax() + 1:,} has {shape[1]:,} features, over {PADDING_RATIO} "
            "times the average. Every row is padded to the longest, so shorten or remove it."
        )
    rows = SparseRows(np.full(shape, ABSENT, np.int64), np.zeros(shape, np.float32), labels)
    present = np.arange(shape[1]) < lengths[:, None]
    rows.ids[present], rows.values[present] = ids, values
    return rows


def parse(text: str, need_labels: bool) -> tuple[np.ndarray, ...]:
    """Whole lines as (labels, row lengths, ids, values), with no Python loop over them."""
    text = re.sub(r"qid:\d+", "", re.sub(r"#.*", "", text))
    chars = np.frombuffer(f"\n{text}\n".encode("ascii"), np.uint8)
    is_colon = chars == ord(":")
    is_gap = is_colon | (chars <= ord(" "))
    edges = np.flatnonzero(is_gap[1:] != is_gap[:-1])
    before, last = edges[::2], edges[1::2]  # for each number: the gap before it, its last digit
    is_value, is_id = is_colon[before], is_colon[last + 1]
    # The first number after each line break starts a row; blank lines repeat a start.
    bounds = np.unique(np.searchsorted(before, np.flatnonzero(chars == ord("\n"))))
    starts = bounds[:-1]
    has_label = ~is_id[starts]

    is_bare = ~(is_id | is_value)
    pairs_are_whole = is_colon.sum() == is_id.sum() == is_value.sum() == (is_id & ~is_value).sum()
    if not pairs_are_whole or is_bare.sum() != has_label.sum() or (need_labels > has_label).any():
        raise ValueError("expected a label and then id:value pairs")

    one_line = text.replace(":", " ").replace("\n", " ")
    try:
        numbers = np.loadtxt([one_line], ndmin=1) if len(before) else np.zeros(0)
        if len(numbers) != len(before) or not (abs(numbers) <= LARGEST_VALUE).all():
            raise ValueError
    except ValueError:
        raise ValueError("labels and values must be finite numbers, such as -1 or 0.5") from None
    at_id = np.flatnonzero(is_id)
    ids, values = numbers[at_id], numbers[at_id + 1]
    if ((ids < 0) | (ids > LARGEST_ID) | (ids != np.floor(ids))).any():
        raise ValueError(f"ids must be whole numbers from 0 to {LARGEST_ID:,}")
    labels = np.where(has_label, numbers[starts], np.nan).astype(np.float32)
    return labels, np.diff(bounds) // 2, ids.astype(np.int64), values.astype(np.float32)


def first_fault(text: str, need_labels: bool, path: Path, first_line: int) -> DataError:
    """Parse a bad block again line by line, to say which line is at fault."""
    for number, line in enumerate(text.split("\n"), first_line):
        try:
            parse(line, need_labels)
        except ValueError as error:
            cause = "it has a character outside ASCII" if isinstance(error, UnicodeError) else error
            hint = "" if re.search(r"\s\d+:", line) else " If it is a table, give --target."
            return DataError(f"{path}, line {number}: {quote(line)} is not libFM: {cause}.{hint}")
    return DataError(f"{path} is not libFM text.")
