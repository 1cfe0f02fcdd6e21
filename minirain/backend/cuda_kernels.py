"""Kernels for the GPU, each with a traced formula at its centre.

No shape here depends on the values in an array, so all of it can be captured in a CUDA graph.
In a CuPy elementwise kernel, `i` is the index of the element and `T` the arrays' type.
"""

from functools import cache
from typing import Any

from minirain.backend.devices import Array, array_module, device_module, on_gpu
from minirain.backend.tracing import Formula, numbered

# NumPy's names for what C spells otherwise. As in NumPy, maximum and minimum pass NaN on.
PREAMBLE = """
template <class U> __device__ U absolute(U a) { return a < 0 ? -a : a; }
template <class U> __device__ U negative(U a) { return -a; }
template <class U> __device__ U sign(U a) { return a > 0 ? U(1) : a < 0 ? U(-1) : a; }
template <class U> __device__ U power(U a, U b) { return pow(a, b); }
template <class U, class V> __device__ auto maximum(U a, V b) { return a > b || a != a ? a : b; }
template <class U, class V> __device__ auto minimum(U a, V b) { return a < b || a != a ? a : b; }
template <class U, class V> __device__ auto where(bool test, U a, V b) { return test ? a : b; }
"""


@cache
def _kernel(name: str, inputs: str, outputs: str, body: str) -> Any:
    inputs, outputs = inputs.rstrip(", "), outputs.rstrip(", ")
    return device_module("cuda").ElementwiseKernel(inputs, outputs, body, name, preamble=PREAMBLE)


def _statements(formula: Formula) -> str:
    return "".join(f"const T {name} = {text}; " for name, text in formula.assignments)


def _update(
    rule: Formula, constants: list[Any], arrays: list[Array], size: int, locate: str, **given: Any
) -> None:
    """Run `rule` in `size` threads. `locate` finds each one's index `at` and gradient `x1`."""
    kinds = {"gradient": "raw T", "rows": "raw int64", "slots": "raw int32", "width": "int64"}
    inputs = "".join(f"{kinds[name]} {name}, " for name in given)
    loads = "".join(f"const T x{j + (j > 0)} = a{j}[at]; " for j in range(len(arrays)))
    stores = numbered("a#[at] = y#", len(arrays), end="; ")
    numbers = []
    for j, constant in enumerate(constants):
        resident = on_gpu(constant)  # in a replay, whatever depends on the step count
        inputs += f"{'raw ' * resident}float64 constant{j}, "
        loads += f"const T c{j} = constant{j}{'[0]' * resident}; "
        numbers.append(
            constant.astype("float64", copy=False)[None] if resident else float(constant)
        )
    body = f"{locate} {{ {loads} {_statements(rule)} {stores} }}"
    kernel = _kernel("update", inputs, numbered("raw T a#", len(arrays)), body)
    kernel(*given.values(), *numbers, *(array.reshape(-1) for array in arrays), size=size)


def update_dense(rule: Formula, constants: list[Any], arrays: list[Array], g: Array) -> None:
    locate = "const long long at = i; const T x1 = gradient[i];"
    _update(rule, constants, arrays, g.size, locate, gradient=g.ravel())


def update_rows(
    rule: Formula,
    constants: list[Any],
    arrays: list[Array],
    rows: Array,
    values: Array,
    idle_rows_move: bool,
) -> None:
    xp = array_module(values)
    n_rows, width = arrays[0].shape
    # Finding the distinct rows would wait for the host. Instead all repeats of a row race to
    # claim it, and each adds its gradient to the slot of whichever won.
    slots = xp.full(n_rows, -1, dtype="int32")
    _kernel("claim", "int64 row", "raw int32 slots", "slots[row] = i;")(rows, slots)
    sums = xp.zeros(values.size, values.dtype)
    _kernel(
        "sum_repeats",
        "T value, raw int64 rows, raw int32 slots, int64 width",
        "raw T sums",
        "atomicAdd(&sums[slots[rows[i / width]] * width + i % width], value);",
    )(values.ravel(), rows, slots, width, sums)
    if idle_rows_move:
        size = n_rows * width
        locate = """const long long at = i, slot = slots[i / width];
            const T x1 = slot < 0 ? T(0) : gradient[slot * width + i % width];"""
    else:
        size = sums.size
        locate = """const long long slot = i / width, at = rows[slot] * width + i % width;
            const T x1 = gradient[i];
            if (slots[rows[slot]] == slot)"""
    _update(
        rule, constants, arrays, size, locate, gradient=sums, rows=rows, slots=slots, width=width
    )


SPARSE_INPUTS = "raw T table, raw int64 ids, raw T values, int64 fields, int64 width, "


def _sparse_arguments(table: Array, ids: Array, values: Array | None) -> tuple[Any, ...]:
    weights = table if values is None else values  # a formula without values never reads them
    return table.ravel(), ids.ravel(), weights.ravel(), ids.shape[1], table.shape[1]


def _term_at(term: Formula, position: str) -> str:
    value = f"const T x1 = values[{position}];" if term.reads("x1") else ""
    return f"const T x0 = table[ids[{position}] * width + k]; {value} {_statements(term)}"


def sum_by_example(term: Formula, table: Array, ids: Array, values: Array | None) -> list[Array]:
    n = len(term.outputs)
    body = f"""const long long b = i / width, k = i % width;
        {numbered("T sum# = 0", n, end="; ")}
        for (long long f = 0; f < fields; f++) {{
            {_term_at(term, "b * fields + f")} {numbered("sum# += y#", n, end="; ")}
        }}
        {numbered("out# = sum#", n, end="; ")}"""
    sums = [array_module(table).empty((len(ids), table.shape[1]), table.dtype) for _ in range(n)]
    kernel = _kernel("sum_by_example", SPARSE_INPUTS, numbered("T out#", n), body)
    kernel(*_sparse_arguments(table, ids, values), *sums)
    return sums


def term_by_id(
    term: Formula, table: Array, ids: Array, values: Array | None, per_example: list[Array]
) -> Array:
    """One row of terms for each id, repeats included."""
    loads = "".join(f"const T x{j + 2} = e{j}[b * width + k]; " for j in range(len(per_example)))
    body = f"""const long long position = i / width, b = position / fields, k = i % width;
        {loads} {_term_at(term, "position")} out = y0;"""
    terms = array_module(table).empty((ids.size, table.shape[1]), table.dtype)
    inputs = SPARSE_INPUTS + numbered("raw T e#", len(per_example))
    extras = [array.ravel() for array in per_example]
    _kernel("term_by_id", inputs, "T out", body)(
        *_sparse_arguments(table, ids, values), *extras, terms
    )
    return terms
