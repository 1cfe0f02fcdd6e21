"""Run a step once with stand-ins in every place that it can reach, and note what it did."""

import random
import sys
import traceback
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from minirain.backend import RowGradient, device_module, is_array, on_gpu
from minirain.compiler.arrays import Item, RecordedArray
from minirain.compiler.errors import CompileError, cannot_record, users_line
from minirain.compiler.functions import Functions
from minirain.compiler.graph import Graph
from minirain.compiler.numbers import RecordedNumber, plain
from minirain.compiler.places import MISSING, Place, Places
from minirain.compiler.stand_ins import StandIns
from minirain.compiler.trees import PLAIN, map_leaves, signature

is_recording = ContextVar("is_recording", default=False)


class Recording:
    """Every place is left as it was found. `changes` has the new values that the step gave them.

    `varying` maps the address of a place that is an input to whether the step itself changes it.
    With `repeats`, the first argument is one of many, which the program takes in turn.
    """

    def __init__(
        self, function: Any, arguments: Any, varying: dict[Any, bool], repeats: bool
    ) -> None:
        self.places = Places(function, arguments, varying)
        found = list(self.places.found.values())
        _, leaves = self._contents((arguments, [place.value for place in found]))
        device = "cuda" if any(map(on_gpu, leaves)) else "cpu"
        self.module = Functions(Graph(device, device_module(device)), repeats)
        self.stand_ins = StandIns(self.module)

        args, options = map_leaves(arguments, self.stand_ins.for_input)
        if repeats:
            args = (self.module.supplied("item", self.stand_ins.sources.pop(0).array), *args[1:])
        self.call, self.arguments = partial(function, *args, **options), (args, options)
        self.inputs = [place for place in found if place.address in varying]
        self.given = {place: self._stand_in_for(place, varying) for place in found}

    def run(self, line_by_line: bool = False) -> "Recording":
        before = {place: self._contents(x) for place, x in self.given.items()}
        side_effect = partial(self._side_effect, self._contents(self.arguments), _random_state())
        token = is_recording.set(True)
        try:
            for place, value in self.given.items():
                place.set(value)
            result = _watched(self.call, side_effect) if line_by_line else self.call()
            self.side_effect = side_effect()
            self.changes = {_with_plain_key(place): place.get() for place in self.places.added()}
            for place in self.given:
                if not _are_same(self._contents(place.get()), before[place]):
                    self.changes[place] = place.get()
        except TypeError as error:  # a NumPy function or method that a stand-in doesn't have
            if "Recorded" not in str(error):
                raise
            *_, (frame, _) = traceback.walk_tb(error.__traceback__)
            raise cannot_record(
                f"This form isn't supported: {error}.", users_line(frame)
            ) from error
        finally:
            is_recording.reset(token)
            self.places.restore()
        outputs = (result, list(self.changes.values()))
        self.result, self.new_values = map_leaves(outputs, self._checked, self.is_outside)
        self.stand_ins.require_safe_writes()
        return self

    def is_outside(self, value: Any) -> bool:
        """Whether it was there before the step, and so is known by its identity."""
        return id(value) in self.places.objects

    def _contents(self, tree: Any) -> tuple[Any, list[Any]]:
        leaves: list[Any] = []
        return signature(tree, leaves, self.places.objects), leaves

    def _stand_in_for(self, place: Place, varying: dict[Any, bool]) -> Any:
        name, value = place.name.removesuffix("._data"), place.value
        if place.address in varying:
            counts_steps = varying[place.address]
            return map_leaves(value, lambda x: self.stand_ins.for_input(x, name, counts_steps))
        if not isinstance(value, tuple | RowGradient):
            return self.stand_ins.for_held(value, name)
        new = map_leaves(value, lambda x: self.stand_ins.for_held(x, name), self.is_outside)
        return value if _are_same(self._contents(new), self._contents(value)) else new

    def _side_effect(self, arguments: Any, random_state: Any) -> str | None:
        """Something that the step has done, and that a replay couldn't do again."""
        if not _are_same(self._contents(self.arguments), arguments):
            return "It changes a list, dict or tensor that was passed as an argument."
        if _random_state() != random_state:
            return "It draws from a global random generator. Use one from np.random.default_rng."
        for container, name, length in self.places.containers:
            if not isinstance(container, dict) and len(container) != length:
                return f"It changes the length of {name}. Return the value instead."
        return None

    def _checked(self, value: Any) -> Any:
        """A leaf of the result, or of a place's new value."""
        if isinstance(value, Item | RecordedArray | RecordedNumber) or self.is_outside(value):
            return value
        if is_array(value):
            return self.module.asarray(value)
        if isinstance(value, PLAIN) or value is MISSING:
            self.module.note_constant(repr(value))
            return value
        raise CompileError(
            f"A compiled step can't return or keep an object of type {type(value).__name__}. It "
            "can hold tensors, arrays and numbers in tuples, lists and dicts."
        )

    def require_same_as(self, other: "Recording") -> None:
        """Two recordings differ if the step depends on something hidden, such as the time."""
        mine, theirs = self.module.constants, other.module.constants
        for (a, line), (b, _) in zip(mine, theirs, strict=False):
            if a != b:
                raise cannot_record("It uses a value that differs from one call to the next.", line)
        sizes = {(len(x.constants), len(x.graph.nodes)) for x in (self.module, other.module)}
        if len(sizes) > 1:
            raise cannot_record("The step does something else at each call.")


def _with_plain_key(place: Place) -> Place:
    return replace(place, key=map_leaves(place.key, plain))


def _are_same(a: tuple[Any, list[Any]], b: tuple[Any, list[Any]]) -> bool:
    return a[0] == b[0] and list(map(id, a[1])) == list(map(id, b[1]))


def _random_state() -> Any:
    state: Any = np.random.get_state()  # noqa: NPY002
    return state[1].tobytes(), state[2:], random.getstate()


def _watched(call: Callable[[], Any], objection: Callable[[], str | None]) -> Any:
    """Run `call` a line at a time, and raise for the first line that brings an objection."""
    last = users_line()
    errors: list[CompileError] = []

    def trace(frame: Any, event: str, _: Any) -> Any:
        nonlocal last
        if event != "call" and not errors and (reason := objection()):
            errors.append(cannot_record(reason, last))  # raised here, a finalizer could swallow it
        line = users_line(frame)
        if event in ("line", "return"):
            last = line if event == "line" else users_line(frame.f_back)
        return trace if line == (frame.f_code.co_filename, frame.f_lineno) else None

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        result = call()
    finally:
        sys.settrace(before)
    if errors:
        raise errors[0]
    return result
