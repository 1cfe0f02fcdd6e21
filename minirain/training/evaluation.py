"""Predictions, and how good they are."""

from typing import Any

import numpy as np

from minirain.autograd import Tensor, no_grad
from minirain.backend import Array, is_array, to_device
from minirain.nn import Module

ROWS_AT_ONCE = 2048


def as_input(array: Array) -> Any:
    """A model gets floats as tensors, and ids as they are."""
    return Tensor.wrap(array) if array.dtype.kind == "f" else array


def predict(model: Module, *inputs: Any) -> np.ndarray:
    """The model's output for every row, in evaluation mode, as a NumPy array."""
    arrays = [x if is_array(x) else np.asarray(x) for x in inputs]
    parts = model.find(lambda value: isinstance(value, (Module, Tensor))).values()
    device = next((part.device for part in parts if isinstance(part, Tensor)), "cpu")
    modes = [(part, part.training) for part in parts if isinstance(part, Module)]
    if any(training for _, training in modes):
        model.eval()
    outputs = []
    try:
        with no_grad():
            for start in range(0, max(len(arrays[0]), 1), ROWS_AT_ONCE):
                batch = (to_device(x[start : start + ROWS_AT_ONCE], device) for x in arrays)
                outputs.append(np.asarray(model(*map(as_input, batch))))
    finally:
        for module, training in modes:
            module.training = training
    return np.concatenate(outputs)


def rmse(predictions: Any, labels: Any, label_range: tuple[float, float] | None = None) -> float:
    """Root mean squared error, after clipping the predictions to `label_range` if it is given."""
    predictions, labels = (np.squeeze(to_device(x, "cpu")) for x in (predictions, labels))
    if predictions.shape != labels.shape:
        raise ValueError(f"Predictions have shape {predictions.shape}, but labels {labels.shape}.")
    if label_range is not None:
        predictions = np.clip(predictions, *label_range)
    return float(np.sqrt(np.mean(np.square(predictions.astype(np.float64) - labels))))
