"""Batch normalisation."""

import numpy as np

from minirain.autograd import Tensor, operation
from minirain.autograd.operations import Result
from minirain.backend import Array, column_dots, column_sums
from minirain.nn.module import Module, Parameter


@operation
def batch_norm(x: Array, weight: Array, bias: Array, *, layer: "BatchNorm") -> Result:
    """y = weight · (x − mean) / √(variance + ε) + bias, with the batch's own statistics."""
    n, x = len(x), x.astype(np.result_type(x.dtype, weight.dtype), copy=False)
    mean = column_sums(x) / n
    centred = x - mean
    variance = column_dots(centred, centred) / n
    layer.track(mean, variance * (n / (n - 1)))
    inverse_std = 1 / np.sqrt(variance + layer.eps)
    y = centred * (weight * inverse_std)
    y += bias

    def gradients(grad: Array) -> tuple[Array, Array, Array]:
        grad_bias = column_sums(grad)
        grad_weight = column_dots(grad, centred) * inverse_std
        # Each x reaches y three ways: through the variance, through the mean, and directly.
        grad_x = centred * (grad_weight * inverse_std / -n)
        grad_x -= grad_bias / n
        grad_x += grad
        grad_x *= weight * inverse_std
        return grad_x, grad_weight, grad_bias

    return y, gradients


@operation
def running_norm(x: Array, weight: Array, bias: Array, *, layer: "BatchNorm") -> Result:
    """The same with the running averages, which are constants."""
    mean, std = layer.running_mean.copy(), np.sqrt(layer.running_var + layer.eps)
    scale = weight / std
    y = x * scale
    y += bias - mean * scale
    return y, lambda grad: grad * scale, lambda grad: grad * (x - mean) / std, lambda grad: grad


class BatchNorm(Module):
    """Standardise each of `n` columns: by the batch in training, by running averages after."""

    def __init__(self, n: int, momentum: float = 0.1, eps: float = 1e-5) -> None:
        self.weight = Parameter(np.ones(n, np.float32))
        self.bias = Parameter(np.zeros(n, np.float32))
        self.running_mean = np.zeros(n, np.float32)
        self.running_var = np.ones(n, np.float32)
        self.momentum, self.eps = momentum, eps

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[1:] != self.weight.shape:
            raise ValueError(f"This layer takes shape (rows, {self.weight.size}), not {x.shape}.")
        if not self.training:
            return running_norm(x, self.weight, self.bias, layer=self)
        if len(x) < 2:
            raise ValueError(
                "Batch norm can't train on one row, which has no variance. "
                "Use a batch of two or more, or call .eval() to predict."
            )
        return batch_norm(x, self.weight, self.bias, layer=self)

    def track(self, mean: Array, variance: Array) -> None:
        self.running_mean += self.momentum * (mean - self.running_mean)
        self.running_var += self.momentum * (variance - self.running_var)
