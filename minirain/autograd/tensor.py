"""Tensor: an array that remembers how it was computed."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import wraps
from typing import Any

import numpy as np

from minirain.autograd import graph, operations
from minirain.autograd.habits import ArrayHabits
from minirain.autograd.operations import Axis, Result
from minirain.autograd.seal import Seal
from minirain.backend import Array, array_module, require_one_device, to_device


def apply(function: Callable[..., Result], *inputs: Any, **settings: Any) -> Tensor:
    """Run an operation on the arrays inside `inputs`, and add it to the graph."""
    operands, arrays, tracked = [], [], False
    for x in inputs:
        x = x if isinstance(x, Tensor) else _as_operand(x)
        operands.append(x)
        arrays.append(x._data if isinstance(x, Tensor) else x)
        tracked |= getattr(x, "requires_grad", False)
    require_one_device(*arrays)
    value, *gradient_functions = function(*arrays, **settings)
    output = Tensor.wrap(value)
    if tracked and graph.recording.get():
        seals = [x._sealed() for x in operands if isinstance(x, Tensor) and not x.node]
        output.node = graph.Node(function.__name__, operands, gradient_functions, seals)
        output.requires_grad = True
    return output


def operation(function: Callable[..., Result]) -> Callable[..., Tensor]:
    """Make a function of arrays into a differentiable function of tensors.

        @operation
        def cube(x):
            return x**3, lambda grad: grad * 3 * x**2

    Return the value, then a gradient function for each positional input; or, where several
    inputs share their work, one function that returns all their gradients. Keyword arguments
    are settings, and get no gradient.
    """
    return wraps(function)(lambda *inputs, **settings: apply(function, *inputs, **settings))


def _as_operand(x: Any) -> Any:
    if isinstance(x, np.generic):
        return x.item()  # Python's own numbers leave float32 as float32
    return x if isinstance(x, (int, float)) else Tensor(x)


def _method(function: Callable[..., Result], reflected: bool = False) -> Callable[..., Tensor]:
    if reflected:
        return lambda self, other: apply(function, other, self)
    return lambda *inputs: apply(function, *inputs)


class Tensor(ArrayHabits):
    """A copy of `data`, in the same dtype. With `requires_grad`, `backward` fills in `.grad`."""

    grad: Any = None
    node: graph.Node | None = None  # None unless an operation made this tensor
    _seal: weakref.ref[Seal] | None = None

    def __init__(self, data: Any, requires_grad: bool = False) -> None:
        data = data._data if isinstance(data, Tensor) else data
        self._data = array_module(data).array(data, order="C")
        self.requires_grad = requires_grad
        if self.dtype.kind not in ("f" if requires_grad else "biuf"):
            needed = "floats, such as 3.0, to have a gradient" if requires_grad else "real numbers"
            raise TypeError(f"A Tensor must hold {needed}, but this one holds {self.dtype}.")

    @staticmethod
    def wrap(array: Array) -> Tensor:
        """A tensor that takes over `array` without a copy."""
        tensor = Tensor.__new__(Tensor)
        tensor._data = array if type(array) is np.ndarray else array_module(array).asarray(array)
        return tensor

    @property
    def data(self) -> Array:
        """The array. Whoever gets it may edit it, so a graph that needs it takes note first."""
        if self.node and self.node.inputs and not self._seal:
            self.node.seals.append(self._sealed())
        if self._seal and (seal := self._seal()):
            seal.watch()
        return self._data

    @data.setter
    def data(self, array: Array) -> None:
        self._data, self._seal = array_module(array).asarray(array, order="C"), None

    def _sealed(self) -> Seal:
        seal = self._seal() if self._seal else None
        if seal is None or seal.is_broken():
            seal = Seal(self._data)
            self._seal = weakref.ref(seal)  # it lasts only as long as a graph holds it
        return seal

    def backward(self, grad: Any = None, retain_graph: bool = False) -> None:
        """Add the gradient of this tensor to the `.grad` of each leaf that led to it.

        The graph is then freed. `retain_graph` keeps it, and sets `.grad` all along it.
        """
        if not self.requires_grad:
            raise RuntimeError(
                "This tensor has no graph: none of its inputs has requires_grad=True, "
                "or it was computed under no_grad()."
            )
        xp = array_module(self._data)
        if grad is None and self.size == 1:
            grad = xp.ones(self.shape, self.dtype)
        elif grad is None or np.shape(grad) != self.shape:
            raise ValueError(
                f"backward() needs a single number, or else a gradient of shape {self.shape}. "
                "Reduce the tensor first, with .sum() or .mean()."
            )
        else:
            grad = xp.array(Tensor(grad)._data, self.dtype)
        graph.backward(self, grad, retain_graph)

    def detach(self) -> Tensor:
        """A copy that is outside the graph."""
        return Tensor(self)

    def to(self, device: str) -> Tensor:
        """This tensor on `device`. Gradients flow back to the original."""
        home = self.device
        if device == home:
            return self

        def move(x: Array) -> Result:
            return to_device(x, device), lambda grad: to_device(grad, home)

        return apply(move, self)

    __add__, __radd__ = _method(operations.add), _method(operations.add, True)
    __sub__, __rsub__ = _method(operations.subtract), _method(operations.subtract, True)
    __mul__, __rmul__ = _method(operations.multiply), _method(operations.multiply, True)
    __truediv__, __rtruediv__ = _method(operations.divide), _method(operations.divide, True)
    __pow__, __rpow__ = _method(operations.power), _method(operations.power, True)
    __matmul__, __rmatmul__ = _method(operations.matmul), _method(operations.matmul, True)
    __neg__ = _method(operations.negative)
    __abs__ = abs = _method(operations.absolute)
    exp = _method(operations.exp)
    log = _method(operations.log)
    sqrt = _method(operations.sqrt)
    sin = _method(operations.sin)
    cos = _method(operations.cos)
    relu = _method(operations.relu)
    sigmoid = _method(operations.sigmoid)
    tanh = _method(operations.tanh)

    def sum(self, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return apply(operations.total, self, axis=axis, keepdims=keepdims)

    def mean(self, axis: Axis = None, keepdims: bool = False) -> Tensor:
        total = self.sum(axis, keepdims)
        return total / (self.size // max(total.size, 1))

    def max(self, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return apply(operations.maximum, self, axis=axis, keepdims=keepdims)

    def min(self, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return -(-self).max(axis, keepdims)

    def reshape(self, *shape: Any) -> Tensor:
        return apply(operations.reshape, self, shape=shape)

    def transpose(self, *axes: Any) -> Tensor:
        """Two numbers swap those axes, as in PyTorch. Otherwise, NumPy's new order of them all."""
        order = list(range(self.ndim))
        if len(axes) == 2:
            order[axes[0]], order[axes[1]] = order[axes[1]], order[axes[0]]
        else:
            order = np.ravel(axes).tolist() if axes else order[::-1]
        return apply(operations.transpose, self, axes=tuple(order))

    @property
    def T(self) -> Tensor:
        return self.transpose()

    def __getitem__(self, index: Any) -> Tensor:
        parts = index if isinstance(index, tuple) else (index,)
        # Copied, in case the caller reuses an array of indices before backward().
        parts = tuple(deepcopy(x._data if isinstance(x, Tensor) else x) for x in parts)
        return apply(operations.select, self, index=parts)


def concatenate(tensors: Sequence[Any], axis: int = 0) -> Tensor:
    return apply(operations.concatenate, *tensors, axis=axis)
