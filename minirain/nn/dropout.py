"""Dropout: the randomness that sends Rain's sub-models apart."""

import math
from typing import Any

import numpy as np

from minirain.autograd import Tensor, operation
from minirain.autograd.operations import Result
from minirain.backend import Array, array_module, on_gpu
from minirain.nn.module import Module
from minirain.nn.randomness import generator


@operation
def dropout(x: Array, *, layer: "Dropout") -> Result:
    scale = 1 / (1 - layer.p) if layer.p < 1 else 0.0
    mask = layer.choose_kept(x).astype(np.result_type(x.dtype, np.float32))
    mask *= scale
    return x * mask, lambda grad: grad * mask


class Dropout(Module):
    """In training, zero each element with chance `p`, and scale the rest by 1/(1 − p)."""

    _gpu_generator: Any = None

    def __init__(self, p: float = 0.5, seed: int | None = None) -> None:
        if not 0 <= p <= 1:
            raise ValueError(f"p is the chance to drop an element, from 0 to 1, not {p}.")
        self.p, self.generator = p, generator(seed)

    def forward(self, x: Tensor) -> Tensor:
        if self.training and self.p > 0:
            return dropout(x, layer=self)
        return x if isinstance(x, Tensor) else Tensor(x)

    def choose_kept(self, x: Array) -> Array:
        if on_gpu(x):
            if self._gpu_generator is None:
                seed = int(self.generator.integers(2**31))
                self._gpu_generator = array_module(x).random.default_rng(seed)
            return self._gpu_generator.random(x.shape, dtype=np.float32) >= self.p
        # Four 16-bit draws from each 64-bit word: three times faster than drawing floats.
        words = self.generator.bit_generator.random_raw(math.ceil(x.size / 4))
        return words.view(np.uint16)[: x.size].reshape(x.shape) >= round(self.p * 2**16)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_gpu_generator": None}  # CuPy's generators can't be copied
