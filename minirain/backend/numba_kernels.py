"""Loops for the CPU, each with a traced formula at its centre, compiled by Numba."""

from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from minirain.backend.devices import Array
from minirain.backend.tracing import Formula, define, numbered

LARGE = 2**16  # below this many elements, compiling would take longer than it saves
installed = find_spec("numba") is not None


def worthwhile(array: Array) -> bool:
    return array.size >= LARGE and array.dtype.char in "fd"


def _compile(source: str, **formulas: Formula) -> Callable[..., None]:
    import numba

    # nogil lets sub-models run in threads; without NumPy's error model, each division is
    # checked for zero and the loop isn't vectorised.
    jit = numba.njit(nogil=True, error_model="numpy")
    where = jit(lambda condition, a, b: a if condition else b)
    parts = {name: jit(define(formula.source, where=where)) for name, formula in formulas.items()}
    return jit(define(source, np=np, **parts))


@cache
def update(active: Formula, idle: Formula | None) -> Callable[..., None]:
    """Apply `active` to the given rows of flat arrays, and `idle` to the gaps between them."""
    n = len(active.outputs)
    views, cells = numbered("p#", n), numbered("p#[k]", n)
    theta, state = cells.split(", ", 1)
    constants, idle_constants = numbered("c#", active.n_constants), ""
    if idle:
        idle_constants = numbered("d#", idle.n_constants)
    # Subnormal state is flushed to zero: arithmetic on it is several times slower.
    store = "p0[k] = y[0]; " + "".join(
        f"p{j}[k] = zero if abs(y[{j}]) < tiny else y[{j}]; " for j in range(1, n)
    )
    source = f"""
def update(rows, gradient, constants, {numbered("a#", n)}):
    [{constants} {idle_constants}] = constants
    zero, tiny = a0.dtype.type(0), np.finfo(a0.dtype).tiny
    width, done = gradient.shape[1], 0
    for slot in range(len(rows) + 1):
        start = rows[slot] * width if slot < len(rows) else len(a0)
        if {idle is not None}:
            {views} = {numbered("a#[done:start]", n)}
            for k in range(len(p0)):
                y = idle({theta}, zero, {state} {idle_constants})
                {store}
        if slot < len(rows):
            done = start + width
            {views} = {numbered("a#[start:done]", n)}
            for k in range(width):
                y = active({theta}, gradient[slot, k], {state} {constants})
                {store}
"""
    return _compile(source, active=active, **({"idle": idle} if idle else {}))


def _over_ids(term: Formula, arrays: str, statement: str) -> Any:
    """A loop over each example b, its fields f, and the columns k of the field's row.

    Unsigned indices spare Numba its check for negative ones.
    """
    call = f"term(table[row, k], x, {numbered('e#[b, k]', term.n_inputs - 2)})"
    source = f"""
def over_ids(table, ids, values, {arrays}):
    for b in range(ids.shape[0]):
        for f in range(ids.shape[1]):
            row, x = np.uint64(ids[b, f]), {"values[b, f]" if term.reads("x1") else 1}
            {"slot = np.uint64(slots[b, f])" if "slots" in arrays else ""}
            for k in range(table.shape[1]):
                y = {call}
                {statement}
"""
    return _compile(source, term=term)


@cache
def sum_by_example(term: Formula) -> Callable[..., None]:
    n = len(term.outputs)
    return _over_ids(term, numbered("out#", n), numbered("out#[b, k] += y[#]", n, end="; "))


@cache
def sum_by_row(term: Formula) -> Callable[..., None]:
    arrays = "slots, out, " + numbered("e#", term.n_inputs - 2)
    return _over_ids(term, arrays, "out[slot, k] += y[0]")
