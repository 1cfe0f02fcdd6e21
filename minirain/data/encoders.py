"""From a file's ids, categories and numbers to a model's inputs.

An encoder is fitted to the training rows alone, and is saved with the model.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from minirain.data.column import Column
from minirain.data.libfm import ABSENT, SparseRows
from minirain.data.table import Table

VALUE_LIMIT = 10  # after scaling; a wild value would swamp the pairs that it is part of
NOT_A_NUMBER = "Mend the cell, or name the column in --categories or --drop"


@dataclass(frozen=True)
class Encoded:
    """Rows as a model takes them. Whatever is missing or unseen has the value 0."""

    ids: np.ndarray  # (rows, fields), int32
    values: np.ndarray  # (rows, fields), float32
    has_unseen: np.ndarray  # (rows,): whether an id or a category was in no training row
    fixed_fields: bool = True

    def __getitem__(self, rows: np.ndarray) -> Encoded:
        return Encoded(self.ids[rows], self.values[rows], self.has_unseen[rows], self.fixed_fields)

    @property
    def inputs(self) -> tuple[np.ndarray, ...]:
        return (self.ids,) if (self.values == 1).all() else (self.ids, self.values)


@dataclass(frozen=True)
class IdEncoder:
    """For libFM. An id's place among the training ids is its row in the model."""

    ids: np.ndarray  # sorted
    scales: np.ndarray  # for each id, what brings its training values within -1..1
    fields: np.ndarray  # for each id, a position in the row at which training had it

    @classmethod
    def fit(cls, rows: SparseRows) -> IdEncoder:
        ids = np.unique(rows.ids)
        ids = ids[ids != ABSENT]
        places, large = find(ids, rows.ids), abs(rows.values) > 1
        scales, fields = np.ones(len(ids), np.float32), np.zeros(len(ids), np.int32)
        np.maximum.at(scales, places[large], abs(rows.values[large]))
        fields[places] = np.arange(places.shape[1])
        return cls(ids, scales, fields)

    @property
    def n_features(self) -> int:
        return len(self.ids)

    def encode(self, rows: SparseRows) -> Encoded:
        places = find(self.ids, rows.ids)
        seen, present = self.ids[places] == rows.ids, rows.ids != ABSENT
        values = (rows.values * seen / self.scales[places]).clip(-VALUE_LIMIT, VALUE_LIMIT)
        width = places.shape[1]
        moved = seen & (self.fields[places] != np.arange(width))
        fixed = width == self.fields.max() + 1 and present.all() and not moved.any()
        return Encoded(places * seen, values, (present & ~seen).any(axis=1), bool(fixed))


def find(known: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """For each id, its place in the sorted `known` if it is there, and else some other place."""
    if ids.max(initial=0) < ids.size:  # searching once for each possible id is less work
        return np.searchsorted(known[:-1], np.arange(ids.max(initial=0) + 1)).astype(np.int32)[ids]
    return np.searchsorted(known[:-1], ids).astype(np.int32)


@dataclass(frozen=True)
class Categories:
    """One feature for each category, with the value 1."""

    name: str
    categories: list[str]

    @classmethod
    def fit(cls, column: Column, rows: np.ndarray) -> Categories:
        names, places = column.categories
        return cls(column.name, [names[i] for i in np.unique(places[rows]) if names[i]])

    @property
    def n_features(self) -> int:
        return max(1, len(self.categories))

    def encode(self, column: Column) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        empty, unseen = -1, -2
        known = {name: i for i, name in enumerate(self.categories)} | {"": empty}
        names, places = column.categories
        ids = np.array([known.get(name, unseen) for name in names], np.int32)[places]
        return ids.clip(0), ids >= 0, ids == unseen


@dataclass(frozen=True)
class Numbers:
    """One feature, whose value is the number in standard deviations from the mean."""

    name: str
    mean: float
    scale: float
    n_features = 1

    @classmethod
    def fit(cls, column: Column, rows: np.ndarray) -> Numbers:
        numbers = column.checked_numbers(NOT_A_NUMBER)[rows[~column.is_gap[rows]]]
        if len(np.unique(numbers)) < 2:
            return cls(column.name, float(numbers[:1].sum()), 1.0)
        return cls(column.name, float(numbers.mean()), float(numbers.std()) or 1.0)

    def encode(self, column: Column) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        scaled = (column.checked_numbers(NOT_A_NUMBER) - self.mean) / self.scale
        values = np.nan_to_num(scaled).clip(-VALUE_LIMIT, VALUE_LIMIT)
        return np.zeros(len(values), np.int32), values, np.zeros(len(values), bool)


@dataclass(frozen=True)
class TableEncoder:
    """For tables. Each column is a field, found by its name."""

    columns: list[Categories | Numbers]

    @property
    def n_features(self) -> int:
        return sum(column.n_features for column in self.columns)

    def encode(self, table: Table) -> Encoded:
        parts = [column.encode(table[column.name]) for column in self.columns]
        ids, values, unseen = (np.stack(part, axis=1) for part in zip(*parts, strict=True))
        ids += np.cumsum([0] + [column.n_features for column in self.columns[:-1]], dtype=np.int32)
        return Encoded(ids, values.astype(np.float32), unseen.sum(axis=1) > 0)


Encoder = IdEncoder | TableEncoder
