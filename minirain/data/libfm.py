"""libFM text: one row on each line, as `label id:value id:value ...`."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from minirain.data.files import LARGEST_NUMBER, DataError, open_text, quote, read_line

BLOCK_SIZE = 2**17  # characters parsed at once: few enough to stay in the processor's cache
LARGEST_ID = 2**53 - 1  # ids are parsed as float64, which is exact up to here
EXACT_DIGITS = 15
PADDING_RATIO, PADDING_ALLOWANCE = 20, 10**6  # padding may not outgrow the data by more
ABSENT = -1  # the id that pads a short row


@dataclass(frozen=True)
class SparseRows:
    """Ids as the file has them, and in its order: a position in the row is a field."""

    ids: np.ndarray  # (rows, fields)
    values: np.ndarray  # (rows, fields)
    labels: np.ndarray  # (rows,)

    def __getitem__(self, rows: np.ndarray) -> "SparseRows":
        return SparseRows(*(x.take(rows, axis=0) for x in (self.ids, self.values, self.labels)))

    def cells(self) -> list[np.ndarray]:
        """For each field, every row's id and value in one integer."""
        pairs = zip(self.ids.T, self.values.T.view(np.int32), strict=True)
        return [ids ^ (bits.astype(np.int64) << 32) for ids, bits in pairs]


def read_libfm(path: Path, encoding: str = "utf-8", need_labels: bool = True) -> SparseRows:
    blocks, first_line = [], 1
    with open_text(path, encoding) as file:
        while text := file.read(BLOCK_SIZE) + read_line(file, path):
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
    """Whole lines as (labels, row lengths, ids, values), found in bulk from where the gaps are."""
    text = re.sub(r"qid:\d+", "", re.sub(r"#.*", "", text)).replace("\t", " ")
    chars = np.frombuffer(f"\n{text}\n".encode("ascii"), np.uint8)
    is_colon, is_break = chars == ord(":"), chars == ord("\n")
    is_gap = is_colon | is_break | (chars == ord(" "))
    edges = np.flatnonzero(is_gap[1:] != is_gap[:-1]) + 1
    starts, ends = edges[::2], edges[1::2]  # of each number
    is_id, is_value = is_colon[ends], is_colon[starts - 1]
    at_id = np.flatnonzero(is_id & ~is_value)
    at_label = np.flatnonzero(~is_id & ~is_value)

    # The first number after a line break starts a row; a blank line repeats the next row's start.
    bounds = np.searchsorted(starts, np.flatnonzero(is_break))
    bounds = bounds[np.diff(bounds, prepend=-1) > 0]
    has_label = ~is_id[bounds[:-1]]
    pairs_are_whole = np.count_nonzero(is_colon) == np.count_nonzero(is_value) == len(at_id)
    labels_are_first = len(at_label) == has_label.sum() and (has_label.all() or not need_labels)
    if not (pairs_are_whole and labels_are_first):
        raise ValueError("expected a label and then id:value pairs")

    labels = np.full(len(has_label), np.nan, np.float32)
    labels[has_label], ids, values = (
        to_numbers(chars, starts[at], ends[at]) for at in (at_label, at_id, at_id + 1)
    )
    if ((ids < 0) | (ids > LARGEST_ID) | (ids != np.floor(ids))).any():
        raise ValueError(f"ids must be whole numbers from 0 to {LARGEST_ID:,}")
    return labels, np.diff(bounds) // 2, ids.astype(np.int64), values.astype(np.float32)


def to_numbers(chars: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """`float(chars[start:end])` for each span; whole numbers, the usual case, in bulk."""
    is_negative = chars[starts] == ord("-")
    has_point_zero = (chars[ends - 2] == ord(".")) & (chars[ends - 1] == ord("0"))
    units = ends - 1 - 2 * has_point_zero
    n_digits = units + 1 - starts - is_negative
    numbers, is_whole = np.zeros(len(starts)), (n_digits > 0) & (n_digits <= EXACT_DIGITS)
    for place in range(min(n_digits.max(initial=0), EXACT_DIGITS)):
        digit = (chars.take(units - place, mode="clip") - ord("0")) * (place < n_digits)
        is_whole &= digit <= 9
        numbers += digit * 10.0**place
    numbers[is_negative] *= -1

    raw, spans = chars.tobytes(), zip(starts[~is_whole], ends[~is_whole], strict=True)
    with suppress(ValueError):
        numbers[~is_whole] = [float(raw[start:end]) for start, end in spans]
        if (abs(numbers) <= LARGEST_NUMBER).all():
            return numbers
    raise ValueError(f"expected numbers such as -1 or 0.5, no larger than {LARGEST_NUMBER:g}")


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
