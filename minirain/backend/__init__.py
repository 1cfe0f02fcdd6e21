"""Where arrays live, and everything that exists only to make them fast."""

import numpy as np

from minirain.backend.devices import (
    Array,
    DeviceError,
    array_module,
    device_module,
    device_of,
    is_array,
    on_gpu,
    require_one_device,
    to_device,
)
from minirain.backend.products import column_dots, column_sums, matmul
from minirain.backend.rules import apply_rule
from minirain.backend.sparse import RowGradient, SparseBatch

# glibc returns freed memory to the system, beyond twice the largest block (under 32 MB) that it
# has seen freed. Freeing one now saves every step from faulting its temporaries in again.
np.empty(31 * 2**20, np.uint8)

__all__ = [
    "Array",
    "DeviceError",
    "RowGradient",
    "SparseBatch",
    "apply_rule",
    "array_module",
    "column_dots",
    "column_sums",
    "device_module",
    "device_of",
    "is_array",
    "matmul",
    "on_gpu",
    "require_one_device",
    "to_device",
]
