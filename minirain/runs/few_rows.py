"""How `train` keeps FM's pairs from fitting the noise of a small table."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from minirain import optim
from minirain.autograd import Tensor
from minirain.data import Dataset, Splits

FEW_ROWS, ROWS_PER_PAIR, RATE = 10_000, 100, 0.5


def has_few_rows(data: Splits) -> bool:
    return len(data.train) < max(FEW_ROWS, ROWS_PER_PAIR * math.comb(data.n_fields, 2))


def defaults_for_few_rows(data: Splits, lr: float | None, loss: str) -> dict[str, float]:
    """AdaGrad's first steps have the same size however small the gradient, which fills the pairs
    with noise. A term under the root makes it start like SGD instead.

    That SGD rate falls with the number of partners that each field has, and stays well below the
    rate at which the linear terms would diverge. The weight decay is in step with it.
    """
    curvature = largest_eigenvalue(data) * (2 if loss == "squared" else 1 / 4)
    lr, sgd_rate = lr or RATE, 1 / max((data.n_fields - 1) / 2, curvature / 0.8, 0.5)
    found = {"eps_root": (lr / sgd_rate) ** 2, "weight_decay": min(0.15 * sgd_rate, 0.1)}
    return {"lr": lr, "averaging": 0.7} | {name: float(f"{x:.2g}") for name, x in found.items()}


def largest_eigenvalue(data: Splits) -> float:
    """Of XᵀX / rows. It is large where columns move together, or mostly have one value."""
    ids, x = ids_and_values(sample(data.train, 2000))
    outputs = np.random.default_rng(0).random(len(ids))
    for _ in range(20):  # power iteration
        outputs /= np.linalg.norm(outputs) or 1
        weights = np.bincount(ids.ravel(), (x * outputs[:, None]).ravel())
        outputs = (x * weights[ids]).sum(axis=1)
    return float(np.linalg.norm(outputs)) / len(ids)


def sample(rows: Dataset, most: int) -> Dataset:
    return rows[np.random.default_rng(0).permutation(len(rows))[:most]]


def ids_and_values(rows: Dataset) -> tuple[np.ndarray, np.ndarray]:
    ids, *values = rows.inputs
    return ids, values[0] if values else np.ones(ids.shape)


class Regularised(optim.Combined):
    """Weight decay on the factors, and a moving average of the weights (Polyak and Juditsky, 1992).

    Both act once an epoch, so a step still visits only the rows that its batch looks up.
    """

    def __init__(
        self, optimizer: optim.Optimizer, factors: Tensor, weight_decay: float, averaging: float
    ) -> None:
        super().__init__(optimizer)
        self.factors, self.weight_decay, self.averaging = factors, weight_decay, averaging
        self.state = [p.data.copy() for p in self.params]  # the means
        self.share_of_means = 0.0  # the random start is no part of the average

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        trained = [p.data for p in self.params]
        try:
            for p, mean in zip(self.params, self.state, strict=True):
                p.data = p.data + self.share_of_means * (mean - p.data)
            yield
        finally:
            for p, theta in zip(self.params, trained, strict=True):
                p.data = theta

    def end_epoch(self) -> None:
        with self.evaluating():
            for p, mean in zip(self.params, self.state, strict=True):
                mean[...] = p.data
        self.share_of_means = self.averaging
        self.factors.data *= 1 - self.weight_decay
