"""Module: a function with parameters."""

from __future__ import annotations

from typing import Any, TypeVar

from minirain.autograd import Tensor
from minirain.backend import is_array, to_device
from minirain.nn.state import Stateful

AnyModule = TypeVar("AnyModule", bound="Module")


class Parameter(Tensor):
    """A tensor that an optimizer trains."""

    def __init__(self, data: Any) -> None:
        super().__init__(data, requires_grad=True)


class Module(Stateful):
    """Set parameters and layers as attributes, or in lists or dicts, and define `forward`.

    Objects of other kinds are not searched. A plain array among the attributes is state too: it
    is saved and copied, but not trained.
    """

    training = True

    def forward(self, *inputs: Any, **options: Any) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} needs a forward method.")

    def __call__(self, *inputs: Any, **options: Any) -> Tensor:
        return self.forward(*inputs, **options)

    def is_state(self, value: Any) -> bool:
        return isinstance(value, Tensor) and value.node is None or is_array(value)

    def parameters(self) -> list[Tensor]:
        tensors = self.find(lambda value: isinstance(value, Tensor)).values()
        return [x for x in tensors if x.requires_grad and x.node is None]

    def modules(self) -> list[Module]:
        return list(self.find(lambda value: isinstance(value, Module)).values())

    def train(self: AnyModule, mode: bool = True) -> AnyModule:
        for module in self.modules():
            module.training = mode
        return self

    def eval(self: AnyModule) -> AnyModule:
        return self.train(False)

    def to(self: AnyModule, device: str) -> AnyModule:
        self._move_arrays(lambda array: to_device(array, device))
        return self

    def astype(self: AnyModule, dtype: Any) -> AnyModule:
        """Convert the floats, which layers create as float32."""
        self._move_arrays(lambda array: array.astype(dtype) if array.dtype.kind == "f" else array)
        return self


class Sequential(Module):
    def __init__(self, *layers: Module) -> None:
        self.layers = list(layers)

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer(x)
        return x

    def __getitem__(self, index: int) -> Module:
        return self.layers[index]


class ReLU(Module):
    def forward(self, x: Tensor) -> Tensor:
        return (x if isinstance(x, Tensor) else Tensor(x)).relu()
