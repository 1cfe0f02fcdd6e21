"""NumPy or CuPy: the two have the same functions, so code asks an array which one it is from."""

import sys
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a numpy.ndarray or a cupy.ndarray


class DeviceError(RuntimeError):
    """A device is missing, or arrays on different devices were mixed."""


def device_module(device: str) -> Any:
    """NumPy for "cpu" and CuPy for "cuda". This is the only place that imports CuPy."""
    if device == "cpu":
        return np
    if device != "cuda":
        raise DeviceError(f'Unknown device {device!r}: use "cpu" or "cuda".')
    try:
        import cupy
    except ImportError as error:
        raise DeviceError(
            'The "cuda" device needs CuPy. In the minirain folder, run pip install ".[cuda12]" '
            'or ".[cuda13]", to match the CUDA version that nvidia-smi shows; or use "cpu".'
        ) from error
    try:
        cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise DeviceError(
            f'CuPy found no usable GPU ({error}). Check the driver with nvidia-smi, or use "cpu".'
        ) from error
    return cupy


def on_gpu(array: object) -> bool:
    return "cupy" in sys.modules and isinstance(array, sys.modules["cupy"].ndarray)


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or on_gpu(value)


def device_of(array: Array) -> str:
    return "cuda" if on_gpu(array) else "cpu"


def array_module(array: Array) -> Any:
    """The module that `array` belongs to. By custom it is called `xp`."""
    return sys.modules["cupy"] if on_gpu(array) else np


def to_device(array: Array, device: str) -> Array:
    """`array` on `device`, copied only if it is elsewhere."""
    if on_gpu(array):
        if device == "cuda":
            return array
        array = array.get()
    return device_module(device).asarray(array)


def require_one_device(*values: object) -> None:
    if "cupy" in sys.modules and len({on_gpu(value) for value in values if is_array(value)}) > 1:
        raise DeviceError(
            "One array is on the CPU and another on the GPU. Move the model and its inputs "
            'to the same device, with .to("cuda") or .to("cpu").'
        )
