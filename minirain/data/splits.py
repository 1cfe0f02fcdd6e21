"""The paper's 70/20/10 split, and what a source becomes once it is split."""

from dataclasses import dataclass

import numpy as np

from minirain.data.dataset import Splits
from minirain.data.text import DataError
from minirain.data.vocabulary import Vocabulary

FEWEST_ROWS = 10


@dataclass(frozen=True)
class Data(Splits):
    """Splits, with what it takes to encode further rows in the same way."""

    encoder: Vocabulary
    fixed_fields: bool  # whether every row has the same length, as Deep Crossing needs
    notes: tuple[str, ...]


def split_rows(n_rows: int, seed: int) -> list[np.ndarray]:
    """Row numbers for training, validation and test."""
    if n_rows < FEWEST_ROWS:
        raise DataError(f"Splitting takes at least {FEWEST_ROWS} rows, but there are {n_rows}.")
    order = np.random.default_rng(seed).permutation(n_rows)
    return np.split(order, [n_rows * 7 // 10, n_rows * 9 // 10])
