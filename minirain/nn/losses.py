"""Losses. Each takes (prediction, target), and gives the mean over the batch."""

import numpy as np

from minirain.autograd import operation
from minirain.autograd.operations import Result, sigmoid
from minirain.backend import Array, array_module


def _paired(prediction: Array, target: Array) -> Array:
    """The target in the prediction's shape: (n, 1) − (n,) would broadcast to (n, n)."""
    target = array_module(prediction).asarray(target)
    if target.ndim and prediction.squeeze().shape != target.squeeze().shape:
        raise ValueError(f"Predictions have shape {prediction.shape}, but targets {target.shape}.")
    target = target.astype(np.result_type(prediction.dtype, np.float32), copy=False)
    return target.reshape(prediction.shape) if target.ndim else target


@operation
def mse_loss(prediction: Array, target: Array) -> Result:
    """The mean of (prediction − target)²."""
    error = prediction - _paired(prediction, target)
    return (
        (error * error).sum() / error.size,
        lambda grad: grad * (2 / error.size) * error,
        lambda grad: _like(target, grad * (-2 / error.size) * error),
    )


@operation
def binary_cross_entropy_with_logits(logit: Array, target: Array) -> Result:
    """The mean of −y·log σ(z) − (1 − y)·log(1 − σ(z)), for logits z and targets y in [0, 1]."""
    y = _paired(logit, target)
    if ((y < 0) | (y > 1)).any():
        raise ValueError("Targets must lie between 0 and 1. For labels of ±1, use (y + 1) / 2.")
    losses = np.maximum(logit, 0) - logit * y + np.log1p(np.exp(-np.abs(logit)))  # no overflow
    return (
        losses.mean(),
        lambda grad: grad * (sigmoid(logit)[0] - y) / logit.size,
        lambda grad: _like(target, -grad * logit / logit.size),
    )


@operation
def cross_entropy(logits: Array, classes: Array) -> Result:
    """The mean of −log softmax(logits)[class], for logits (rows, n) and integers below n."""
    if logits.ndim != 2 or classes.shape != logits.shape[:1] or classes.dtype.kind not in "iu":
        raise ValueError(
            "cross_entropy takes logits of shape (rows, classes) and one integer for each row, "
            f"not {logits.shape} and {classes.dtype} {classes.shape}."
        )
    n_rows, n_classes = logits.shape
    if classes.min() < 0 or classes.max() >= n_classes:
        raise IndexError(f"Classes must run from 0 to {n_classes - 1}.")
    chosen = classes[:, None] == array_module(logits).arange(n_classes)
    shifted = logits - logits.max(axis=1, keepdims=True)  # so that exp can't overflow
    log_softmax = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return (
        -log_softmax[chosen].mean(),
        lambda grad: (grad * (np.exp(log_softmax) - chosen) / n_rows, None),
    )


def _like(target: Array, grad: Array) -> Array:
    return grad.reshape(target.shape) if target.ndim else grad
