"""Rows in memory, ready to train on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from minirain.backend import Array, is_array, to_device


class Dataset:
    """`Dataset(*inputs, labels)`: arrays with one row for each example.

    A model is called with the inputs, as `model(*inputs)`. Sparse data has the inputs `(ids,)`
    when every value is 1, and `(ids, values)` otherwise, both of shape (rows, fields).
    """

    def __init__(self, *arrays: Any) -> None:
        if len(arrays) < 2:
            raise ValueError("A data set needs inputs and labels: give at least two arrays.")
        self.arrays = tuple(array if is_array(array) else np.asarray(array) for array in arrays)
        lengths = [len(array) for array in self.arrays]
        if len(set(lengths)) > 1:
            raise ValueError(f"Inputs and labels need the same number of rows, but have {lengths}.")

    @property
    def inputs(self) -> tuple[Array, ...]:
        return self.arrays[:-1]

    @property
    def labels(self) -> Array:
        return self.arrays[-1]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Any) -> Dataset:
        return Dataset(*(array[rows] for array in self.arrays))

    def to(self, device: str) -> Dataset:
        return Dataset(*(to_device(array, device) for array in self.arrays))


@dataclass(frozen=True)
class Splits:
    """Sparse data in three parts. Every id is below `n_features`."""

    train: Dataset
    validation: Dataset
    test: Dataset
    n_features: int
    name: str

    @property
    def n_fields(self) -> int:
        return int(self.train.inputs[0].shape[1])
