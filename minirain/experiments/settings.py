"""The paper's sizes and conventions, and smaller ones for when time is short."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from minirain import nn, optim
from minirain.data import Splits
from minirain.models import FM, DeepCrossing
from minirain.models.deep_crossing import HIDDEN

RATES = (0.0001, 0.001, 0.003, 0.005, 0.01, 0.02, 0.05, 0.1, 0.5, 1, 2, 5, 15, 30)
N_MODELS, INTERVAL = 5, 5

_EPS_INSIDE = {"eps": 0, "eps_root": 1e-8}
PRINTED_OPTIONS: dict[str, dict[str, Any]] = {
    "adagrad": _EPS_INSIDE,
    "rmsprop": _EPS_INSIDE,
    "adam": {"betas": (0.99, 0.9), **_EPS_INSIDE},
}


@dataclass(frozen=True)
class Size:
    dim: int = 256
    hidden: tuple[int, ...] = HIDDEN
    batch_size: int | None = None  # None: the paper's, for data of this length
    rows: int | None = None  # about this many training rows; None for all
    epochs: int = 100
    sweep_epochs: int = 20

    def batch_size_for(self, data: Splits) -> int:
        return self.batch_size or (4096 if len(data.train) > 1_000_000 else 128)

    def describe(self, data: Splits) -> str:
        return (
            f"{len(data.train):,} training rows, embeddings of {self.dim}, hidden layers "
            f"{'-'.join(map(str, self.hidden))}, batch {self.batch_size_for(data)}, "
            f"{self.epochs} epochs"
        )


SIZES = {
    "full": Size(),
    "small": Size(32, (64, 32), batch_size=512, rows=12_000),
    "quick": Size(16, (32, 16), batch_size=512, rows=8_000, epochs=25, sweep_epochs=10),
}


def build(
    model: str,
    optimizer: str,
    lr: float,
    data: Splits,
    size: Size,
    seed: int,
    as_printed: bool = False,
    dropout: bool = True,
) -> tuple[nn.Module, optim.Optimizer]:
    """`as_printed` takes the paper at its word: 0.3 as the chance to keep, and ε in the root."""
    if model == "fm":
        p = 0.7 if as_printed else 0.3
        module: nn.Module = FM(data.n_features, size.dim, p * dropout, seed)
    else:
        shape = data.n_features, data.n_fields, size.dim, size.hidden
        module = DeepCrossing(*shape, dropout=0.5 * dropout, seed=seed)
    options = PRINTED_OPTIONS.get(optimizer, {}) if as_printed else {}
    return module, optim.OPTIMIZERS[optimizer](module.parameters(), lr, **options)


def shrink(data: Splits, rows: int | None) -> Splits:
    """About `rows` training rows: all the rows of some users, who are taken to be field one.

    A random tenth of the rows would leave too few for each user to learn anything from.
    """
    if rows is None or len(data.train) <= rows:
        return data
    parts = data.train, data.validation, data.test
    rng = np.random.default_rng(0)
    users, counts = np.unique(data.train.inputs[0][:, 0], return_counts=True)
    order = rng.permutation(len(users))
    order = order[counts[order] <= rows / 10]  # no one user may make up the sample
    kept = users[order[: np.searchsorted(np.cumsum(counts[order]), rows) + 1]]
    smaller = [part[np.isin(part.inputs[0][:, 0], kept)] for part in parts]
    if len(smaller[0]) < rows / 2 or min(map(len, smaller)) == 0:  # field one is no user id
        share = rows / len(data.train)
        smaller = [part[rng.permutation(len(part))[: int(len(part) * share) + 1]] for part in parts]
    return Splits(smaller[0], smaller[1], smaller[2], data.n_features, data.name)
