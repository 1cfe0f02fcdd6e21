"""How each kind of Python object comes apart and goes together again, for `state.py`."""

import argparse
import copy
import datetime
import decimal
import enum
import fractions
import logging
import pathlib
import random
import re
import threading
import types
from collections import defaultdict, deque
from functools import cache, partial
from typing import Any

import numpy as np
from xxhash import xxh32_hexdigest

from minirain.autograd import Tensor
from minirain.backend import array_module, is_array
from minirain.compiler.errors import is_users
from minirain.nn import BatchNorm
from minirain.optim import Combined, Optimizer

Members = list[tuple[Any, Any]]
GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
COLLECTIONS = (dict, list, deque, set)
METHODS = (types.MethodType, types.BuiltinFunctionType)
# Values that are saved as their text, each with the function that reads it.
FROM_TEXT: dict[Any, Any] = {x: x for x in (complex, decimal.Decimal, fractions.Fraction)}
FROM_TEXT |= {x: x.fromisoformat for x in (datetime.datetime, datetime.date)}
SCALARS = (np.generic, bytes, *FROM_TEXT)
# These hold nothing that training could change.
SHOWN = (np.dtype, pathlib.PurePath, range, slice, re.Pattern, type(...))
NUMPYS = (np.ufunc, type(np.sum), types.ModuleType)
NAMED = (type, type(cache(abs)))
LOCKS = (type(threading.Lock()), type(threading.RLock()))
FIXED = (*SHOWN, *NUMPYS, *NAMED, *LOCKS, enum.Enum, logging.Logger)
IMMUTABLE = (*FIXED, *METHODS, tuple, frozenset, types.FunctionType, partial)
ATTRIBUTES = "__dict__"  # the key of a dict's or list's own attributes, if it has any


def is_immutable(value: Any) -> bool:
    return isinstance(value, IMMUTABLE)


def is_the_librarys(holder: Any, key: Any) -> bool:
    """Whether the library made this member of its own holder, and so nothing else has it."""
    if isinstance(holder, Optimizer | Combined):
        return key == "state"
    return isinstance(holder, Tensor | BatchNorm | dict | list)


def kind_of(value: Any) -> str:
    if is_array(value) and value.dtype.kind != "O":
        return "array"
    if isinstance(value, GENERATORS):
        return "generator"
    if isinstance(value, types.BuiltinFunctionType):
        return "fixed" if isinstance(value.__self__, types.ModuleType | None) else "holder"
    return "fixed" if isinstance(value, FIXED) else "holder"


def label_of(value: Any) -> str:
    """The same for two objects of one kind, in any process."""
    if is_array(value):
        return "an array"
    if isinstance(value, enum.Enum):
        return f"{label_of(type(value))}.{value.name}"
    if isinstance(value, SHOWN):
        return repr(value)
    if isinstance(value, NUMPYS):
        return f"numpy:{value.__name__}"
    if isinstance(value, (*NAMED, types.FunctionType, *METHODS)):
        named: Any = value
        is_lambda = isinstance(value, types.FunctionType) and value.__name__ == "<lambda>"
        return (
            f"{named.__module__}:{named.__qualname__}{_digest(named.__code__) if is_lambda else ''}"
        )
    setting = value.maxlen if isinstance(value, deque) else None
    if isinstance(value, defaultdict) and value.default_factory in (int, float, list, dict):
        setting = value.default_factory.__name__  # type: ignore
    return f"{label_of(type(value))}({setting or ''})"


def _digest(code: types.CodeType) -> str:
    constants = [_digest(x) if isinstance(x, types.CodeType) else x for x in code.co_consts]
    return xxh32_hexdigest(repr((code.co_code, code.co_names, constants)).encode())


def members(value: Any, path: str) -> Members:
    if isinstance(value, (*COLLECTIONS, tuple, frozenset)):
        items = list(value.items() if isinstance(value, dict) else enumerate(value))
        has_attributes = isinstance(value, COLLECTIONS) and getattr(value, ATTRIBUTES, None)
        return [*items, (ATTRIBUTES, vars(value))] if has_attributes else items
    if isinstance(value, types.CellType):
        return [] if value == types.CellType() else [("value", value.cell_contents)]
    if isinstance(value, types.FunctionType):
        cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
        return [*cells, ("(defaults)", value.__defaults__), ("(keywords)", value.__kwdefaults__)]
    if isinstance(value, partial):
        return [("func", value.func), ("args", value.args), ("keywords", value.keywords)]
    if isinstance(value, METHODS):
        return [("self", value.__self__)]
    if isinstance(value, Tensor):  # one from inside a graph counts as its values alone
        own = {name: x for name, x in vars(value).items() if name not in ("_data", "grad", "node")}
        own["requires_grad"] = value.requires_grad and not value.node
        return [("data", value.data), *own.items()]
    if _is_plain_object(value):
        slots = [x for x in dir(type(value)) if _is_slot(value, x) and hasattr(value, x)]
        return [*getattr(value, "__dict__", {}).items(), *((x, getattr(value, x)) for x in slots)]
    raise TypeError(
        f"{path} is of type {type(value).__name__}, which Rain can't copy or save. Use arrays, "
        "numbers and text, in lists, dicts or classes of your own; or keep it outside the model."
    )


def are_same(a: Members, b: Members) -> bool:
    """Whether they have equal keys, and the very same values."""
    keys = [[id(key) if isinstance(key, Tensor) else key for key, _ in x] for x in (a, b)]
    return keys[0] == keys[1] and [id(x) for _, x in a] == [id(x) for _, x in b]


def _is_slot(value: Any, name: str) -> bool:
    descriptor = getattr(type(value), name, None)
    return name[:2] != "__" and isinstance(descriptor, types.MemberDescriptorType)


def _is_plain_object(value: Any) -> bool:
    """Whether it has nothing but its attributes, as an instance of a class written in Python."""
    if isinstance(value, types.SimpleNamespace | argparse.Namespace):
        return True
    modules = [cls.__module__ for cls in type(value).__mro__[:-1]]
    is_python = all(is_users(x) or x.startswith(("minirain.", "abc", "typing")) for x in modules)
    return is_python and type(value).__new__ is object.__new__


def empty_like(like: Any) -> Any:
    kind: Any = type(like)
    return copy.copy(like) if isinstance(like, deque | defaultdict) else kind.__new__(kind)


def filled(holder: Any, new: Members) -> Any:
    if isinstance(holder, COLLECTIONS):
        if new and isinstance(new[-1][0], str) and new[-1][0] == ATTRIBUTES:
            object.__setattr__(holder, ATTRIBUTES, new.pop()[1])
        holder.clear()
        add: Any = holder.update if isinstance(holder, dict | set) else holder.extend
        add(dict(new) if isinstance(holder, dict) else [value for _, value in new])
    elif isinstance(holder, types.CellType):
        for _, value in new:
            holder.cell_contents = value
    else:
        attributes, is_tensor = getattr(holder, "__dict__", {}), isinstance(holder, Tensor)
        for name in attributes.keys() - dict(new).keys() - ({"grad"} if is_tensor else set()):
            del attributes[name]
        for name, value in new:
            if _is_slot(holder, name):
                object.__setattr__(holder, name, value)
            else:
                attributes["_data" if is_tensor and name == "data" else name] = value
    return holder


def rebuilt(like: Any, values: list[Any]) -> Any:
    """An immutable object of `like`'s kind that holds `values`."""
    if isinstance(like, types.FunctionType):
        *cells, defaults, keywords = values
        if not (cells or defaults or keywords):
            return like
        code, name = like.__code__, like.__name__
        function = types.FunctionType(code, like.__globals__, name, defaults, tuple(cells))
        function.__module__, function.__qualname__ = like.__module__, like.__qualname__
        function.__kwdefaults__ = keywords
        return function
    if isinstance(like, partial):
        return partial(values[0], *values[1], **values[2])
    if isinstance(like, types.MethodType):
        return types.MethodType(like.__func__, values[0])
    if isinstance(like, types.BuiltinFunctionType):
        return getattr(values[0], like.__name__)
    return tuple.__new__(type(like), values) if isinstance(like, tuple) else frozenset(values)


def place_in(view: Any, whole: Any) -> list[Any]:
    """The view's offset and strides, in bytes."""
    start, end = (x.ctypes.data if isinstance(x, np.ndarray) else x.data.ptr for x in (whole, view))
    return [end - start, list(view.strides)]


def view_of(whole: Any, like: Any, offset: int, strides: list[int]) -> Any:
    memory = (whole, offset) if isinstance(whole, np.ndarray) else (whole.data + offset,)
    return array_module(whole).ndarray(like.shape, like.dtype, *memory, strides=tuple(strides))


def generator_state(rng: Any) -> Any:
    if isinstance(rng, random.Random):
        return rng.getstate()
    return rng.bit_generator.state if isinstance(rng, np.random.Generator) else rng.get_state(False)


def set_generator_state(rng: Any, state: Any) -> None:
    if isinstance(rng, random.Random):
        rng.setstate((state[0], tuple(state[1]), state[2]))
    elif isinstance(rng, np.random.Generator):
        rng.bit_generator.state = state
    else:
        rng.set_state(state)
