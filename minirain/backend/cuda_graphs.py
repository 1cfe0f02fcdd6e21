"""Record the kernels of one step as a CUDA graph, so that replaying it costs one launch."""

import threading
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, cached_property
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


def lanes(count: int) -> list["Lane"]:
    """This thread's lanes on the current GPU. A new recording ends the use of a lane's last."""
    gpu = device_module("cuda").cuda.Device().id
    return [_lane(threading.get_ident(), gpu, number) for number in range(count)]


@cache
def _lane(*key: int) -> "Lane":
    # Kept for good: closing a cuBLAS handle waits for the whole GPU, so a lane that was
    # collected at the wrong moment would break another's recording.
    return Lane()


class Lane:
    """A stream with its own memory and cuBLAS handle, so that it can run beside others."""

    def __init__(self) -> None:
        self.cupy = device_module("cuda")
        self.stream = self.cupy.cuda.Stream(non_blocking=True)
        # A graph keeps the addresses of its temporaries, which no other array may be given.
        self.pool = self.cupy.cuda.MemoryPool()

    def record(self, step: Callable[[], None]) -> Any:
        """Run `step` once, which loads its kernels, and return a graph that runs it again.

        The graph owns none of the arrays that `step` refers to: the caller must keep them.
        """
        token = _recorder.set(self)
        try:
            step()
            self.cupy.cuda.get_current_stream().synchronize()  # the lane's stream won't wait
            return self._capture(step)
        finally:
            _recorder.reset(token)

    def _capture(self, step: Callable[[], None]) -> Any:
        with self.stream, self.cupy.cuda.using_allocator(self.pool.malloc):
            self.stream.begin_capture()
            try:
                try:
                    step()
                finally:
                    graph = self.stream.end_capture()
            except RuntimeError as error:
                raise RuntimeError(
                    "This step can't be recorded. A CUDA graph has no room for `@`, a branch on "
                    "an array or on the step count, or a copy to the CPU. Use replay=False."
                ) from error
        return graph

    @cached_property
    def _cublas(self) -> tuple[Any, int, Array]:
        from nvmath.bindings import cublas

        return cublas, cublas.create(), self.cupy.empty(CUBLAS_WORKSPACE_BYTES, np.uint8)

    def matmul(self, a: Array, b: Array) -> Array:
        """`a @ b` for matrices, which CuPy refuses while capturing."""
        if not can_capture_products:
            return a @ b
        cublas, handle, workspace = self._cublas
        cublas.set_stream(handle, self.cupy.cuda.get_current_stream().ptr)
        cublas.set_workspace(handle, workspace.data.ptr, workspace.size)  # set_stream resets it
        wanted = np.result_type(a.dtype, b.dtype)
        dtype = np.result_type(wanted, np.float32)
        out = self.cupy.empty((a.shape[0], b.shape[1]), dtype)
        # cuBLAS is column-major, so it sees each matrix transposed: compute outᵀ = bᵀ aᵀ.
        b, b_flipped, b_stride = self._operand(b, dtype)
        a, a_flipped, a_stride = self._operand(a, dtype)
        one, zero = np.ones(1, dtype), np.zeros(1, dtype)
        gemm = cublas.sgemm if dtype == np.float32 else cublas.dgemm
        gemm(
            handle, b_flipped, a_flipped, out.shape[1], out.shape[0], a.shape[1],
            one.ctypes.data, b.data.ptr, b_stride, a.data.ptr, a_stride,
            zero.ctypes.data, out.data.ptr, out.shape[1],
        )  # fmt: skip
        return out.astype(wanted, copy=False)

    def _operand(self, matrix: Array, dtype: np.dtype) -> tuple[Array, int, int]:
        """The matrix, whether cuBLAS must transpose it, and its leading dimension."""
        if matrix.dtype == dtype and matrix.flags.f_contiguous:
            return matrix, 1, matrix.shape[0]
        return self.cupy.ascontiguousarray(matrix, dtype), 0, matrix.shape[1]
