"""A digest of all that a result depends on: values, the user's code, and minirain's own."""

import dis
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from importlib import import_module
from pathlib import Path
from types import CellType, CodeType, FunctionType, MappingProxyType, ModuleType, SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary

from xxhash import xxh3_128

from minirain.compiler import Compiled
from minirain.compiler.errors import is_users

BY_NAME = {"globals", "eval", "exec", "__import__", "import_module"}  # they can reach any code


class NoDigest(Exception):
    """Something could change unseen."""


def digest(value: Any) -> str:
    """It changes with any value or code that `value` can reach. Files and clocks are not seen."""
    hasher = xxh3_128()
    try:
        _Describer(SimpleNamespace(write=hasher.update)).dump((value, _own_source()))
    except (TypeError, ValueError, pickle.PicklingError, RecursionError) as error:
        raise NoDigest(error) from error
    return hasher.hexdigest()


@cache
def _own_source() -> str:
    paths = sorted(Path(__file__).parents[1].rglob("*.py"))
    return xxh3_128(b"".join(path.read_bytes() for path in paths)).hexdigest()


class _Describer(pickle.Pickler):
    """Pickle stores a function or class by its name alone. This stores what it does."""

    def __init__(self, file: Any) -> None:
        super().__init__(file)
        self.fast = True  # equal values are then alike, whether or not they are one object
        self.seen: dict[Any, int] = {}

    def persistent_id(self, x: Any) -> Any:
        if isinstance(x, FunctionType | type | ModuleType):
            if x in self.seen:
                return self.seen[x]
            self.seen[x] = len(self.seen)
            return _definition(x)
        if isinstance(x, CodeType):
            return x.co_code, x.co_consts, x.co_names, x.co_varnames, x.co_freevars
        if isinstance(x, CellType):
            return [] if x == CellType() else [x.cell_contents]
        if isinstance(x, partial):
            return type(x), x.func, x.args, x.keywords, vars(x)
        if isinstance(x, property):
            return x.fget, x.fset
        if isinstance(x, cached_property):
            return [x.func]
        if isinstance(x, MappingProxyType):
            return list(x.items())
        if isinstance(x, WeakKeyDictionary):  # a cache, such as that of compiled steps
            return "cache"
        if type(x) in (set, frozenset):
            return sorted(x, key=repr)
        if isinstance(x, staticmethod | classmethod | Compiled) or hasattr(x, "py_func"):  # Numba's
            return type(x).__name__, x.__wrapped__
        if hasattr(x, "__wrapped__"):  # it may be pickled by name, or have settings of its own
            return x.__wrapped__, x.__reduce_ex__(4)[:3]
        return None


def _definition(x: Any) -> Any:
    module = x.__name__ if isinstance(x, ModuleType) else x.__module__
    if isinstance(x, FunctionType):  # unlike __module__, functools.wraps doesn't copy this
        module = x.__globals__.get("__name__")
    package = str(module).partition(".")[0]
    name = [module, getattr(x, "__qualname__", "")]
    folders = Path(str(getattr(sys.modules.get(module), "__file__", ""))).parts
    is_installed = is_users(module) and {"site-packages", "dist-packages"} & set(folders)
    if is_installed and package in _distributions():
        return [*name, *map(_release, _distributions()[package])]
    if isinstance(x, FunctionType):
        code = [x.__code__, list(_used(x.__code__, x.__globals__))] if is_users(module) else []
        return [*name, *code, x.__closure__, x.__defaults__, x.__kwdefaults__, vars(x)]
    if not (is_users(module) or (package == "minirain" and isinstance(x, type))):  # may be patched
        return name
    members = {k: v for k, v in vars(x).items() if not k.startswith(("__", "_abc_")) or callable(v)}
    return [*name, sorted(members.items()), getattr(x, "__bases__", ())]


@cache
def _distributions() -> Any:
    from importlib.metadata import packages_distributions  # only now: it is slow to load

    return packages_distributions()


def _release(name: str) -> Any:
    """An installed package's version, and the checksums of its Python files."""
    from importlib.metadata import distribution

    found = distribution(name)
    return found.version, [x for x in (found.read_text("RECORD") or "").split() if ".py," in x]


def _used(code: CodeType, namespace: dict[str, Any]) -> Iterator[Any]:
    """The globals that the code reads, and the modules that it imports."""
    imported = ""
    for step in dis.get_instructions(code):
        is_global = step.opname in ("LOAD_GLOBAL", "LOAD_NAME")
        is_name = step.opcode in dis.hasname
        if is_name and step.argval in BY_NAME and (is_global or step.argval == "import_module"):
            raise ValueError(f"{code.co_name} uses {step.argval}")
        if is_global:
            yield namespace.get(step.argval)
        elif step.opname == "IMPORT_NAME":
            yield from _modules(imported := step.argval, namespace)
        elif step.opname == "IMPORT_FROM":  # it may be a module too
            yield from _modules(f"{imported}.{step.argval}".lstrip("."), namespace)
        elif isinstance(step.argval, CodeType):
            yield from _used(step.argval, namespace)


def _modules(name: str, namespace: dict[str, Any]) -> Iterator[ModuleType]:
    for written in (name, f".{name}"):  # it may be relative
        with suppress(ImportError, TypeError, ValueError):
            yield import_module(written, namespace.get("__package__"))
