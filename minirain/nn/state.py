"""Saving, loading and moving whatever a module or an optimizer holds in its attributes."""

from collections import deque
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from minirain.autograd import Tensor
from minirain.backend import device_of, is_array, to_device


class Stateful:
    """Finds its own state in attributes, lists, tuples, deques, dicts and nested Statefuls."""

    def is_state(self, value: Any) -> bool:
        raise NotImplementedError

    def walk(self, visit: Callable[[str, Any], Any]) -> None:
        """Call `visit(name, value)` on all that this object holds, itself included.

        A result other than None replaces the value.
        """
        _walk(self, "", visit, set())

    def find(self, wanted: Callable[[Any], bool]) -> dict[str, Any]:
        """The wanted values by name, such as "layers.0.weight"."""
        found: dict[str, Any] = {}
        self.walk(lambda name, value: found.update({name: value}) if wanted(value) else None)
        return found

    def live_state(self) -> dict[str, Any]:
        """The state itself: a change to one of these arrays changes this object."""
        state = self.find(self.is_state)
        return {name: x.data if isinstance(x, Tensor) else x for name, x in state.items()}

    def state_dict(self) -> dict[str, Any]:
        """A copy of the state, which later training leaves alone."""
        return deepcopy(self.live_state())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Copy `state` into the arrays that this object already has, so that nothing is shared."""
        own = self.live_state()
        if own.keys() != state.keys():
            raise ValueError(
                f"This state doesn't fit: it lacks {sorted(own.keys() - state.keys())}, "
                f"and has {sorted(state.keys() - own.keys())} besides."
            )
        for name, value in own.items():
            if np.shape(value) != np.shape(state[name]):
                raise ValueError(
                    f"{name} has shape {np.shape(value)}, but {np.shape(state[name])} in the state."
                )

        def load(name: str, _: Any) -> Any:
            if name in own and is_array(own[name]):
                own[name][...] = to_device(state[name], device_of(own[name]))
            elif name in own:
                return np.asarray(state[name]).item()
            return None

        self.walk(load)

    def _move_arrays(self, convert: Callable[[Any], Any]) -> None:
        def move(_: str, value: Any) -> Any:
            if isinstance(value, Tensor) and self.is_state(value):
                value.data, value.grad = convert(value.data), None
            return convert(value) if is_array(value) else None

        self.walk(move)


def _walk(value: Any, name: str, visit: Callable[[str, Any], Any], seen: set[int]) -> Any:
    if isinstance(value, (Stateful, Tensor)):
        if id(value) in seen:  # tied weights count once
            return value
        seen.add(id(value))
    if (replacement := visit(name, value)) is not None:
        return replacement
    if not isinstance(value, (Stateful, tuple, dict, list, deque)):
        return value
    members: Any = vars(value) if isinstance(value, Stateful) else value
    members = list(members) if isinstance(members, tuple) else members
    keys: Any = list(members) if isinstance(members, dict) else range(len(members))
    for position, key in enumerate(keys):
        # A key such as id(parameter) differs from one copy of a model to the next.
        label = key if isinstance(key, str) else str(position)
        members[key] = _walk(members[key], f"{name}.{label}" if name else label, visit, seen)
    return tuple(members) if type(value) is tuple else value
