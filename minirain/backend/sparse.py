"""Reading a table's rows by id, and the gradient that holds only those rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache, cached_property
from typing import Any

import numpy as np

from minirain.backend import cuda_kernels, numba_kernels
from minirain.backend.cuda_graphs import capturing
from minirain.backend.devices import Array, array_module, on_gpu, require_one_device
from minirain.backend.tracing import Formula, trace

BLOCK = 2**17  # NumPy works on this many elements at a time, so that they stay in the cache


class RowGradient(np.lib.mixins.NDArrayOperatorsMixin):
    """A table's gradient: `values[i]` in row `rows[i]`, and zero elsewhere.

    On the CPU the rows are distinct and ascending. On the GPU they may repeat, and then add up.
    In arithmetic, indexing and `np.asarray` it behaves as the dense array.
    """

    def __init__(self, rows: Array, values: Array, shape: tuple[int, ...]) -> None:
        self.rows, self.values, self.shape, self.dtype = rows, values, shape, values.dtype

    def dense(self, copy: bool = True) -> Array:
        if not copy and len(self.rows) == self.shape[0] and not on_gpu(self.values):
            return self.values
        xp = array_module(self.values)
        dense = xp.zeros(self.shape, self.dtype)
        if on_gpu(dense):
            xp.add.at(dense, self.rows, self.values)
        else:
            dense[self.rows] = self.values
        return dense

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, RowGradient):
            return self.dense() + other
        xp = array_module(self.values)
        rows = xp.concatenate([self.rows, other.rows])
        if on_gpu(rows):
            return RowGradient(rows, xp.concatenate([self.values, other.values]), self.shape)
        rows, slots = np.unique(rows, return_inverse=True)
        values = np.zeros((len(rows), self.shape[1]), self.dtype)
        values[slots[: len(self.rows)]] = self.values
        values[slots[len(self.rows) :]] += other.values
        return RowGradient(rows, values, self.shape)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        dense = [x.dense() if isinstance(x, RowGradient) else x for x in operands]
        if options.get("out", [None])[0] is self:  # as in `grad *= 2`
            del options["out"]
            self[...] = getattr(ufunc, method)(*dense, **options)
            return self
        return getattr(ufunc, method)(*dense, **options)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.dense(), dtype)

    def __getitem__(self, index: Any) -> Array:
        return self.dense()[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        self.rows, self.values = array_module(self.values).arange(self.shape[0]), self.dense()
        self.values[index] = value

    def __repr__(self) -> str:
        return f"RowGradient(rows={self.rows!r}, values={self.values!r}, shape={self.shape})"


class SparseBatch:
    """Examples as `ids` into a table's rows, each with a value: 1, unless `values` is given.

    Both have shape (examples, fields); with `one_id_each`, any shape, and each id is an example.
    The two methods sum an elementwise `term(v, x, ...)`, where v is an id's row and x its value,
    without building an (examples, fields, width) array. A term returns a tuple, and has no
    constants.
    """

    def __init__(self, ids: Any, values: Any, table: Array, one_id_each: bool = False) -> None:
        require_one_device(table, ids, values)
        xp, self.n_rows = array_module(table), len(table)
        ids = xp.asarray(ids)
        if ids.dtype.kind not in "iu":
            raise TypeError(f"Ids must be integers, not {ids.dtype}.")
        if ids.ndim != 2 and not one_id_each:
            raise ValueError(f"Ids must have shape (examples, fields), not {ids.shape}.")
        if values is not None and np.shape(values) != ids.shape:
            raise ValueError(f"The values have shape {np.shape(values)}, but the ids {ids.shape}.")
        # Left unchecked, a bad id would wrap round, or read outside the table.
        if ids.size and not capturing() and not 0 <= ids.min() <= ids.max() < self.n_rows:
            bad = int(ids.min() if ids.min() < 0 else ids.max())
            raise IndexError(f"Id {bad} is outside the table, whose ids are 0 to {len(table) - 1}.")
        self.compiled = numba_kernels.installed and numba_kernels.worthwhile(table)
        shape = (ids.size, 1) if one_id_each else ids.shape
        self.ids, self.values = ids.astype(np.int64, order="C").reshape(shape), None
        if values is not None:
            self.values = xp.array(values, table.dtype, order="C").reshape(shape)

    @cached_property
    def distinct(self) -> tuple[np.ndarray, np.ndarray]:
        return distinct(self.ids, self.n_rows)

    def sum_by_example(self, term: Callable[..., Any], table: Array) -> list[Array]:
        """For each output of `term`, its sum over an example's fields: (examples, width)."""
        if len(table) != self.n_rows:
            raise ValueError(f"These ids are for a table of {self.n_rows} rows, not {len(table)}.")
        formula = _formula(term, 2, self.values is None)
        if on_gpu(table):
            return cuda_kernels.sum_by_example(formula, table, self.ids, self.values)
        sums = [np.zeros((len(self.ids), table.shape[1]), table.dtype) for _ in formula.outputs]
        if self.compiled:
            numba_kernels.sum_by_example(formula)(table, self.ids, self.values, *sums)
            return sums
        for block, terms in self._terms_in_blocks(formula, table, []):
            for total, block_terms in zip(sums, terms, strict=True):
                np.add.reduce(block_terms, axis=0, out=total[block])
        return sums

    def sum_by_row(self, term: Callable[..., Any], table: Array, *arrays: Array) -> RowGradient:
        """The sum of `term` over each id's occurrences. `arrays` are (examples, width)."""
        xp, width = array_module(table), table.shape[1]
        formula = _formula(term, 2 + len(arrays), self.values is None)
        extras = [xp.ascontiguousarray(array, table.dtype) for array in arrays]
        if on_gpu(table):
            terms = cuda_kernels.term_by_id(formula, table, self.ids, self.values, extras)
            return RowGradient(self.ids.ravel(), terms, table.shape)
        rows, slots = self.distinct
        sums = np.zeros((len(rows), width), table.dtype)
        if self.compiled:
            numba_kernels.sum_by_row(formula)(table, self.ids, self.values, slots, sums, *extras)
        else:
            for block, (terms,) in self._terms_in_blocks(formula, table, extras):
                _add_rows(sums, slots[block].T, terms)
        return RowGradient(rows, sums, table.shape)

    def _terms_in_blocks(
        self, formula: Formula, table: np.ndarray, extras: list[np.ndarray]
    ) -> Iterator[tuple[slice, tuple[np.ndarray, ...]]]:
        """Terms for a few examples at a time, laid out as (fields, examples, width)."""
        step = max(1, BLOCK // max(1, self.ids.shape[1] * table.shape[1]))
        for start in range(0, len(self.ids), step):
            block = slice(start, start + step)
            v = table.take(self.ids[block].T, axis=0) if formula.reads("x0") else None
            x = None if self.values is None else self.values[block].T[..., None]
            yield block, formula.function(v, x, *(extra[block] for extra in extras))


def distinct(ids: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct ids in ascending order, and the place of each of `ids` among them."""
    if limit > 100 * ids.size:  # sorting a few ids beats marking them in a long table
        rows, slots = np.unique(ids, return_inverse=True)
        return rows, slots.reshape(ids.shape)
    used = np.zeros(limit, bool)
    used[ids] = True
    rows = used.nonzero()[0]
    slot_of_row = np.empty(limit, np.int64)
    slot_of_row[rows] = np.arange(len(rows))
    return rows, slot_of_row[ids]


@cache
def _formula(term: Callable[..., Any], n_inputs: int, values_are_one: bool) -> Formula:
    return trace(term, n_inputs, 1.0 if values_are_one else None)[0]


def _add_rows(sums: np.ndarray, slots: np.ndarray, terms: np.ndarray) -> None:
    """`np.add.at(sums, slots, terms)`, which is fast only on flat arrays."""
    flat = np.empty((*slots.shape, sums.shape[1]), sums.dtype)
    flat[...] = terms
    if sums.dtype == np.float32 and sums.shape[1] % 2 == 0:  # two floats for each index
        sums, flat = sums.view(np.complex64), flat.view(np.complex64)
    width = sums.shape[1]
    np.add.at(sums.reshape(-1), (slots[..., None] * width + np.arange(width)).ravel(), flat.ravel())
