"""A tuned ridge or logistic regression, as the start of FM's bias and linear terms.

Gradient steps stop short of a fit that is nearly exact. Newton's method reaches it.
"""

from collections.abc import Iterator

import numpy as np

from minirain.autograd import Tensor
from minirain.data import Data, Dataset
from minirain.data.encoders import TableEncoder
from minirain.runs.few_rows import ids_and_values, sample
from minirain.runs.predictor import LabelScale

MOST_ROWS, MOST_FEATURES = 10_000, 300  # training sees to the others
PENALTIES = np.logspace(3, -3, 13)  # falling, so that each fit starts near its solution
NEWTON_STEPS = 4


def fit_linear(data: Data, scale: LabelScale) -> np.ndarray:
    """A weight for each feature, and last the bias, at the penalty that is best on validation."""
    rows = scale.applied_to(sample(data.train, MOST_ROWS))
    promise = promise_of_features(rows, data.n_features)
    if isinstance(data.encoder, TableEncoder):
        promise *= data.encoder.is_linear
    chosen = np.argsort(-promise, kind="stable")[: min(np.count_nonzero(promise), MOST_FEATURES)]

    x = as_matrix(rows, chosen, data.n_features)
    units = abs(x).max(axis=0).clip(1e-30, 1)  # the penalty would crush a feature with tiny values
    fits = np.zeros((len(PENALTIES), data.n_features + 1))
    fits[:, [*chosen, -1]] = [w / units for w in solutions(x / units, rows.labels, scale.logistic)]

    ids, values = ids_and_values(data.validation)
    labels = scale.standardise(data.validation.labels)
    return min(fits, key=lambda w: scale.error((w[ids] * values).sum(axis=1) + w[-1], labels))


def promise_of_features(rows: Dataset, n_features: int) -> np.ndarray:
    """The rows that have a feature, times 1 plus the squared error that it would remove alone."""
    ids, values = ids_and_values(rows)
    x, y = values.astype(float), (rows.labels - rows.labels.mean())[:, None]
    counts, xx, xy = (np.bincount(ids.flat, z.flat, n_features) for z in (x != 0, x * x, x * y))
    return counts * (1 + xy**2 / np.where(xx, xx, 1))


def as_matrix(rows: Dataset, chosen: np.ndarray, n_features: int) -> np.ndarray:
    """A column for each chosen feature, and one of ones for the bias."""
    ids, values = ids_and_values(rows)
    columns = np.full(n_features, -1)  # the others go to the last column, which is then set
    columns[chosen] = np.arange(len(chosen))
    x = np.zeros((len(rows), len(chosen) + 1))
    np.add.at(x, (np.arange(len(rows))[:, None], columns[ids]), values)
    x[:, -1] = 1
    return x


def solutions(x: np.ndarray, y: np.ndarray, logistic: bool) -> Iterator[np.ndarray]:
    w, hessian = np.zeros(x.shape[1]), x.T @ x
    for strength in PENALTIES:
        penalty = np.append(np.full(len(w) - 1, strength), 1e-9)  # next to none for the bias
        for _ in range(NEWTON_STEPS if logistic else 1):
            p = x @ w
            if logistic:
                p = Tensor(p).sigmoid().data
                weighted = x * np.sqrt(p * (1 - p))[:, None]
                hessian = weighted.T @ weighted
            w = w - np.linalg.solve(hessian + np.diag(penalty), x.T @ (p - y) + penalty * w)
        yield w
