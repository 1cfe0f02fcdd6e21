"""What Python and NumPy expect of an array, kept apart from what Tensor does for gradients."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from minirain.autograd.graph import recording
from minirain.backend import Array, device_of, to_device


def _array_in(x: Any) -> Any:
    return x._data if isinstance(x, ArrayHabits) else x


def _comparison(compare: Callable[..., Array]) -> Callable[..., Any]:
    """A comparison has no gradient, so it gives a plain array of booleans."""
    return lambda a, b: compare(a._data, _array_in(b))


def _in_place(update: Callable[..., Array]) -> Callable[..., Any]:
    """`p -= step` edits a parameter. For any other tensor it means `p = p - step`."""

    def method(self: Any, other: Any) -> Any:
        if self.node or not self.requires_grad:
            return NotImplemented
        if recording.get():
            raise RuntimeError("Update a parameter under no_grad(), or through its .data.")
        update(self.data, _array_in(other))
        return self

    return method


class ArrayHabits:
    _data: Array
    requires_grad = False

    shape = property(operator.attrgetter("_data.shape"))
    ndim = property(operator.attrgetter("_data.ndim"))
    size = property(operator.attrgetter("_data.size"))
    dtype = property(operator.attrgetter("_data.dtype"))
    device = property(lambda self: device_of(self._data))

    __iadd__, __isub__ = _in_place(operator.iadd), _in_place(operator.isub)
    __imul__, __itruediv__ = _in_place(operator.imul), _in_place(operator.itruediv)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __hash__ = object.__hash__
    __array_ufunc__ = None  # so that `array * tensor` calls the tensor's __rmul__

    def item(self) -> Any:
        return self._data.item()

    def __len__(self) -> int:
        return len(self._data)

    def __iter__(self: Any) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self._data)

    def __float__(self) -> float:
        return float(self.item())

    def __array__(self: Any, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(to_device(self.data, "cpu"), dtype, copy=copy)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        """Refuse `loss + np.linalg.norm(weight)`, say, whose gradient would silently be lost."""
        result, name = function._implementation(*args, **options), function.__name__
        computed = isinstance(result, np.ndarray | np.floating) and result.dtype.kind == "f"
        if computed and self.requires_grad and recording.get() and not name.endswith("_like"):
            raise TypeError(f"np.{name} has no gradient. Use Tensor's methods, or .data.")
        return result

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"node": None, "_seal": None}  # a copy is outside the graph

    def __repr__(self) -> str:
        gradient = ", requires_grad=True" if self.requires_grad else ""
        name = type(self).__name__
        values = np.array2string(to_device(self._data, "cpu"), separator=", ", prefix=f"{name}(")
        return f"{name}({values}{gradient})"
