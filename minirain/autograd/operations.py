"""The operations, each with its value and its gradient side by side.

An operation takes arrays. It returns its value, and then one function for each input, which
turns `grad`, the gradient of the value, into the gradient of that input. None of them deals
with broadcasting: the backward pass undoes it.
"""

from typing import Any

import numpy as np

from minirain.backend import Array, array_module

Result = tuple[Any, ...]  # (value, gradient function, ...)
Axis = int | tuple[int, ...] | None


def add(a: Array, b: Array) -> Result:
    return a + b, lambda grad: grad, lambda grad: grad


def subtract(a: Array, b: Array) -> Result:
    return a - b, lambda grad: grad, lambda grad: -grad


def multiply(a: Array, b: Array) -> Result:
    return a * b, lambda grad: grad * b, lambda grad: grad * a


def divide(a: Array, b: Array) -> Result:
    y = a / b
    return y, lambda grad: grad / b, lambda grad: -grad * y / b


def negative(x: Array) -> Result:
    return -x, lambda grad: -grad


def power(x: Array, p: Array) -> Result:
    y = x**p

    def grad_x(grad: Array) -> Array:
        return grad * p * x ** (p - (p != 0))  # p·x^(p−1), but 0 and not 0·∞ for 0⁰

    def grad_p(grad: Array) -> Array:
        return grad * y * array_module(y).log(x + (x == 0))  # likewise 0 where x = 0

    return y, grad_x, grad_p


def matmul(a: Array, b: Array) -> Result:
    y = a @ b
    # For the gradients, a vector is a matrix of one row (on the left) or one column.
    left = a[None, :] if a.ndim == 1 else a
    right = b[:, None] if b.ndim == 1 else b
    batch_shape = y.shape[: max(left.ndim, right.ndim) - 2]
    shape = (*batch_shape, left.shape[-2], right.shape[-1])

    def grad_a(grad: Array) -> Array:
        return grad.reshape(shape) @ right.swapaxes(-1, -2)

    def grad_b(grad: Array) -> Array:
        gradient = left.swapaxes(-1, -2) @ grad.reshape(shape)
        return gradient[..., 0] if b.ndim == 1 else gradient

    return y, grad_a, grad_b


def exp(x: Array) -> Result:
    y = np.exp(x)  # NumPy's elementwise functions accept CuPy's arrays too
    return y, lambda grad: grad * y


def log(x: Array) -> Result:
    return np.log(x), lambda grad: grad / x


def sqrt(x: Array) -> Result:
    y = np.sqrt(x)
    return y, lambda grad: grad / (2 * y)


def sin(x: Array) -> Result:
    return np.sin(x), lambda grad: grad * np.cos(x)


def cos(x: Array) -> Result:
    return np.cos(x), lambda grad: -grad * np.sin(x)


def absolute(x: Array) -> Result:
    return np.abs(x), lambda grad: grad * np.sign(x)


def relu(x: Array) -> Result:
    y = x.clip(0, np.inf)  # max(x, 0), at twice the speed of np.maximum
    return y, lambda grad: grad * (y > 0)


def sigmoid(x: Array) -> Result:
    small = np.exp(-np.abs(x))  # never overflows, as exp(-x) would
    y = array_module(x).where(x >= 0, 1, small) / (1 + small)
    return y, lambda grad: grad * y * (1 - y)


def tanh(x: Array) -> Result:
    y = np.tanh(x)
    return y, lambda grad: grad * (1 - y * y)


def total(x: Array, *, axis: Axis, keepdims: bool) -> Result:
    y = x.sum(axis=axis, keepdims=True)

    def grad_x(grad: Array) -> Array:
        return array_module(grad).broadcast_to(grad.reshape(y.shape), x.shape)

    return y if keepdims else y.squeeze(axis), grad_x


def maximum(x: Array, *, axis: Axis, keepdims: bool) -> Result:
    y = x.max(axis=axis, keepdims=True)

    def grad_x(grad: Array) -> Array:
        winners = (x == y).astype(x.dtype)  # ties share the gradient
        return grad.reshape(y.shape) * winners / winners.sum(axis=axis, keepdims=True)

    return y if keepdims else y.squeeze(axis), grad_x


def reshape(x: Array, *, shape: tuple[Any, ...]) -> Result:
    return x.reshape(*shape), lambda grad: grad.reshape(x.shape)


def transpose(x: Array, *, axes: tuple[int, ...]) -> Result:
    y = x.transpose(axes)
    inverse = np.argsort([axis % x.ndim for axis in axes]).tolist()
    return y, lambda grad: grad.transpose(inverse)


def select(x: Array, *, index: Any) -> Result:
    def grad_x(grad: Array) -> Array:
        xp = array_module(x)
        gradient = xp.zeros_like(x)
        xp.add.at(gradient, index, grad)  # unlike +=, this counts a repeated index each time
        return gradient

    return x[index], grad_x


def concatenate(*parts: Array, axis: int) -> Result:
    xp = array_module(parts[0])
    y = xp.concatenate(parts, axis=axis)
    ends = np.cumsum([part.shape[axis] for part in parts]).tolist()
    if len(parts) == 1:
        return y, lambda grad: grad
    return y, lambda grad: xp.split(grad, ends[:-1], axis=axis)
