"""The factorization machine (Rendle, 2010)."""

from typing import Any

import numpy as np

from minirain import nn
from minirain.autograd import Tensor, operation
from minirain.autograd.operations import Result
from minirain.backend import Array, SparseBatch
from minirain.nn.embedding import weighted_sum


def _term_and_square(v: Array, x: Array) -> tuple[Array, Array]:
    return x * v, (x * v) ** 2


def _term_gradient(v: Array, x: Array, grad: Array, total: Array) -> tuple[Array]:
    return (grad * x * (total - x * v),)  # a feature meets every feature but itself


@operation
def pair_interactions(factors: Array, *, batch: SparseBatch) -> Result:
    """Σ_{i<j} xᵢvᵢ · xⱼvⱼ for each factor, in linear time: ½((Σ xᵢvᵢ)² − Σ (xᵢvᵢ)²)."""
    total, squares = batch.sum_by_example(_term_and_square, factors)
    y = 0.5 * (total * total - squares)
    return y, lambda grad: batch.sum_by_row(_term_gradient, factors, grad, total)


class FM(nn.Module):
    """ŷ = b + Σᵢ wᵢxᵢ + Σ_{i<j} ⟨vᵢ, vⱼ⟩ xᵢxⱼ, with dropout on the `dim` terms of ⟨·, ·⟩.

    `ids` names each example's features, as (rows, fields). `values` gives their x, or else 1.
    """

    def __init__(
        self, n_features: int, dim: int = 256, dropout: float = 0.3, seed: int | None = None
    ) -> None:
        with nn.seeded(seed):
            self.bias = nn.Parameter(np.zeros(1, np.float32))
            self.linear = nn.Embedding(n_features, 1, std=0)
            self.factors = nn.Embedding(n_features, dim)
            self.dropout = nn.Dropout(dropout)

    def forward(self, ids: Any, values: Any = None) -> Tensor:
        batch = self.factors.batch(ids, values)
        linear = weighted_sum(self.linear.weight, batch=batch).reshape(-1)
        pairs = self.dropout(pair_interactions(self.factors.weight, batch=batch))
        return self.bias + linear + pairs.sum(axis=1)
