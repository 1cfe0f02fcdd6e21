"""The paper's 70/20/10 split, and what a source becomes once it is split."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from minirain.data.dataset import Dataset, Splits
from minirain.data.encoders import UNSEEN, Encoded, Encoder
from minirain.data.files import DataError

FEWEST_ROWS = 10
COMMON = 0.05  # of the rows
BEYOND_CHANCE = 3  # times as many repeats as there would be if the columns were shuffled apart
FEW_DIFFERENT = 0.2  # of the rows
MIXER = np.uint64(0x9E3779B97F4A7C15)  # odd, with its bits well spread
NEEDS_FIXED_FIELDS = (
    "Deep Crossing needs fixed fields: rows all of one length, with each id always at the same "
    "position. FM takes rows of any shape."
)


@dataclass(frozen=True)
class Data(Splits):
    """Splits, with what was understood of the source and the means to encode more of it."""

    encoder: Encoder
    fixed_fields: bool  # whether Deep Crossing can take it
    notes: tuple[str, ...]

    def summary(self) -> str:
        sizes = [len(part) for part in (self.train, self.validation, self.test)]
        return "\n  ".join(
            (
                f"{self.name}: {sum(sizes):,} rows, {self.n_fields:,} fields, "
                f"{self.n_features:,} features",
                "split: {:,} for training, {:,} for validation, {:,} for test".format(*sizes),
                *self.notes,
            )
        )


def split_rows(n_rows: int, seed: int, n_files: int = 1) -> list[np.ndarray]:
    """The first file's rows for training, and for the parts that have no file of their own."""
    if n_files == 3:
        return [np.arange(n_rows)]
    if n_rows < FEWEST_ROWS:
        raise DataError(f"Splitting takes at least {FEWEST_ROWS} different rows, not {n_rows}.")
    order = np.random.default_rng(seed).permutation(n_rows)
    ends = [n_rows * 7 // 10, n_rows * 9 // 10] if n_files == 1 else [n_rows * 7 // 9]
    return np.split(order, ends)


def split_groups(groups: np.ndarray, seed: int, n_files: int = 1) -> list[np.ndarray]:
    """As `split_rows`, but rows with the same number in `groups` go to the same part."""
    distinct, places = np.unique(groups, return_inverse=True)
    parts = split_rows(len(distinct), seed, n_files)
    turns = np.concatenate(parts).argsort()[places]
    rows, ends = turns.argsort(kind="stable"), np.cumsum([len(part) for part in parts[:-1]])
    return np.split(rows, np.searchsorted(turns[rows], ends))


def originals(columns: Sequence[np.ndarray], labels: np.ndarray) -> np.ndarray:
    """For each row, the first row that it is a copy of, or else itself. Cells are integers.

    Equal rows are separate observations, not copies, where chance explains them (a few columns
    with a few values each), where they are common, or where their labels differ. So are all
    the rows of a file that repeats a few rows with changing labels, such as a log of 30 products.
    """
    n_rows = len(labels)
    hashes = np.zeros(n_rows, np.uint64)
    for cells in columns:
        hashes = (hashes ^ (hashes >> 29) ^ cells.astype(np.uint64)) * MIXER
    _, first, kin, sizes = np.unique(
        hashes, return_index=True, return_inverse=True, return_counts=True
    )
    is_copied = (sizes > 1) & (sizes <= max(2, COMMON * n_rows))
    if not is_copied.any():
        return np.arange(n_rows)

    medians = labels[np.lexsort([labels, kin])][np.cumsum(sizes) - 1 - sizes // 2]
    agreeing = np.bincount(kin, labels == medians[kin]) / sizes
    if len(sizes) < FEW_DIFFERENT * n_rows and agreeing.min() < 1:
        return np.arange(n_rows)
    # The copies of an oversampled row may meet a few rows that have the usual label.
    is_copied &= agreeing >= np.where(medians == np.median(medians), 1, 0.8)

    log_chance = np.zeros(is_copied.sum())  # of each such row, if its cells were drawn apart
    for cells in columns:
        values, counts = np.unique(cells, return_counts=True)
        log_chance += np.log(counts[np.searchsorted(values, cells[first[is_copied]])] / n_rows)
    is_copied[is_copied] = sizes[is_copied] - 1 > BEYOND_CHANCE * n_rows * np.exp(log_chance)
    return np.where(is_copied[kin], first[kin], np.arange(n_rows))


def split_keeping_copies(
    columns: Sequence[np.ndarray], labels: np.ndarray, seed: int, n_files: int
) -> tuple[list[np.ndarray], list[str]]:
    """The first file's parts, with a row's copies all in one, and a note if it has copies."""
    groups = originals(columns, labels) if n_files < 3 else np.arange(len(labels))
    if n_copies := np.count_nonzero(groups != np.arange(len(labels))):
        note = f"copies of a row, kept in the same part as that row: {n_copies:,}"
        return split_groups(groups, seed, n_files), [note]
    return split_rows(len(labels), seed, n_files), []


def assemble(
    name: str,
    encoder: Encoder,
    files: list[Encoded],
    file_labels: list[np.ndarray],
    split: list[np.ndarray],
    label_name: str,
    notes: list[str],
) -> Data:
    """`split` divides the first file. Any other file is a part by itself."""
    parts = [files[0][rows] for rows in split] + files[1:]
    labels = [y.astype(np.float32) for y in [file_labels[0][x] for x in split] + file_labels[1:]]
    if not all(map(len, labels)):
        raise DataError(f"A file in {name} has no rows.")
    distinct = np.unique(labels[0])
    if len(distinct) == 1:
        raise DataError(
            f"Every training label is {distinct[0]:g}, so there is nothing to learn. A log of "
            "positives needs negative sampling: give it as a table, with --negatives USER ITEM."
        )
    notes.append(f"{label_name}: {len(distinct):,} distinct, {distinct[0]:g} to {distinct[-1]:g}")
    if n_unseen := parts[1].has_unseen.sum() + parts[2].has_unseen.sum():
        notes.append(f"validation and test rows with {UNSEEN}: {n_unseen:,}")
    train, validation, test = (Dataset(*x.inputs, y) for x, y in zip(parts, labels, strict=True))
    fixed = all(part.fixed_fields for part in parts)
    return Data(train, validation, test, encoder.n_features, name, encoder, fixed, tuple(notes))
