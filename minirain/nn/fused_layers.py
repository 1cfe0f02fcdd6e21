"""A shortcut for batch norm, ReLU and dropout in a row: one output array and one mask."""

from collections.abc import Sequence
from typing import Any

from minirain.autograd import Tensor, operation
from minirain.autograd.operations import Result
from minirain.backend import Array
from minirain.nn.batch_norm import BatchNorm, batch_norm
from minirain.nn.dropout import Dropout
from minirain.nn.module import ReLU


def through_layers(layers: Sequence[Any], x: Tensor) -> Tensor:
    """`Sequential(*layers)(x)`."""
    while layers:
        norm, drop = layers[0], layers[:3][-1]
        fits = [type(layer) for layer in layers[:3]] == [BatchNorm, ReLU, Dropout]
        if fits and norm.training and drop.training and 0 < drop.p < 1 and len(x) > 1:
            x, layers = _all_three(x, norm.weight, norm.bias, norm=norm, drop=drop), layers[3:]
        else:
            x, layers = layers[0](x), layers[1:]
    return x


@operation
def _all_three(x: Array, weight: Array, bias: Array, *, norm: BatchNorm, drop: Dropout) -> Result:
    scale = 1 / (1 - drop.p)  # ReLU commutes with it, so it can go into the small arrays
    y, norm_gradients = batch_norm.__wrapped__(x, weight * scale, bias * scale, layer=norm)  # type: ignore[attr-defined]
    passes = drop.choose_kept(y)
    passes &= y > 0
    y *= passes

    def gradients(grad: Array) -> tuple[Array, Array, Array]:
        grad_x, grad_weight, grad_bias = norm_gradients(grad * passes)
        return grad_x, grad_weight * scale, grad_bias * scale

    return y, gradients
