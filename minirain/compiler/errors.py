"""Errors that point at the user's own line."""

import linecache
import os
import sys
from functools import cache
from types import FrameType

LIBRARIES = "minirain", "numpy", "cupy"
STANDARD_LIBRARY = os.path.dirname(linecache.__file__)


class CompileError(RuntimeError):
    """A step does something that can't be recorded and replayed."""


@cache
def is_users(module_name: object) -> bool:
    package = str(module_name).partition(".")[0]
    if package not in sys.stdlib_module_names:
        return package not in LIBRARIES
    file = str(getattr(sys.modules.get(package), "__file__", ""))  # a user's trace.py, say
    return file.endswith(".py") and not file.startswith(STANDARD_LIBRARY)


def users_line(frame: FrameType | None = None) -> tuple[str, int]:
    """The file and line number of the innermost caller that belongs to no library."""
    frame = frame or sys._getframe()
    while frame.f_back and not is_users(frame.f_globals.get("__name__")):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def cannot_record(reason: str, line: tuple[str, int] | None = None) -> CompileError:
    file, number = line or users_line()
    source = linecache.getline(file, number).strip()
    return CompileError(
        f"{file}, line {number}, can't be recorded:\n    {source}\n"
        f"{reason} Change that line, or run the step as written: without minirain.compile, or "
        "with replay=False."
    )
