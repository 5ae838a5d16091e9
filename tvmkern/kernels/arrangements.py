"""NumPy's functions that join, turn and pad lines, or only ask about them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..language import dtypes, functions
from .errors import ONE_AXIS, unsupported
from .forms import implements
from .host import Number, has_traced, plain
from .indexing import check_axis, gathered, positions
from .line import Line, broadcast, joined, lifted


@implements(np.concatenate)
def _concatenate(
    arrays: Sequence[Any], axis: Any = 0, *, dtype: Any = None, casting: Any = "same_kind"
) -> Line:
    check_axis(axis)
    parts = [lifted(each) for each in arrays]
    if axis is not None and not all(each.ndim for each in parts):
        raise ValueError("values cannot be concatenated; put each in a list, or use np.hstack")
    for each in parts if dtype is not None else ():
        if not np.can_cast(each.dtype, dtype, casting):
            raise TypeError(
                f"cannot cast {each.dtype} to {np.dtype(dtype)} by the rule {casting!r}"
            )
    return joined(parts if dtype is None else [each.astype(dtype) for each in parts])


@implements(np.hstack)
def _hstack(tup: Sequence[Any], *, dtype: Any = None, casting: Any = "same_kind") -> Line:
    return _concatenate(tup, None, dtype=dtype, casting=casting)


@implements(np.stack)
def _stack(arrays: Sequence[Any], axis: Any = 0) -> Line:
    check_axis(axis)
    return lifted(list(arrays))


@implements(np.append)
def _append(arr: Any, values: Any, axis: Any = None) -> Line:
    return _concatenate([arr, values], axis)


@implements(np.flip, np.flipud)
def _flip(m: Line, axis: Any = None) -> Any:
    check_axis(axis)
    return m[::-1] if m.ndim else m


@implements(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    check_axis(axis)
    y = lifted(a)
    if has_traced(shift):
        return gathered(y, (positions(y.length) - shift.astype("int64")) % y.size)
    cut = y.length - int(np.sum(plain(shift))) % max(y.length, 1)
    return joined([y[cut:], y[:cut]])


@implements(np.repeat)
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    check_axis(axis)
    y = lifted(a)
    if has_traced(repeats):
        raise unsupported("np.repeat by computed counts", "pass the count as a number")
    return gathered(y, lifted(np.repeat(np.arange(y.length), plain(repeats))))


@implements(np.pad)
def _pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Any:
    y = lifted(array)
    before, after = np.broadcast_to(np.ravel(plain(pad_width)), 2).tolist()
    if type(before) is not int:
        raise TypeError("pad_width must be integers")
    if min(before, after) < 0:
        raise ValueError(f"pad_width must not be negative, as {pad_width} is")
    if mode == "constant":
        is_pair = isinstance(constant_values, tuple | list) or np.ndim(constant_values)
        ends = [constant_values[0], constant_values[-1]] if is_pair else [constant_values] * 2
        first, last = (lifted(each, y.dtype).astype(y.dtype) for each in ends)
        return joined([broadcast(first, before), y, broadcast(last, after)])
    if mode not in ("edge", "wrap", "reflect", "symmetric"):
        raise unsupported(f"np.pad's mode {mode!r}", "join the ends on with np.concatenate")
    if not y.length and before + after:
        raise ValueError(f"an empty line cannot be padded in mode {mode!r}")
    place, n = positions(before + y.length + after) - Number(before), y.length
    if mode == "edge":
        return gathered(y, np.maximum(place, 0))
    period = {"wrap": n, "reflect": max(2 * n - 2, 1), "symmetric": 2 * n}[mode]
    place %= Number(period)
    mirrored = Number(period - (mode == "symmetric")) - place
    return gathered(y, place if mode == "wrap" else np.minimum(place, mirrored))


@implements(np.ravel, np.atleast_1d)
def _ravel(a: Line, *, order: Any = "C") -> Line:
    return Line(a.as_line(), 1, base=a if a.ndim else None)


@implements(np.reshape)
def _reshape(a: Line, shape: Any) -> Any:
    sizes = np.ravel(plain(shape)).tolist()
    if len(sizes) > 1:
        raise unsupported(f"reshaping to {plain(shape)}", ONE_AXIS)
    if sizes != [-1] and np.prod(sizes) != a.length:
        raise ValueError(f"cannot reshape a line of length {a.length} into shape {plain(shape)}")
    return _ravel(a) if sizes else _ravel(a)[0]


@implements(np.broadcast_to)
def _broadcast_to(array: Line, shape: Any) -> Line:
    if len(sizes := np.ravel(plain(shape)).tolist()) != 1:
        raise unsupported(f"broadcasting to {plain(shape)}", ONE_AXIS)
    return broadcast(array, sizes[0])


@implements(np.copy)
def _copy(a: Line, order: Any = "K") -> Line:
    return a.copy()


@implements(np.real)
def _real(val: Line) -> Any:
    return val[...]


@implements("view")
def _view(y: Line, dtype: Any = None) -> Line:
    name = dtypes.name_of(y.dtype if dtype is None else dtype)
    if name == y.dtype.name or (y.dtype == bool and dtypes.ITEMSIZE[name] == 1):
        return Line(y.tracer.astype(name), y.ndim, base=y)
    if dtypes.ITEMSIZE[name] != y.itemsize or name == "bool":
        raise unsupported(f"viewing {y.dtype} as {name}", "convert it with .astype")
    return Line(functions.bits(y.tracer, name), y.ndim, base=y)


@implements(np.shape)
def _shape(a: Line) -> tuple[Any, ...]:
    return a.shape


@implements(np.size)
def _size(a: Line, axis: Any = None) -> Any:
    check_axis(axis)
    return a.size


@implements(np.ndim)
def _ndim(a: Line) -> int:
    return a.ndim


@implements(np.result_type)
def _result_type(*operands: Any) -> Any:
    return np.result_type(*(x.dtype if isinstance(x, Line) else plain(x) for x in operands))
