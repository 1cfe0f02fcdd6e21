"""Matrix products and column sums, each in the form that is fastest on the array's device."""

import numpy as np

from minirain.backend.cuda_graphs import capturing
from minirain.backend.devices import Array, array_module, on_gpu


def matmul(a: Array, b: Array) -> Array:
    """`a @ b` for matrices, inside a CUDA graph too."""
    lane = capturing()
    return lane.matmul(a, b) if lane else a @ b


def column_sums(matrix: Array) -> Array:
    """`matrix.sum(axis=0)`, as a product, which is several times faster on both devices."""
    return matmul(array_module(matrix).ones((1, len(matrix)), matrix.dtype), matrix)[0]


def column_dots(a: Array, b: Array) -> Array:
    """`(a * b).sum(axis=0)`."""
    return column_sums(a * b) if on_gpu(a) else np.einsum("ij,ij->j", a, b)
