"""From the ids in a libFM file to the rows of a model's embedding table."""

from dataclasses import dataclass

import numpy as np

from minirain.data.libfm import ABSENT, SparseRows

VALUE_LIMIT = 1000  # times the largest in training; a wilder value could overflow the model


@dataclass(frozen=True)
class Encoded:
    """Rows as a model takes them. Whatever is missing or unseen has the value 0."""

    ids: np.ndarray
    values: np.ndarray
    n_unseen: int  # rows that had an id or a category which training never saw

    @property
    def inputs(self) -> tuple[np.ndarray, ...]:
        return (self.ids,) if (self.values == 1).all() else (self.ids, self.values)


@dataclass(frozen=True)
class Vocabulary:
    """The ids of the training rows. An id's place among them is its row in the model."""

    ids: np.ndarray  # sorted
    scales: np.ndarray  # for each id, what brings its training values within -1..1

    @classmethod
    def fit(cls, rows: SparseRows) -> "Vocabulary":
        ids = np.unique(rows.ids)
        ids = ids[ids != ABSENT]
        scales = np.ones(len(ids), np.float32)
        large = abs(rows.values) > 1
        np.maximum.at(scales, np.searchsorted(ids, rows.ids[large]), abs(rows.values[large]))
        return cls(ids, scales)

    @property
    def n_features(self) -> int:
        return len(self.ids)

    def encode(self, rows: SparseRows) -> Encoded:
        places = np.searchsorted(self.ids[:-1], rows.ids)
        seen = self.ids[places] == rows.ids
        values = (rows.values * seen / self.scales[places]).clip(-VALUE_LIMIT, VALUE_LIMIT)
        n_unseen = int((~seen & (rows.ids != ABSENT)).any(axis=1).sum())
        return Encoded(places.astype(np.int32) * seen, values, n_unseen)
