"""Record the kernels of one step as a CUDA graph, so that replaying it costs one launch."""

from collections.abc import Callable
from contextvars import ContextVar
from importlib.util import find_spec
from typing import Any

import numpy as np

from minirain.backend.devices import Array, device_module

CUBLAS_WORKSPACE_BYTES = 32 * 2**20
can_capture_products = find_spec("nvmath") is not None
_recorder: ContextVar["Lane | None"] = ContextVar("recorder", default=None)


def capturing() -> "Lane | None":
    """The lane that is recording, if any. Nothing may then wait for the GPU."""
    return _recorder.get()


class Lane:
    """A stream with its own memory and cuBLAS handle, so that it can run beside others."""

    def __init__(self) -> None:
        self.cupy = device_module("cuda")
        self.stream = self.cupy.cuda.Stream(non_blocking=True)
        # A graph keeps the addresses of its temporaries, which no other array may be given.
        self.pool = self.cupy.cuda.MemoryPool()
        self.handle = None
        if can_capture_products:
            from nvmath.bindings import cublas

            self.cublas, self.handle = cublas, cublas.create()
            self.workspace = self.cupy.empty(CUBLAS_WORKSPACE_BYTES, np.uint8)
            cublas.set_stream(self.handle, self.stream.ptr)
            cublas.set_workspace(self.handle, self.workspace.data.ptr, CUBLAS_WORKSPACE_BYTES)

    def __del__(self) -> None:
        if getattr(self, "handle", None) is not None:
            self.cublas.destroy(self.handle)

    def capture(self, step: Callable[[], None]) -> Any:
        """The graph of `step`, which is recorded and not run. Run it once first, to compile."""
        token = _recorder.set(self)
        with self.stream, self.cupy.cuda.using_allocator(self.pool.malloc):
            self.stream.begin_capture()
            try:
                step()
            finally:
                _recorder.reset(token)
                graph = self.stream.end_capture()
        return graph

    def matmul(self, a: Array, b: Array) -> Array:
        """`a @ b` for matrices, which CuPy refuses while capturing."""
        dtype = np.result_type(a.dtype, b.dtype)
        out = self.cupy.empty((a.shape[0], b.shape[1]), dtype)
        # cuBLAS is column-major, so it sees each matrix transposed: compute outᵀ = bᵀ aᵀ.
        b, b_flipped, b_stride = self._operand(b, dtype)
        a, a_flipped, a_stride = self._operand(a, dtype)
        one, zero = np.ones(1, dtype), np.zeros(1, dtype)
        gemm = self.cublas.sgemm if dtype == np.float32 else self.cublas.dgemm
        gemm(
            self.handle, b_flipped, a_flipped, out.shape[1], out.shape[0], a.shape[1],
            one.ctypes.data, b.data.ptr, b_stride, a.data.ptr, a_stride,
            zero.ctypes.data, out.data.ptr, out.shape[1],
        )  # fmt: skip
        return out

    def _operand(self, matrix: Array, dtype: np.dtype) -> tuple[Array, int, int]:
        """The matrix, whether cuBLAS must transpose it, and its leading dimension."""
        if matrix.dtype == dtype and matrix.flags.f_contiguous:
            return matrix, 1, matrix.shape[0]
        return self.cupy.ascontiguousarray(matrix, dtype), 0, matrix.shape[1]
