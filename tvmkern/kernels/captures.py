"""A snapshot of what a function captures, so that every trace of it sees the same values."""

from __future__ import annotations

import copy
import dataclasses
import dis
import math
from collections.abc import Callable, Iterator
from functools import cache, partial, wraps
from inspect import isbuiltin
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from .errors import is_users, package_of
from .host import Number, Table, on_host

_MAKERS = "arange linspace logspace geomspace array asarray zeros ones full hanning hamming"


def _making_tables(function: Callable[..., Any]) -> Callable[..., Any]:
    return wraps(function)(partial(on_host, function))


def _keeping_numbers(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        is_run_time = any(type(x) is Number for x in args)
        return on_host(function, *args, **kwargs) if is_run_time else function(*args, **kwargs)

    return call


class _Module(ModuleType):
    """A module whose attributes are each read once, through a function that may replace them."""

    def __init__(self, module: ModuleType, read: Callable[[Any], Any]) -> None:
        super().__init__(module.__name__)
        vars(self)["__getattr__"] = cache(lambda name: read(getattr(module, name)))


def _stand_ins() -> dict[int, Any]:
    """By the identity of what they replace. These functions have no protocol by which `math.sqrt`
    could give a `Number`, or `np.linspace` an array that a computed place can index."""
    found: dict[int, Any] = {
        id(x): _keeping_numbers(x) for x in vars(math).values() if isbuiltin(x)
    }
    found |= {id(x): _making_tables(x) for x in map(partial(getattr, np), _MAKERS.split())}
    return found | {id(x): _Module(x, lambda y: found.get(id(y), y)) for x in (math, np)}


_STAND_INS = _stand_ins()


def _codes(code: CodeType) -> Iterator[CodeType]:
    """A function's, and those of the functions inside it."""
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _codes(each)


def snapshot(function: Callable[..., Any]) -> Callable[..., Any]:
    """A copy of a function with its own copy of the globals, closure cells and defaults that it
    reads, and likewise of the user's functions that it calls."""
    home = package_of(getattr(function, "__globals__", {}))
    return _Snapshot(home).of(function)  # type: ignore[no-any-return]


class _Snapshot:
    def __init__(self, home: str) -> None:
        self._home = home
        self._copies: dict[int, Any] = dict(_STAND_INS)
        self._originals: list[Any] = []
        """Kept so that no other object takes one's identity."""

    def of(self, x: Any) -> Any:
        if id(x) not in self._copies:
            self._originals.append(x)
            self._copies[id(x)] = x  # for a container that holds itself
            self._copies[id(x)] = self._copied(x)
        return self._copies[id(x)]

    def _copied(self, x: Any) -> Any:
        if type(x) in (np.ndarray, np.memmap) and x.ndim <= 1:
            table = np.array(x).view(Table)
            table.flags.writeable = False
            return table
        if isinstance(x, FunctionType) and is_users(
            x.__code__.co_filename, x.__globals__, self._home
        ):
            return self._function(x)
        if isinstance(x, ModuleType) and self._is_users(x):
            return _Module(x, self.of)
        if isinstance(x, MethodType):
            return MethodType(self.of(x.__func__), self.of(x.__self__))
        if type(x) is partial:
            return partial(self.of(x.func), *self.of(x.args), **self.of(x.keywords))
        if type(x) is tuple or (isinstance(x, tuple) and hasattr(x, "_make")):
            return getattr(x, "_make", tuple)(map(self.of, x))
        # An empty container holds no values; it is there to be filled, as a log or a memo.
        if type(x) is list and x:
            return [self.of(each) for each in x]
        if type(x) is dict and x:
            return {key: self.of(each) for key, each in x.items()}
        if self._is_record(x):
            self._copies[id(x)] = twin = copy.copy(x)
            vars(twin).update({name: self.of(each) for name, each in vars(x).items()})
            return twin
        return x

    def _is_users(self, module: ModuleType) -> bool:
        file = getattr(module, "__file__", None)
        return file is not None and is_users(file, vars(module), self._home)

    def _is_record(self, x: Any) -> bool:
        """Whether it is only a holder of attributes, which is safe to copy: a namespace, a
        dataclass, or an instance of a plain class from the function's own package."""
        kind = type(x)
        homes = {each.__module__.partition(".")[0] for each in kind.__mro__[:-1]}
        is_plain = homes == {self._home} or (
            dataclasses.is_dataclass(kind) and "tvmkern" not in homes
        )
        has_attributes = is_plain and getattr(x, "__dict__", None) and not hasattr(x, "__del__")
        return kind is SimpleNamespace or bool(has_attributes)

    def _function(self, function: FunctionType) -> FunctionType:
        code, namespace = function.__code__, dict(function.__globals__)
        steps = [each for inner in _codes(code) for each in dis.get_instructions(inner)]
        assigned = {each.argval for each in steps if each.opname == "STORE_DEREF"}
        originals = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        cells = {name: x if name in assigned else CellType() for name, x in originals.items()}
        twin = FunctionType(code, namespace, function.__name__, None, tuple(cells.values()))
        self._copies[id(function)] = twin
        for name in {each.argval for each in steps if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")}:
            if name in namespace:
                namespace[name] = self.of(namespace[name])
        for name in cells.keys() - assigned:
            if originals[name] != CellType():  # it has been given a value
                cells[name].cell_contents = self.of(originals[name].cell_contents)
        twin.__defaults__ = self.of(function.__defaults__)
        twin.__kwdefaults__ = self.of(function.__kwdefaults__)
        vars(twin).update(vars(function))
        return twin
