"""Synthetic data in the shape of Frappe, for when there is no file and no network."""

from dataclasses import dataclass

import numpy as np

from minirain.data.dataset import Dataset
from minirain.data.encoders import IdEncoder
from minirain.data.splits import Data, split_rows

FIELD_SIZES = (300, 900, 7, 7, 2, 3, 2, 9, 30, 80)  # user, item and eight kinds of context
RANK = 2  # of the planted interactions
SKEW = 1.2  # a field's k-th id is drawn in proportion to k ** -SKEW
LINEAR_WEIGHT, PAIR_WEIGHT, OFFSET = 3.5, 6.0, -3.0  # about one label in three is +1


@dataclass(frozen=True)
class SyntheticData(Data):
    noise_floor: float  # the RMSE to expect from a model that knows the planted rule


def synthetic(n_rows: int = 20_000, seed: int = 0) -> SyntheticData:
    """Rows whose label is +1 with probability sigmoid(score), for a hidden FM's score."""
    parts = split_rows(n_rows, seed)
    rng = np.random.default_rng([seed, 1])
    ids = np.empty((n_rows, len(FIELD_SIZES)), np.int32)
    linear, pairs, earlier = np.zeros(n_rows), np.zeros(n_rows), np.zeros((n_rows, RANK))
    for field, size in enumerate(FIELD_SIZES):
        share = np.arange(1, size + 1) ** -SKEW
        share /= share.sum()
        weights, factors = rng.normal(size=size), rng.normal(size=(size, RANK))
        factors -= share @ factors  # centred, so that no linear model can imitate the pairs
        drawn = rng.choice(size, n_rows, p=share)
        ids[:, field] = sum(FIELD_SIZES[:field]) + drawn
        linear += weights[drawn]
        pairs += (factors[drawn] * earlier).sum(axis=1)
        earlier += factors[drawn]

    score = OFFSET + LINEAR_WEIGHT * standardise(linear) + PAIR_WEIGHT * standardise(pairs)
    chance = (1 + np.tanh(score / 2)) / 2
    labels = np.where(rng.random(n_rows) < chance, 1, -1).astype(np.float32)
    noise_floor = float(np.sqrt(np.mean(4 * chance * (1 - chance))))  # a +-1 label's variance

    train, validation, test = (Dataset(ids[rows], labels[rows]) for rows in parts)
    n_features = sum(FIELD_SIZES)
    fields = np.repeat(np.arange(len(FIELD_SIZES), dtype=np.int32), FIELD_SIZES)
    encoder = IdEncoder(np.arange(n_features), np.ones(n_features, np.float32), fields)
    notes = (f"generated, not real; no model can expect an RMSE below {noise_floor:.3f}",)
    return SyntheticData(
        train, validation, test, n_features, "synthetic", encoder, True, notes, noise_floor
    )


def standardise(x: np.ndarray) -> np.ndarray:
    return (x - x.mean()) / x.std()
