"""Errors that name the user's own line, and the form to use instead."""

from __future__ import annotations

import dis
import linecache
import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import FrameType, TracebackType
from typing import Any, NamedTuple

from numpy.exceptions import AxisError

_LOCATED = (AxisError, IndexError, ValueError, OverflowError, ZeroDivisionError, TypeError)
_OURS = ("tvmkern", "numpy", "contextlib")

MASK = "keep the length with np.where(mask, y, 0), or reduce with where=mask"
REBUILD = "build a new line with np.where or np.concatenate"
LOOP = "use tk.recur for a loop along a line, or y.sum(), y.min() and y.max() for Python's own"
ONE_AXIS = "a kernel's arrays have one axis; return several lines or values as a tuple"


class UnsupportedError(TypeError):
    """Something that a kernel cannot do. It reaches the user as a plain `TypeError`."""


def unsupported(what: str, instead: str = "") -> UnsupportedError:
    return UnsupportedError(f"{what} is not supported in a kernel" + (instead and f"; {instead}"))


class Location(NamedTuple):
    file: str
    line: int

    @property
    def source(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def cited(self, message: str) -> str:
        return f"{self.file}:{self.line}: {message}" + (self.source and f"\n    {self.source}")


@cache
def _library_prefixes() -> tuple[str, ...]:
    paths = sysconfig.get_paths()
    return "<frozen", *(paths[name] + os.sep for name in ("stdlib", "purelib", "platlib"))


def package_of(namespace: dict[str, Any]) -> str:
    return str(namespace.get("__name__")).partition(".")[0]


def is_users(file: str, namespace: dict[str, Any], home: str) -> bool:
    """Whether code is the user's: in the kernel's `home` package, or else in no library."""
    package = package_of(namespace)
    is_library = file.startswith(_library_prefixes()) or f"{os.sep}site-packages{os.sep}" in file
    return package not in _OURS and (package == home or not is_library)


def caller(home: str) -> Location | None:
    """The line of the user's code that is being run."""
    stack = traceback.walk_stack(sys._getframe())
    own = ((x, line) for x, line in stack if is_users(x.f_code.co_filename, x.f_globals, home))
    return next((Location(frame.f_code.co_filename, line) for frame, line in own), None)


def branch_advice() -> str:
    """What to write instead of the statement that has asked for a traced value's truth."""
    frame: FrameType | None = sys._getframe()
    while frame and package_of(frame.f_globals) in _OURS:
        frame = frame.f_back
    source = Location(frame.f_code.co_filename, frame.f_lineno).source if frame else ""
    advice = {
        r"\bwhile\b": "repeat with tk.iterate",
        r"\b(and|or|not)\b": "combine conditions with &, | and ~",
        r"(?<![.\w])(min|max)\(": "compare with np.minimum and np.maximum",
    }
    fitting = [text for pattern, text in advice.items() if not source or re.search(pattern, source)]
    return ", or ".join([*fitting, "choose with np.where(condition, a, b)"])


def _return_of(function: Callable[..., Any]) -> Location | None:
    """A function's only return statement, or else its first line."""
    if (code := getattr(function, "__code__", None)) is None:
        return None
    returns = (each for each in dis.get_instructions(code) if each.opname.startswith("RETURN_"))
    lines = {each.positions.lineno for each in returns if each.positions}
    return Location(code.co_filename, (len(lines) == 1 and lines.pop()) or code.co_firstlineno)


def _innermost(stack: TracebackType | None, home: str) -> Location | None:
    frames = [
        Location(frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(stack)
        if is_users(frame.f_code.co_filename, frame.f_globals, home)
    ]
    return frames[-1] if frames else None


def _is_raised_by_user(stack: TracebackType | None, home: str) -> bool:
    while stack and stack.tb_next:
        stack = stack.tb_next
    if stack is None:
        return False
    code = stack.tb_frame.f_code
    is_raise = dis.opname[code.co_code[stack.tb_lasti]] == "RAISE_VARARGS"
    return is_raise and is_users(code.co_filename, stack.tb_frame.f_globals, home)


@contextmanager
def locating(function: Callable[..., Any]) -> Iterator[None]:
    """Start the messages of errors from tracing with the user's file and line.

    An error from outside the function is about its result. The user's own pass unchanged.
    """
    home = package_of(getattr(function, "__globals__", {}))
    try:
        yield
    except _LOCATED as error:
        stack = error.__traceback__
        place = _innermost(stack, home) or _return_of(function)
        if place is None or _is_raised_by_user(stack, home):
            raise
        # NumPy wraps some of our errors in its own, which say less.
        cause = error.__cause__ if isinstance(error.__cause__, UnsupportedError) else error
        kind = next(each for each in _LOCATED if isinstance(cause, each))
        raise kind(place.cited(str(cause))).with_traceback(stack) from None
