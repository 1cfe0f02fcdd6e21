"""When the library compiles unasked: only its own code, and only if there is enough work.

It never depends on a clock, so the same settings always round in the same way.
"""

import weakref
from collections.abc import Callable
from functools import partial, wraps
from types import FunctionType
from typing import Any

from minirain.compiler.compiled import Compiled, cpu_engine_name
from minirain.compiler.errors import CompileError, is_users
from minirain.compiler.places import Places
from minirain.compiler.recording import is_recording

FOLDERS = "autograd", "backend", "compiler", "models", "nn", "optim", "runs"
OWN = tuple(f"minirain.{folder}" for folder in FOLDERS)
LARGE = 2**16  # elements in an optimizer's parameters


def is_own(*values: Any) -> bool:
    """Whether all the code in `values` is the library's: no subclass, function or patch."""
    for value in Places(None, values).objects.values():
        if isinstance(value, type):
            if not _is_own_class(value):
                return False
        elif callable(value) and not _is_own_callable(value):
            return False
    return True


def _is_own_callable(value: Any) -> bool:
    if isinstance(value, FunctionType):  # unlike __module__, functools.wraps doesn't copy this
        return value.__globals__.get("__name__", "").startswith(OWN)
    return value.__class__.__module__.startswith(OWN)  # a layer, but not a bound method


def _is_own_class(cls: type) -> bool:
    if not cls.__module__.startswith(OWN):
        return False
    members = [
        x for base in cls.__mro__ if base.__module__.startswith(OWN) for x in vars(base).values()
    ]
    for member in members:
        code = member.fget if isinstance(member, property) else member
        module = (
            code.__globals__.get("__name__")
            if isinstance(code, FunctionType)
            else type(code).__module__
        )
        if is_users(module) or str(module).startswith("unittest"):
            return False
    return True


def compiled_if_it_pays(update: Callable[[Any], None]) -> Callable[[Any], None]:
    """For an optimizer's method that applies its rule."""
    compiled: weakref.WeakKeyDictionary[Any, Compiled] = weakref.WeakKeyDictionary()

    @wraps(update)
    def method(optimizer: Any) -> None:
        is_large = not is_recording.get() and sum(p.size for p in optimizer.params) >= LARGE
        if not (is_large and cpu_engine_name() != "off" and _is_own_optimizer(optimizer)):
            return update(optimizer)
        if optimizer not in compiled:
            compiled[optimizer] = Compiled(partial(update, weakref.proxy(optimizer)))
        try:
            return compiled[optimizer]()
        except CompileError:  # as for two parameters that share their memory
            return update(optimizer)

    return method


def _is_own_optimizer(optimizer: Any) -> bool:
    return "rule" not in vars(optimizer) and _is_own_class(type(optimizer))
