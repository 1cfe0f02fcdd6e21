"""The computation graph, and the backward pass over it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from minirain.autograd.seal import Seal
from minirain.backend import Array, RowGradient, array_module

if TYPE_CHECKING:
    from minirain.autograd.tensor import Tensor

recording = ContextVar("recording", default=True)  # each thread has its own


@contextmanager
def no_grad() -> Iterator[None]:
    """Build no graph inside this block, in this thread."""
    token = recording.set(False)
    try:
        yield
    finally:
        recording.reset(token)


@dataclass(slots=True)
class Node:
    """How a tensor was made. It points only at the inputs, so a graph has no cycles."""

    name: str
    inputs: Sequence[Any]  # tensors and plain numbers
    gradient_functions: Sequence[Callable[[Array], Any]]
    seals: list[Seal]

    def check(self) -> None:
        if not self.inputs:
            raise RuntimeError(
                "backward() has already freed this graph. Run the forward pass again, "
                "or pass retain_graph=True to the first backward()."
            )
        if self.seals and any(seal.is_broken() for seal in self.seals):
            raise RuntimeError(
                f"An array was changed in place after {self.name} used it, so the gradient "
                "would be wrong. Call backward() before the change."
            )

    def input_gradients(self, grad: Array) -> Iterator[tuple[Tensor, Any]]:
        """The chain rule's one step: each input that needs a gradient, with its share."""
        joint = len(self.gradient_functions) < len(self.inputs)  # one function returns them all
        gradients = self.gradient_functions[0](grad) if joint else ()
        for i, x in enumerate(self.inputs):
            if getattr(x, "requires_grad", False):
                yield x, gradients[i] if joint else self.gradient_functions[i](grad)


def topological_order(root: Tensor) -> list[Tensor]:
    """The tensors that lead to `root` and need a gradient, each one after all its inputs."""
    order, seen = [], set()
    stack = [(root, False)]  # a loop, because a long chain would overflow Python's own stack
    while stack:
        tensor, inputs_are_done = stack.pop()
        if inputs_are_done:
            order.append(tensor)
        elif tensor not in seen:
            seen.add(tensor)
            stack.append((tensor, True))
            for x in tensor.node.inputs if tensor.node else ():
                if getattr(x, "requires_grad", False):
                    stack.append((x, False))
    return order


def backward(root: Tensor, grad: Array, retain_graph: bool) -> None:
    order = topological_order(root)
    for tensor in order:
        if tensor.node:
            tensor.node.check()
    grads = {root: grad}
    given_out: set[int] = set()
    while order:
        # Every user of this tensor came later in the order, so its gradient is now complete.
        tensor = order.pop()
        grad, node = grads.pop(tensor), tensor.node
        if node is None or retain_graph:
            tensor.grad = _unshared(grad, given_out) if tensor.grad is None else tensor.grad + grad
        if node is None:
            continue
        dense = grad.dense(copy=False) if isinstance(grad, RowGradient) else grad
        for x, share in node.input_gradients(dense):
            if share.shape != x.shape or share.dtype != x.dtype:
                share = _undo_broadcasting(share, x, node).astype(x.dtype, copy=False)
            grads[x] = grads[x] + share if x in grads else share
        if not retain_graph:
            node.inputs, node.gradient_functions, node.seals = (), (), []


def _undo_broadcasting(grad: Array, x: Tensor, node: Node) -> Array:
    """An element that was used many times gets the sum of those gradients."""
    added = grad.ndim - x.ndim
    stretched = [added + axis for axis, size in enumerate(x.shape) if size == 1]
    summed = grad.sum(axis=(*range(added), *stretched), keepdims=True) if added >= 0 else grad
    if summed.shape != (1,) * added + x.shape:
        raise ValueError(
            f"{node.name} gave a gradient of shape {grad.shape} to an input of {x.shape}."
        )
    return summed.reshape(x.shape)


def _unshared(grad: Any, given_out: set[int]) -> Any:
    """A gradient that its tensor may edit: `a + b`, for one, hands the same array to both."""
    if isinstance(grad, RowGradient):
        return grad
    if grad.base is not None or id(grad) in given_out or grad.ndim == 0:
        return array_module(grad).array(grad, order="C")
    given_out.add(id(grad))
    return grad
