"""Apply an optimizer's rule in place, in the fastest way that gives the rule's own answer."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minirain.backend import cuda_kernels, numba_kernels
from minirain.backend.devices import Array, array_module, on_gpu
from minirain.backend.sparse import BLOCK, RowGradient
from minirain.backend.tracing import Formula, trace

Rule = Callable[..., tuple[Array, ...]]  # (theta, g, *state) -> (theta, *state)
Traced = tuple[Formula, list[Any]]
FLUSH_INTERVAL = 32  # steps; a flush costs NumPy three passes, whereas Numba's loop includes it


def apply_rule(rule: Rule, targets: Sequence[tuple[list[Array], Any]], t: int) -> None:
    """Take step `t`. Each target is ([theta, *state], gradient)."""
    traced = None
    if any(numba_kernels.worthwhile(arrays[0]) or on_gpu(arrays[0]) for arrays, _ in targets):
        traced = _trace(rule, len(targets[0][0]) + 1)
    for arrays, gradient in targets:
        if traced is None or arrays[0].dtype.char not in "fd":
            dense = gradient.dense() if isinstance(gradient, RowGradient) else gradient
            _assign(arrays, rule(arrays[0], dense, *arrays[1:]))
        elif on_gpu(arrays[0]):
            _update_with_cuda(*traced, arrays, gradient)
        elif numba_kernels.installed:
            _update_with_numba(*traced, arrays, gradient)
        else:
            _update_in_blocks(*traced, arrays, gradient)
            if t % FLUSH_INTERVAL == 0:
                _flush_subnormals(arrays[1:])


def _trace(rule: Rule, n_inputs: int) -> tuple[Traced, Traced | None] | None:
    """The rule for any gradient, and for g = 0 unless that changes nothing."""
    try:
        active, idle = trace(rule, n_inputs), trace(rule, n_inputs, second=0.0)
    except (TypeError, AttributeError, ZeroDivisionError):
        return None  # not elementwise: it runs as written, and any real error shows there
    unchanged = tuple(f"x{i}" for i in range(n_inputs) if i != 1)
    return active, None if idle[0].outputs == unchanged else idle


def _flush_subnormals(state: list[np.ndarray]) -> None:
    """Decaying state ends among the subnormal numbers, where a CPU is several times slower."""
    for flat in (array.reshape(-1) for array in state):
        for start in range(0, flat.size, BLOCK):
            part = flat[start : start + BLOCK]
            part *= abs(part) >= np.finfo(part.dtype).tiny


def _assign(arrays: Sequence[Array], results: Sequence[Any]) -> None:
    # A result may be another of the inputs, as when a rule keeps the previous theta.
    changes = [
        (array, result.copy() if any(result is other for other in arrays) else result)
        for array, result in zip(arrays, results, strict=True)
        if result is not array
    ]
    for array, result in changes:
        array[...] = result


def _update_with_cuda(active: Traced, idle: Traced | None, arrays: list[Array], g: Any) -> None:
    if isinstance(g, RowGradient):
        cuda_kernels.update_rows(*active, arrays, g.rows, g.values, idle is not None)
    else:
        cuda_kernels.update_dense(*active, arrays, array_module(g).asarray(g, arrays[0].dtype))


def _update_with_numba(active: Traced, idle: Traced | None, arrays: list[Array], g: Any) -> None:
    dtype = arrays[0].dtype
    if isinstance(g, RowGradient):
        rows, values = g.rows, g.values
    else:  # a table of one long row
        rows, values = np.zeros(1, np.int64), np.ascontiguousarray(g, dtype).reshape(1, -1)
    # A float64 constant would make the whole loop float64.
    constants = np.array(active[1] + (idle[1] if idle else []), dtype)
    kernel = numba_kernels.update(active[0], idle[0] if idle else None)
    kernel(rows, values, constants, *[array.reshape(-1) for array in arrays])


def _update_in_blocks(active: Traced, idle: Traced | None, arrays: list[Array], g: Any) -> None:
    if not isinstance(g, RowGradient):
        _run_blocks(active, arrays, g.reshape(-1))
        return
    used = [array.take(g.rows, axis=0) for array in arrays]
    _run_blocks(active, used, g.values.reshape(-1))
    if idle:
        _run_blocks(idle, arrays, None)
    for array, rows in zip(arrays, used, strict=True):
        array[g.rows] = rows


def _run_blocks(traced: Traced, arrays: list[np.ndarray], g: np.ndarray | None) -> None:
    formula, constants = traced
    flat = [array.reshape(-1) for array in arrays]
    for start in range(0, arrays[0].size, BLOCK):
        parts = [array[start : start + BLOCK] for array in flat]
        g_part = None if g is None else g[start : start + BLOCK]
        _assign(parts, formula.function(parts[0], g_part, *parts[1:], *constants))
