"""What all optimizers share: parameters, state and the step count."""

import inspect
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from minirain.autograd import Tensor
from minirain.backend import Array, apply_rule, array_module, device_of, is_array, to_device
from minirain.nn.state import Stateful


class Optimizer(Stateful):
    """To write an optimizer, subclass this and define `rule(self, theta, g, ...)`.

    Each argument after `g` names an array of state, which starts at zero. The rule returns the
    new theta and then the new state, and changes nothing itself. It may read `self.lr`, any
    other attribute, and `self.t`, which is 1 in the first step.
    """

    rule: Callable[..., Any]

    def __init__(self, params: Iterable[Tensor], lr: float) -> None:
        if isinstance(params, Tensor):
            raise TypeError("An optimizer takes a list of tensors: write [x], not x.")
        self.params = list({id(p): p for p in params}.values())
        if not self.params or not all(isinstance(p, Tensor) and not p.node for p in self.params):
            raise ValueError("An optimizer needs tensors to train, such as model.parameters().")
        self.lr, self.t = non_negative("lr", lr), 0
        names = list(inspect.signature(self.rule).parameters)[2:] if hasattr(self, "rule") else []
        self.state = [{name: _zeros_like(p.data) for name in names} for p in self.params]

    def zero_grad(self) -> None:
        for p in self.params:
            p.grad = None

    def step(self) -> None:
        """Apply the rule to each parameter that has a gradient. One `t` counts for them all."""
        self.t += 1
        targets = [
            (_arrays_of(p, state), p.grad)
            for p, state in zip(self.params, self.state, strict=True)
            if p.grad is not None
        ]
        apply_rule(self._checked_rule, targets, self.t)

    def _checked_rule(self, theta: Array, g: Array, *state: Array) -> tuple[Array, ...]:
        result = self.rule(theta, g, *state)
        results = tuple(result) if isinstance(result, tuple | list) else (result,)
        if result is None or len(results) != 1 + len(state):
            names = ", ".join(["theta", *self.state[0]])
            raise ValueError(f"{type(self).__name__}.rule must return the new {names}.")
        return results

    def is_state(self, value: Any) -> bool:
        if isinstance(value, Tensor):
            return not any(value is p for p in self.params)
        return is_array(value) or isinstance(value, int | float | np.number)

    def to(self, device: str) -> None:
        self._move_arrays(lambda array: to_device(array, device))


def _zeros_like(array: Array) -> Array:
    return array_module(array).zeros(array.shape, array.dtype)


def _arrays_of(p: Tensor, state: dict[str, Array]) -> list[Array]:
    """[theta, *state], with the state following a parameter that was moved or converted."""
    theta = p.data
    if p.grad.shape != theta.shape or any(x.shape != theta.shape for x in state.values()):
        raise ValueError(f"A parameter of shape {p.shape} has a gradient or state of another.")
    for name, array in state.items():
        if type(array) is not type(theta) or array.dtype != theta.dtype:
            state[name] = to_device(array, device_of(theta)).astype(theta.dtype)
    return [theta, *state.values()]


def non_negative(name: str, value: float) -> float:
    if not 0 <= value < math.inf:
        raise ValueError(f"{name} must be a number of 0 or more, not {value}.")
    return float(value)


def decay_rate(name: str, value: float) -> float:
    if not 0 <= value < 1:
        raise ValueError(f"{name} must be at least 0 and less than 1, not {value}.")
    return float(value)
