"""`@tk.kernel`, and the function that it makes."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial, update_wrapper
from types import FunctionType
from typing import Any

from .. import dispatch, interop, plan_cache
from ..interop import pieces
from .definition import KernelDefinition
from .host import Number, has_traced, hosted, plain

_PORTABLE = "._portable"


class KernelFunction:
    """A function of one line, called on arrays of lines."""

    __name__: str
    __qualname__: str
    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any]) -> None:
        self._definition = definition = KernelDefinition(function)
        self.__name__ = self.__qualname__ = definition.name
        update_wrapper(self, function, updated=())
        self.__signature__ = definition.signature
        compiling = partial(interop.in_torch_compile, definition)
        self._call = plan_cache.repeating_kernel(definition, self._route, compiling)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(args, kwargs)

    def _route(self, args: Sequence[Any], kwargs: Mapping[str, Any], key: Hashable) -> Any:
        values = [*args, *kwargs.values()]
        kinds = set(map(type, values))
        if has_traced(values):
            return self._definition.inline(*args, **kwargs)
        if Number in kinds:  # another kernel's function calls it on arrays from the host
            return hosted(self(*plain(args), **{name: plain(x) for name, x in kwargs.items()}))
        if kwargs.get("dim") is not None or any(map(interop.is_container, kinds)):
            return interop.call(self._definition, args, kwargs)
        if job := pieces.job_for(self._definition, args, kwargs):
            return job.result()
        return dispatch.call(self._definition, args, kwargs, key)

    def __repr__(self) -> str:
        return f"<tk.kernel {self.__qualname__}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        """It pickles as a function would: by its name, except where cloudpickle goes by value."""
        if _find(self.__module__, self.__qualname__) is not self:
            return kernel, (self.__wrapped__,)
        if self.__module__ != "__main__" or not isinstance(self.__wrapped__, FunctionType):
            return str(self.__qualname__)
        # Only a function lets the pickler choose. This copy can be found by a name of its own.
        if not hasattr(self, "_portable"):
            self._portable = _renamed(self.__wrapped__, self.__qualname__ + _PORTABLE)
        return _unpickled, (self._portable,)


def _find(module: str, name: str) -> Any:
    try:
        return operator.attrgetter(name)(sys.modules[module])
    except (AttributeError, KeyError):
        return None


def _renamed(function: Any, name: str) -> Any:
    twin = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    twin.__kwdefaults__, twin.__doc__, twin.__qualname__ = (
        function.__kwdefaults__,
        function.__doc__,
        name,
    )
    return twin


def _unpickled(portable: Any) -> Any:
    name = portable.__qualname__.removesuffix(_PORTABLE)
    is_own = _find(portable.__module__, portable.__qualname__) is portable
    return _find(portable.__module__, name) if is_own else kernel(_renamed(portable, name))


def kernel(function: Callable[..., Any]) -> KernelFunction:
    """A NumPy function of one line, compiled into an operation on arrays of lines.

    Call it as `f(x, ..., axis=-1, keepdims=False, out=None, device=None, dim=None)`. The result is
    what the plain function, `f.__wrapped__`, gives on each line along `axis`. Other arrays have
    the rank of `x`, or one axis. Ints and floats are given at run time, so a new value compiles
    nothing, and neither does a new shape. What a kernel cannot do is a `TypeError` that names the
    line of the function, and the form to use instead.

    >>> @tk.kernel
    ... def snv(y):
    ...     return (y - y.mean()) / y.std()
    >>> snv([[1.0, 3.0], [20.0, 10.0]]).tolist()
    [[-1.0, 1.0], [1.0, -1.0]]
    """
    return KernelFunction(function)
