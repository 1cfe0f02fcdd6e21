"""From a file's ids, categories and numbers to a model's inputs.

An encoder is fitted to the training rows alone, and is saved with the model.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from minirain.data.features import VALUE_LIMIT, Categories, Features, Frequent, Numbers
from minirain.data.libfm import ABSENT, SparseRows
from minirain.data.table import Table

UNSEEN = (
    "an id or category that training never saw, a whole number that it rarely saw, or a number far "
    "beyond its range"
)


@dataclass(frozen=True)
class Encoded:
    """Rows as a model takes them. Whatever is missing or unseen has the value 0."""

    ids: np.ndarray  # (rows, fields), int32
    values: np.ndarray  # (rows, fields), float32
    has_unseen: np.ndarray  # (rows,): whether a row has what UNSEEN says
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
        is_unseen = (present & ~seen) | (abs(values) == VALUE_LIMIT)
        return Encoded(places * seen, values, is_unseen.any(axis=1), bool(fixed))


def find(known: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """For each id, its place in the sorted `known` if it is there, and else some other place."""
    if ids.max(initial=0) < ids.size:  # searching once for each possible id is less work
        return np.searchsorted(known[:-1], np.arange(ids.max(initial=0) + 1)).astype(np.int32)[ids]
    return np.searchsorted(known[:-1], ids).astype(np.int32)


@dataclass(frozen=True)
class TableEncoder:
    """For tables. It also keeps how the training file was read, to read others in the same way."""

    columns: list[Features]  # a column of numbers has several entries
    marks: dict[str, str | None] = field(default_factory=dict)  # each column's decimal mark
    n_positions: int = 0  # how many columns the file had, if it had no header
    label: str | None = None
    words: list[str] = field(default_factory=list)  # for the labels 0 and 1, if they were words

    @property
    def features(self) -> list[tuple[str, str]]:
        """For each row of a model's embedding, its column and its category."""
        return [(x.name, feature) for x in self.columns for feature in x.features]

    @property
    def is_linear(self) -> list[bool]:
        """For each feature, whether it is a category or a slope, as in a linear model."""
        return [
            isinstance(x, Categories) or (isinstance(x, Numbers) and i == 0)
            for x in self.columns
            for i in range(len(x.features))
        ]

    @property
    def n_features(self) -> int:
        return sum(len(x.features) for x in self.columns)

    def encode(self, table: Table) -> Encoded:
        columns = {x.name: table[x.name].read_like(self.marks.get(x.name)) for x in self.columns}
        ids, values, first_id = [], [], 0
        has_unseen = np.zeros(len(table.columns[0].codes), bool)
        for x in self.columns:
            for field_ids, field_values in x.encode(columns[x.name]):
                ids.append(field_ids.astype(np.int32) + first_id)
                values.append(field_values.astype(np.float32))
                has_unseen |= abs(values[-1]) == VALUE_LIMIT
            if isinstance(x, Categories):
                has_unseen |= (values[-1] == 0) & ~columns[x.name].is_empty
            elif isinstance(x, Frequent):
                numbers, (low, high) = columns[x.name].numbers, x.span
                has_unseen |= (numbers < low) | (numbers > high)
                has_unseen |= x.mostly_repeat & (values[-1] == 0) & ~columns[x.name].is_gap
            first_id += len(x.features)
        return Encoded(np.stack(ids, axis=1), np.stack(values, axis=1), has_unseen)


Encoder = IdEncoder | TableEncoder
