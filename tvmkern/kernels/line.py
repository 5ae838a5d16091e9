"""What a kernel's function sees of an array: one line, or one value."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NoReturn

import numpy as np

from ..arrays import array_likes
from ..language import dtypes, places
from ..language.operators import Operators
from ..language.tracer import Tracer
from . import errors, forms
from .errors import unsupported
from .forms import FORMS
from .host import Number, Traced, has_traced, plain
from .scope import Scope, current, escaped

_NO_NUMBER = "it has no number until the kernel runs"


@dataclass(eq=False)
class _Memory:
    """What a line and its views would share in NumPy."""

    scope: Scope
    writes: int = 0


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: function(self, *args, **kwargs)


def _in_place(function: Callable[[Any, Any], Any]) -> Callable[[Line, Any], Any]:
    """A value is a NumPy scalar, which no operator changes."""
    return lambda self, x: self.assign(function(self, x)) if self.ndim else function(self, x)


def _refusal(what: str, instead: str) -> Callable[..., Any]:
    def method(*args: Any, **kwargs: Any) -> NoReturn:
        raise unsupported(what, instead)

    return method


class Line(Operators, Traced):
    """A NumPy array of one axis, or with `ndim == 0` a NumPy scalar, that stands for all lines.

    Its tracer has the rank of the kernel's first array. That of a value has length 1 along the
    axis, except in a step of `tk.recur`, where it holds the value for every step.
    """

    __slots__ = ("_memory", "_scope", "_tracer", "_writes", "is_weak", "ndim")

    def __init__(
        self, tracer: Tracer, ndim: int, *, base: Line | None = None, is_weak: bool = False
    ) -> None:
        self._scope = scope = current()
        if tracer.ndim < scope.ndim:
            tracer = places.spread(tracer, [scope.first], scope.axis)
        scope.note(tracer)
        self._tracer, self.ndim = tracer, ndim
        self._memory: _Memory = _Memory(scope) if base is None else base._memory
        self._writes = self._memory.writes
        self.is_weak = is_weak
        """Whether it stands for a Python number, such as a loop's counter, which has no dtype."""

    @property
    def tracer(self) -> Tracer:
        scope = current()
        if not scope.is_within(self._scope):
            raise escaped()
        if self.is_stepwise and scope is not self._scope:
            raise _loop_in_step()
        if self._writes != self._memory.writes:
            raise unsupported(
                "reading a line after changing it in place through a slice or another view",
                "write y = y - a for y -= a, or copy the slice first",
            )
        return self._tracer

    @property
    def is_stepwise(self) -> bool:
        """Whether it is a value that changes from one step of `tk.recur` to the next."""
        return not self.ndim and self._scope.is_line(self._tracer)

    @property
    def length(self) -> int:
        return self._tracer.shape[self._scope.axis] if self.ndim else 1

    def as_line(self) -> Tracer:
        """Its tracer as a line. A value gives one of length 1."""
        if self.is_stepwise:
            raise line_in_step()
        tracer = self.tracer
        return tracer if self._scope.is_line(tracer) else self._scope.repeated(tracer, 1)

    def assign(self, result: Any) -> Line:
        """Overwrite it, as `+=` and `out=` do. Its views can no longer be read."""
        new = lifted(result)
        if self._memory.scope is not current():
            raise unsupported("changing a line in place from inside a step", "make it a state")
        if not self.ndim:
            raise TypeError("out must be a line, not a value")
        if not np.can_cast(new.dtype, self.dtype, "same_kind"):
            raise TypeError(
                f"cannot cast the result from {new.dtype} to {self.dtype} in place with casting "
                "rule 'same_kind'; write y = y - a for y -= a"
            )
        self._tracer = broadcast(new, self.length).tracer.astype(self._tracer.dtype)
        self._writes = self._memory.writes = self._memory.writes + 1
        return self

    # NumPy's attributes and methods

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtypes.to_numpy(self._tracer.dtype)

    @property
    def size(self) -> Any:
        return Number(self.length) if self.ndim else 1

    @property
    def shape(self) -> tuple[Any, ...]:
        return (self.size,) * self.ndim

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    T = real = property(lambda self: self[...])

    def astype(self, dtype: Any, *, copy: bool = True) -> Line:
        tracer = self.tracer.astype(dtype)
        return Line(tracer, self.ndim) if copy or tracer.dtype != self._tracer.dtype else self

    def copy(self, order: Any = None) -> Line:
        return Line(self.tracer, self.ndim, is_weak=self.is_weak)

    __copy__ = __deepcopy__ = copy

    def reshape(self, *shape: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape)

    def flatten(self) -> Any:
        return np.ravel(self).copy()

    def clip(self, min: Any = None, max: Any = None, **options: Any) -> Any:
        return np.clip(self, min, max, **options)

    sum, prod, mean = _method(np.sum), _method(np.prod), _method(np.mean)
    var, std, dot = _method(np.var), _method(np.std), _method(np.dot)
    min, max, any, all = _method(np.min), _method(np.max), _method(np.any), _method(np.all)
    argmin, argmax, take = _method(np.argmin), _method(np.argmax), _method(np.take)
    cumsum, cumprod = _method(np.cumsum), _method(np.cumprod)
    round, ravel = _method(np.round), _method(np.ravel)
    repeat, view = _method(np.repeat), _method(lambda *args: FORMS["view"](*args))

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"a kernel's line has no attribute {name!r}")
        raise forms.missing(f"y.{name}")

    # Python's protocols

    @property
    def _is_boolean(self) -> bool:
        return bool(self.ndim) and self._tracer.dtype == "bool"

    def _operate(self, ufunc: np.ufunc, *operands: Any) -> Any:
        return FORMS["operator"](ufunc, *operands)

    __iadd__, __isub__, __imul__ = map(_in_place, (operator.add, operator.sub, operator.mul))
    __itruediv__, __ifloordiv__ = map(_in_place, (operator.truediv, operator.floordiv))
    __imod__, __ipow__ = map(_in_place, (operator.mod, operator.pow))
    __iand__, __ior__, __ixor__ = map(_in_place, (operator.and_, operator.or_, operator.xor))
    __ilshift__, __irshift__ = map(_in_place, (operator.lshift, operator.rshift))
    __hash__ = None  # type: ignore[assignment]

    def __matmul__(self, other: Any) -> Any:
        return FORMS[np.matmul](self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return FORMS[np.matmul](other, self)

    def __getitem__(self, index: Any) -> Any:
        return FORMS["index"](self, index)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a value has no len()")
        return self.length

    def __round__(self, digits: Any = None) -> Any:
        if self.ndim:
            raise unsupported("round() of a line", "use np.round")
        if digits is not None:
            return np.round(self, digits)
        return Line(self.round().astype("int64").tracer, 0, is_weak=True)

    def __repr__(self) -> str:
        shape = f"line of {self.length} {self.dtype}" if self.ndim else f"{self.dtype} value"
        return f"<traced {shape}; call the kernel's __wrapped__ to see numbers>"

    def __bool__(self) -> NoReturn:
        raise unsupported("branching on a line or value", errors.branch_advice())

    def __format__(self, spec: str) -> str:
        return repr(self)

    __setitem__ = __delitem__ = _refusal("assigning to elements", errors.REBUILD)
    __iter__ = __reversed__ = _refusal("iterating over a line", errors.LOOP)
    __contains__ = _refusal("`in` on a line", "use np.any(y == a)")
    __float__ = __complex__ = _refusal(
        "float() or a math function of a traced value",
        f"{_NO_NUMBER}: use NumPy's function, as np.exp for math.exp, or .astype(float)",
    )
    __int__ = __trunc__ = _refusal("int() of a traced value", f"{_NO_NUMBER}: use .astype(int)")
    __floor__ = __ceil__ = _refusal(
        "math.floor or math.ceil of a traced value", "use np.floor or np.ceil, then .astype(int)"
    )
    __index__ = _refusal(
        "a computed int as a length, a count or a list's index",
        f"{_NO_NUMBER}: index a line or a captured NumPy array, or loop with tk.iterate",
    )

    # NumPy's protocols, and tvmkern's

    __array__ = _refusal(
        "making a NumPy array or scalar of a line or value, as np.asarray, np.array and SciPy do,",
        "use it as it is: .astype(dtype) converts it, np.hstack joins values, a tuple returns "
        "several, and it can index an array that is captured or given as an argument",
    )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return _with_out(FORMS["ufunc"], (ufunc, method), args, kwargs)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        return _with_out(FORMS["function"], function, args, kwargs)

    @staticmethod
    def _run_operation(public: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        return _with_out(FORMS["operation"], public, args, kwargs)


def _with_out(form: Callable[..., Any], function: Any, args: Any, kwargs: Any) -> Any:
    """Any function's result, which goes into `out` if that is given."""
    options = dict(kwargs)
    out = options.pop("out", None)
    result = form(function, args, options)
    if out is None:
        return result
    target = out[0] if isinstance(out, tuple) else out
    if not isinstance(target, Line) or isinstance(result, tuple):
        raise unsupported(
            "writing into a NumPy array, as `total += y` and out= do,",
            "write total = total + y, or start from np.zeros_like(y)",
        )
    return target.assign(result)


def line_in_step() -> TypeError:
    return unsupported(
        "a whole line for each step of tk.recur",
        "a step works on values: pass the line to tk.recur to get its elements, or index it",
    )


def _loop_in_step() -> TypeError:
    return unsupported(
        "a loop on the states or elements of a step of tk.recur",
        "repeat with Python's `for` and `range`",
    )


def lifted(x: Any, dtype: Any = None) -> Line:
    """Any operand as a `Line`. One from the host gets `dtype`, or that of `np.asarray`."""
    if isinstance(x, Line):
        return x
    if has_traced(x):
        parts = [lifted(each) for each in x]
        if any(each.ndim for each in parts):
            raise unsupported("a list of lines as an array", errors.ONE_AXIS)
        return joined(parts)
    if not isinstance(x, Number | int | float | np.generic | np.ndarray | list | tuple | range):
        instead = "pass it as an argument" if hasattr(x, "shape") else ""
        raise unsupported(f"an operand of type {type(x).__name__}", instead)
    array_likes.check_extras(x)
    host = np.asarray(plain(x), dtype)
    if host.ndim > 1:
        raise unsupported(f"an array of shape {host.shape}", errors.ONE_AXIS)
    return Line(current().table(host), host.ndim)


def joined(parts: Sequence[Line]) -> Line:
    """Lines and values end to end, in the dtype that holds them all."""
    dtype, axis = np.result_type(*(each.dtype for each in parts)), current().axis
    tracers = [each.astype(dtype).as_line() for each in parts]
    return Line(reduce(lambda a, b: places.concatenate(a, b, axis), tracers), 1)


def broadcast(x: Line, length: int) -> Line:
    """As a line of that length. A value, or a line's only element, is repeated."""
    if x.is_stepwise:
        raise line_in_step()
    if x.length not in (1, length):
        raise ValueError(f"a line of length {x.length} cannot be broadcast to length {length}")
    is_whole = x.length == length and current().is_line(x.tracer)
    return Line(x.tracer if is_whole else current().repeated(x.tracer, length), 1)


def common_length(lines: Sequence[Line]) -> int:
    lengths = dict.fromkeys(x.length for x in lines if x.length != 1)
    if len(lengths) > 1:
        shown = " and ".join(map(str, lengths))
        raise ValueError(f"lines of lengths {shown} could not be broadcast together")
    return next(iter(lengths), 1)
