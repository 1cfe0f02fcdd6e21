"""Mistakes in a call to Rain, caught before they turn into a wrong result."""

from numbers import Integral
from typing import Any

import numpy as np

from minirain.autograd import Tensor
from minirain.data.dataset import Dataset
from minirain.nn import Module


def require_counts(**counts: int | None) -> None:
    for name, count in counts.items():
        if count is not None and not (isinstance(count, Integral) and count >= 1):
            raise ValueError(f"{name} must be a whole number of 1 or more, not {count!r}.")


def checked_dataset(data: Any, name: str) -> Dataset:
    if isinstance(data, tuple | list):
        data = Dataset(*(x.data if isinstance(x, Tensor) else x for x in data))
    if not isinstance(data, Dataset):
        raise TypeError(f"The {name} data must be a tuple (inputs, labels), or a Dataset.")
    if len(data) == 0:
        raise ValueError(f"The {name} data has no rows.")
    for array in data.arrays:
        if array.dtype.kind not in "biuf":
            raise TypeError(f"The {name} data must hold numbers, not {array.dtype}.")
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise ValueError(f"The {name} data holds NaN or infinity.")
    return data


def check_made(made: list[Any]) -> None:
    """`made` is what each call of `make` returned."""
    owned: set[int] = set()
    for pair in made:
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[0], Module)):
            raise TypeError("make(seed) must return a pair: (model, optimizer).")
        model, optimizer = pair
        for method in ("zero_grad", "step", "state_dict", "load_state_dict"):
            if not hasattr(optimizer, method):
                raise TypeError(f"The optimizer has no {method}(). Subclass optim.Optimizer.")
        parameters = {id(p) for p in model.parameters()}
        if parameters & owned:
            raise ValueError(
                "The sub-models share parameters, so one model would take all their steps. "
                "Build a new model inside make(seed), at each call."
            )
        if not {id(p) for p in getattr(optimizer, "params", [])} <= parameters:
            raise ValueError("The optimizer trains tensors that aren't among its model's.")
        owned |= parameters
