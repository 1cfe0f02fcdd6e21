"""A tuned ridge or logistic regression, as the start of FM's bias and linear terms.

Gradient steps stop short of a fit that is nearly exact. Newton's method reaches it.
"""

from collections.abc import Iterator

import numpy as np

from minirain.data import Data
from minirain.data.encoders import TableEncoder
from minirain.runs.few_rows import ids_and_values, sample
from minirain.runs.predictor import LabelScale

MOST_ROWS, MOST_FEATURES = 10_000, 300  # training sees to the others
PENALTIES = np.logspace(3, -3, 13)  # falling, so that each fit starts near its solution
NEWTON_STEPS = 4


def fit_linear(data: Data, scale: LabelScale) -> np.ndarray:
    """A weight for each feature, and last the bias, at the penalty that is best on validation."""
    rows = scale.applied_to(sample(data.train, MOST_ROWS))
    ids, values = ids_and_values(rows)
    counts = np.bincount(ids[values != 0], minlength=data.n_features)
    if isinstance(data.encoder, TableEncoder):
        counts *= data.encoder.is_linear
    chosen = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), MOST_FEATURES)]

    columns = np.full(data.n_features, -1)  # the others go to the bias's, which is then set
    columns[chosen] = np.arange(len(chosen))
    x = np.zeros((len(rows), len(chosen) + 1))
    np.add.at(x, (np.arange(len(rows))[:, None], columns[ids]), values)
    x[:, -1] = 1

    fits = np.zeros((len(PENALTIES), data.n_features + 1))
    fits[:, [*chosen, -1]] = list(solutions(x, rows.labels, scale.logistic))
    ids, values = ids_and_values(data.validation)
    labels = scale.standardise(data.validation.labels)
    return min(fits, key=lambda w: scale.error((w[ids] * values).sum(axis=1) + w[-1], labels))


def solutions(x: np.ndarray, y: np.ndarray, logistic: bool) -> Iterator[np.ndarray]:
    w = np.zeros(x.shape[1])
    for strength in PENALTIES:
        penalty = np.append(np.full(len(w) - 1, strength), 1e-9)  # next to none for the bias
        for _ in range(NEWTON_STEPS if logistic else 1):
            p = np.exp(-np.logaddexp(0, -x @ w)) if logistic else x @ w
            hessian = (x.T * (p * (1 - p)) if logistic else x.T) @ x + np.diag(penalty)
            w = w - np.linalg.solve(hessian, x.T @ (p - y) + penalty * w)
        yield w
