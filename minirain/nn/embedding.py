"""A table with a trainable vector for each id."""

from typing import Any

import numpy as np

from minirain.autograd import Tensor, operation
from minirain.autograd.operations import Result
from minirain.backend import Array, SparseBatch
from minirain.nn.module import Module, Parameter
from minirain.nn.randomness import generator


def _weighted(v: Array, x: Array) -> tuple[Array]:
    return (x * v,)


def _weighted_gradient(v: Array, x: Array, grad: Array) -> tuple[Array]:
    return (x * grad,)


@operation
def weighted_sum(table: Array, *, batch: SparseBatch) -> Result:
    """Σᵢ xᵢvᵢ over an example's ids i. The gradient holds only the rows that were used."""
    (y,) = batch.sum_by_example(_weighted, table)
    return y, lambda grad: batch.sum_by_row(_weighted_gradient, table, grad)


class Embedding(Module):
    """`embedding(ids)` is `weight[ids]`, times `values` if given. Rows start from N(0, std²)."""

    def __init__(self, n: int, dim: int, std: float = 0.01, seed: int | None = None) -> None:
        rows = generator(seed).standard_normal((n, dim), dtype=np.float32)
        rows *= std
        self.weight = Parameter(rows)

    def forward(self, ids: Any, values: Any = None) -> Tensor:
        batch = SparseBatch(_array(ids), _array(values), self.weight._data, one_id_each=True)
        vectors = weighted_sum(self.weight, batch=batch)
        return vectors.reshape(*np.shape(ids), self.weight.shape[1])

    def batch(self, ids: Any, values: Any = None) -> SparseBatch:
        """Examples of shape (rows, fields), checked against this table."""
        return SparseBatch(_array(ids), _array(values), self.weight._data)


def _array(x: Any) -> Any:
    if isinstance(x, Tensor) and x.requires_grad:
        raise ValueError("Ids and their values are data, and can't have a gradient.")
    return x.data if isinstance(x, Tensor) else x
