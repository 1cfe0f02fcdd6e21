"""A shortcut for a layer that reads embeddings laid side by side.

A linear layer's output is then a sum over the fields of (an id's vector) × (the field's columns
of W). Most ids in a batch are repeats, so that product is taken once for each distinct id.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from minirain.autograd import Tensor, operation
from minirain.autograd.operations import Result
from minirain.backend import Array, SparseBatch
from minirain.backend.sparse import distinct
from minirain.nn.embedding import Embedding, weighted_sum
from minirain.nn.linear import Linear
from minirain.nn.module import Module

WORTHWHILE = 2**21  # multiplications for each field; with fewer, the bookkeeping costs more


def embedded_linear(embedding: Embedding, layer: Module, ids: Any, values: Any = None) -> Tensor:
    """`layer(embedding(ids, values).reshape(rows, fields * dim))`."""
    (n_ids, dim), (n_rows, n_fields) = embedding.weight.shape, np.shape(ids)
    if (
        type(layer) is not Linear
        or layer.weight.device != "cpu"  # a GPU would have to wait to learn which ids are distinct
        or dim < 32  # adding up the products would cost as much as taking them
        or n_rows * dim * len(layer.weight) < WORTHWHILE
    ):
        return layer(embedding(ids, values).reshape(n_rows, n_fields * dim))
    batch = embedding.batch(ids, values)
    offsets = np.arange(n_fields + 1) * n_ids  # an id in two fields counts twice
    keys, slots = distinct(batch.ids + offsets[:-1], offsets[-1])
    spans = [slice(*ends) for ends in pairwise(np.searchsorted(keys, offsets))]
    products = _linear_by_field(embedding(keys % n_ids), layer.weight, spans=spans)
    y = weighted_sum(products, batch=SparseBatch(slots, batch.values, products._data))
    return y if layer.bias is None else y + layer.bias


@operation
def _linear_by_field(vectors: Array, weight: Array, *, spans: list[slice]) -> Result:
    """`vectors[spans[f]]` times the columns of `weight` that belong to field f."""
    dim = vectors.shape[1]
    fields = [(rows, slice(f * dim, (f + 1) * dim)) for f, rows in enumerate(spans)]
    y = np.empty((len(vectors), len(weight)), vectors.dtype)
    for rows, columns in fields:
        np.matmul(vectors[rows], weight[:, columns].T, out=y[rows])

    def gradients(grad: Array) -> tuple[Array, Array]:
        grad_vectors, grad_weight = np.empty_like(vectors), np.empty_like(weight)
        for rows, columns in fields:
            np.matmul(grad[rows], weight[:, columns], out=grad_vectors[rows])
            np.matmul(grad[rows].T, vectors[rows], out=grad_weight[:, columns])
        return grad_vectors, grad_weight

    return y, gradients
