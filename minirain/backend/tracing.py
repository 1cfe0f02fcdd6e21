"""Turn an elementwise function into source text that NumPy, Numba and CUDA can all run.

The function is called with symbols in place of arrays, and the symbols note what is done to
them. Arithmetic on plain numbers, such as `1 - beta**t`, simply happens, and only its result
is noted. So a branch on a number, or a new learning rate, is seen at each call.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

COMPARISONS = {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="}
OPERATORS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"} | COMPARISONS
FUNCTIONS = "absolute exp log maximum minimum negative power sign sqrt where".split()  # noqa: SIM905

Expression = Any  # a name such as "x0" or "c2", or a tuple (operation, operand, ...)


def _operator(name: str) -> tuple[Any, Any]:
    return lambda a, b: a._apply(name, a, b), lambda b, a: b._apply(name, a, b)


class Symbol(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands for an array. Whatever isn't elementwise raises TypeError or AttributeError."""

    __slots__ = ("expression", "constants")

    def __init__(self, expression: Expression, constants: list[Any]) -> None:
        self.expression, self.constants = expression, constants

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        return self._apply(ufunc.__name__, *operands)

    # The mixin would route these through NumPy, at several times the cost.
    __add__, __radd__ = _operator("add")
    __sub__, __rsub__ = _operator("subtract")
    __mul__, __rmul__ = _operator("multiply")
    __truediv__, __rtruediv__ = _operator("divide")

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        if options or len(operands) != 3:
            return NotImplemented
        if function is np.clip:
            return np.minimum(np.maximum(operands[0], operands[1]), operands[2])
        return self._apply(function.__name__, *operands)

    def __array__(self, *args: Any, **options: Any) -> Any:
        raise TypeError("a symbol has no values")

    def __bool__(self) -> bool:
        raise TypeError("a symbol has no values")

    def _apply(self, name: str, *operands: Any) -> Any:
        # With g = 0 these identities remove most of a rule, which is how idle rows get cheap.
        left, right = operands[0], operands[-1]
        if self.expression[0] in COMPARISONS:
            pass  # here `* 1.0` turns booleans into numbers
        elif isinstance(right, (int, float)):
            if (name, right) in {("add", 0), ("subtract", 0), ("multiply", 1)}:
                return left
            if (name, right) == ("multiply", 0):
                return 0.0
            if name == "power" and right in (2, 0.5):
                return left * left if right == 2 else np.sqrt(left)
            if name == "divide" and abs(right) > 1e-30:
                name, operands = "multiply", (left, 1 / right)  # several times faster
        elif isinstance(left, (int, float)):
            if (name, left) in {("add", 0), ("multiply", 1)}:
                return right
            if (name, left) in {("multiply", 0), ("divide", 0)}:
                return 0.0
        if name == "square":
            return left * left
        if name not in OPERATORS and name not in FUNCTIONS:
            return NotImplemented
        names = [_expression_of(operand, self.constants) for operand in operands]
        return Symbol((name, *names), self.constants)


def _expression_of(value: Any, constants: list[Any]) -> Expression:
    if isinstance(value, Symbol):
        return value.expression
    if not isinstance(value, (float, int)) and getattr(value, "ndim", None) != 0:
        raise TypeError("neither a symbol nor a number")
    constants.append(value.item() if isinstance(value, np.generic) else value)
    return f"c{len(constants) - 1}"


@dataclass(frozen=True, eq=False)
class Formula:
    """Outputs y0, y1, ... of inputs x0, x1, ... and constants c0, c1, ..."""

    outputs: tuple[Expression, ...]
    n_inputs: int
    n_constants: int

    @cached_property
    def assignments(self) -> list[tuple[str, str]]:
        """Pairs (name, text), the text being valid in both Python and C."""
        uses: Counter[Expression] = Counter()
        pending = list(self.outputs)
        while pending:
            expression = pending.pop()
            uses[expression] += 1
            if uses[expression] == 1 and isinstance(expression, tuple):
                pending += expression[1:]
        lines: list[tuple[str, str]] = []

        @cache
        def text_of(expression: Expression) -> str:
            if isinstance(expression, str):
                return expression
            name, operands = expression[0], [text_of(operand) for operand in expression[1:]]
            separator = f" {OPERATORS[name]} " if name in OPERATORS else ", "
            text = f"{'' if name in OPERATORS else name}({separator.join(operands)})"
            if uses[expression] > 1:
                lines.append((f"t{len(lines)}", text))
                return lines[-1][0]
            return text

        outputs = [(f"y{i}", text_of(output)) for i, output in enumerate(self.outputs)]
        return lines + outputs

    @cache  # noqa: B019 (formulas are kept for good anyway)
    def reads(self, name: str) -> bool:
        return any(name in text for _, text in self.assignments)

    @cached_property
    def source(self) -> str:
        """The formula as a Python function of its inputs and then its constants."""
        arguments = numbered("x#", self.n_inputs) + numbered("c#", self.n_constants)
        body = "".join(f"    {name} = {text}\n" for name, text in self.assignments)
        return f"def formula({arguments}):\n{body}    return {numbered('y#', len(self.outputs))}\n"

    @cached_property
    def function(self) -> Callable[..., tuple[Any, ...]]:
        return define(self.source)


_formula = cache(Formula)  # equal formulas share their text and their function


def trace(
    function: Callable[..., Any], n_inputs: int, second: float | None = None
) -> tuple[Formula, list[Any]]:
    """The formula of `function`, and its constants. `second` fixes the input x1."""
    constants: list[Any] = []
    inputs: list[Any] = [Symbol(f"x{i}", constants) for i in range(n_inputs)]
    if second is not None:
        inputs[1] = second
    outputs = tuple(_expression_of(output, constants) for output in function(*inputs))
    return _formula(outputs, n_inputs, len(constants)), constants


def numbered(pattern: str, count: int, end: str = ", ") -> str:
    """numbered("x#", 2) is "x0, x1, "."""
    return "".join(pattern.replace("#", str(i)) + end for i in range(count))


def define(source: str, **names: Any) -> Any:
    """The one function that `source` defines."""
    defined: dict[str, Any] = {}
    exec(source, {name: getattr(np, name) for name in FUNCTIONS} | names, defined)
    return defined.popitem()[1]
