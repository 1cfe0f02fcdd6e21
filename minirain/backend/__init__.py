"""Where arrays live, and everything that exists only to make them fast."""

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
