"""Reductions. `axis` is an int or, except for `arg*`, a tuple; None means every axis.

`where` is a mask that broadcasts to the input. Only the elements that it selects take part.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..language import dtypes
from ..language.arguments import axes_of, number
from ..language.functions import converted, reduce, squeeze
from ..language.tracer import Tracer
from . import masks
from .operation import Axes, Dims, Matching, Operand, Out, Where, operation


def _reduced(
    op: str, x: Tracer, axes: Sequence[int], keepdims: bool, result: str, **scalars: Any
) -> Tracer:
    (found,) = reduce(op, x, axes, result, **scalars)
    return _shaped(found, axes, keepdims)


def _shaped(found: Tracer, axes: Sequence[int], keepdims: bool) -> Tracer:
    return found if keepdims else squeeze(found, axes)


def _for_floats(x: Tracer, skipping: str, plain: str) -> str:
    """Only floats have NaN to skip."""
    return skipping if x.dtype in dtypes.FLOATS else plain


def _nonempty_axes(name: str, x: Tracer, axis: Axes) -> tuple[int, ...]:
    axes = axes_of(axis, x.ndim)
    if any(x.shape[each] == 0 for each in axes):
        raise ValueError(f"{name} over an empty axis has no value (shape {x.shape}, axis={axis})")
    return axes


def _one_axis_or_all(name: str, x: Tracer, axis: Any) -> tuple[int, ...]:
    if isinstance(axis, tuple | list):
        raise TypeError(f"{name} takes one axis, not a {type(axis).__name__}")
    return _nonempty_axes(name, x, axis)


def _total(op: str, x: Tracer, axis: Axes, keepdims: bool, dtype: Any, where: Any) -> Tracer:
    axes = axes_of(axis, x.ndim)
    result = dtypes.sum_type(x.dtype) if dtype is None else dtypes.name_of(dtype)
    if (mask := masks.mask_for(x, where)) is not None:
        return _shaped(masks.total(x, mask, axes, result, op == "nansum"), axes, keepdims)
    if dtypes.sums_directly(x.dtype, result):
        return _reduced(op, x, axes, keepdims, result)
    # NumPy converts each element first. Between integers, wrapping afterwards comes to the same.
    if x.dtype in dtypes.FLOATS or result not in dtypes.INTEGERS:
        if op == "nansum":  # over no axes, it turns NaN into 0
            x = _reduced(op, x, (), True, x.dtype)
        x = converted(x, result)
    return converted(_reduced("sum", x, axes, keepdims, dtypes.sum_type(x.dtype)), result)


def _mean(op: str, x: Tracer, axes: Sequence[int], keepdims: bool, where: Any) -> Tracer:
    if (mask := masks.mask_for(x, where)) is not None:
        return _shaped(masks.Selection(x, mask, axes, op == "nanmean").mean(), axes, keepdims)
    return _reduced(op, x, axes, keepdims, dtypes.mean_type(x.dtype))


def _ddof(ddof: Any, correction: Any) -> float:
    """`correction` is the array API's name for it."""
    if correction is None:
        return float(number("ddof", ddof))
    if number("ddof", ddof) != 0:
        raise ValueError("ddof and correction can't be provided simultaneously")
    return float(number("correction", correction))


def _variance(
    op: str, x: Tracer, axis: Axes, keepdims: bool, ddof: float, where: Any, root: bool
) -> Tracer:
    axes = axes_of(axis, x.ndim)
    if (mask := masks.mask_for(x, where)) is not None:
        found = masks.Selection(x, mask, axes, op == "nanvar").variance(ddof, root)
        return _shaped(found, axes, keepdims)
    return _reduced(op, x, axes, keepdims, dtypes.mean_type(x.dtype), ddof=ddof, root=root)


def _extreme(
    name: str, op: str, x: Tracer, axis: Axes, keepdims: bool, initial: Any, where: Any
) -> Tracer:
    mask = masks.mask_for(x, where)
    if initial is None:
        if mask is not None:
            raise ValueError(f"{name} has no identity, so to use a mask, give initial too")
        axes = _nonempty_axes(name, x, axis)
        return _reduced(op, x, axes, keepdims, x.dtype, seeded=False, initial=0)
    given = number("initial", initial)
    try:
        seed = np.array(given, "float32" if x.dtype == "bfloat16" else x.dtype).item()
    except (OverflowError, ValueError) as error:
        raise type(error)(f"initial={given} does not fit {x.dtype}") from None
    axes = axes_of(axis, x.ndim)
    if mask is not None:
        return _shaped(masks.extreme(op, x, mask, axes, seed), axes, keepdims)
    return _reduced(op, x, axes, keepdims, x.dtype, seeded=True, initial=seed)


@operation
def sum(
    x: Operand,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    dtype: DTypeLike | None = None,
    where: Matching = True,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The sum; 0 if empty. Integers accumulate in 64 bits unless `dtype` says otherwise.

    >>> int(tk.sum(np.int32([2**31 - 1, 1])))
    2147483648
    >>> int(tk.sum([1, 2, 4], where=[True, False, True]))
    5
    """
    return _total("sum", x, axis, keepdims, dtype, where)


@operation
def nansum(
    x: Operand,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    dtype: DTypeLike | None = None,
    where: Matching = True,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The sum, with NaN counting as 0.

    >>> float(tk.nansum([1.0, np.nan, 2.0]))
    3.0
    """
    return _total(_for_floats(x, "nansum", "sum"), x, axis, keepdims, dtype, where)


@operation
def mean(
    x: Operand,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    where: Matching = True,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The mean; float64 for integers. An empty axis is a `ValueError`.

    >>> tk.mean([[1, 2], [3, 5]], axis=1).tolist()
    [1.5, 4.0]
    """
    return _mean("mean", x, _nonempty_axes("mean", x, axis), keepdims, where)


@operation
def nanmean(
    x: Operand,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    where: Matching = True,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The mean of what is not NaN; NaN for a slice of nothing else.

    >>> float(tk.nanmean([1.0, np.nan, 2.0]))
    1.5
    """
    axes = _nonempty_axes("nanmean", x, axis)
    return _mean(_for_floats(x, "nanmean", "mean"), x, axes, keepdims, where)


@operation
def var(
    x: Operand,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    ddof: float = 0,
    correction: float | None = None,
    where: Matching = True,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The variance, with `n - ddof` as divisor. It is stable for data far from zero.

    `correction` is another name for `ddof`.

    >>> float(tk.var(np.float32([1, 3]) + 1e6))
    1.0
    """
    return _variance("var", x, axis, keepdims, _ddof(ddof, correction), where, root=False)


@operation
def std(
    x: Operand,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    ddof: float = 0,
    correction: float | None = None,
    where: Matching = True,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The standard deviation, with `n - ddof` as divisor. It is stable for data far from zero.

    >>> float(tk.std([1, 5]))
    2.0
    """
    return _variance("var", x, axis, keepdims, _ddof(ddof, correction), where, root=True)


@operation
def nanvar(
    x: Operand,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    ddof: float = 0,
    correction: float | None = None,
    where: Matching = True,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The variance of what is not NaN; NaN if there are no more than `ddof` such values.

    >>> float(tk.nanvar([1.0, np.nan, 5.0]))
    4.0
    """
    return _variance(
        _for_floats(x, "nanvar", "var"),
        x,
        axis,
        keepdims,
        _ddof(ddof, correction),
        where,
        root=False,
    )


@operation
def nanstd(
    x: Operand,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    ddof: float = 0,
    correction: float | None = None,
    where: Matching = True,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The standard deviation of what is not NaN; NaN if there are no more than `ddof` such values.

    >>> float(tk.nanstd([1.0, np.nan, 5.0]))
    2.0
    """
    return _variance(
        _for_floats(x, "nanvar", "var"),
        x,
        axis,
        keepdims,
        _ddof(ddof, correction),
        where,
        root=True,
    )


@operation
def min(
    x: Operand,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    initial: float | None = None,
    where: Matching = True,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The least value, or NaN if there is one. An empty axis, or `where`, needs `initial`.

    >>> tk.min([[3, 1], [2, 4]], axis=0).tolist()
    [2, 1]
    """
    return _extreme("min", "min", x, axis, keepdims, initial, where)


@operation
def max(
    x: Operand,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    initial: float | None = None,
    where: Matching = True,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The greatest value, or NaN if there is one. An empty axis, or `where`, needs `initial`.

    >>> float(tk.max([1.0, np.nan, 2.0]))
    nan
    """
    return _extreme("max", "max", x, axis, keepdims, initial, where)


@operation
def nanmin(
    x: Operand,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    initial: float | None = None,
    where: Matching = True,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The least value that is not NaN; `initial`, or else NaN, if there is none.

    >>> float(tk.nanmin([np.nan, 2.0, 3.0]))
    2.0
    """
    return _extreme("nanmin", _for_floats(x, "nanmin", "min"), x, axis, keepdims, initial, where)


@operation
def nanmax(
    x: Operand,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    initial: float | None = None,
    where: Matching = True,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The greatest value that is not NaN; `initial`, or else NaN, if there is none.

    >>> float(tk.nanmax([np.nan], initial=-np.inf))
    -inf
    """
    return _extreme("nanmax", _for_floats(x, "nanmax", "max"), x, axis, keepdims, initial, where)


@operation
def minmax(
    x: Operand, axis: Axes = None, *, keepdims: bool = False, device: Where = None, dim: Dims = None
) -> tuple[Any, Any]:
    """The least and the greatest value, as `(min, max)`, from one read of the data.

    >>> [int(bound) for bound in tk.minmax([3, 1, 2])]
    [1, 3]
    """
    axes = _nonempty_axes("minmax", x, axis)
    low, high = (
        each if keepdims else squeeze(each, axes) for each in reduce("minmax", x, axes, x.dtype)
    )
    return low, high


@operation
def argmin(
    x: Operand,
    axis: int | None = None,
    *,
    keepdims: bool = False,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The int64 index of the first NaN, or else of the first least value.

    >>> int(tk.argmin([2, 1, 1]))
    1
    """
    return _reduced("argmin", x, _one_axis_or_all("argmin", x, axis), keepdims, "int64")


@operation
def argmax(
    x: Operand,
    axis: int | None = None,
    *,
    keepdims: bool = False,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The int64 index of the first NaN, or else of the first greatest value.

    >>> int(tk.argmax([1, np.nan, 3, np.nan]))
    1
    """
    return _reduced("argmax", x, _one_axis_or_all("argmax", x, axis), keepdims, "int64")


@operation
def nanargmin(
    x: Operand,
    axis: int | None = None,
    *,
    keepdims: bool = False,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The index of the first least value, never of a NaN. An all-NaN slice is a `ValueError`.

    >>> int(tk.nanargmin([np.nan, 2.0, 1.0]))
    2
    """
    return _reduced(
        _for_floats(x, "nanargmin", "argmin"),
        x,
        _one_axis_or_all("nanargmin", x, axis),
        keepdims,
        "int64",
    )


@operation
def nanargmax(
    x: Operand,
    axis: int | None = None,
    *,
    keepdims: bool = False,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The index of the first greatest value, never of a NaN. An all-NaN slice is a `ValueError`.

    >>> int(tk.nanargmax([np.nan, -np.inf]))
    1
    """
    return _reduced(
        _for_floats(x, "nanargmax", "argmax"),
        x,
        _one_axis_or_all("nanargmax", x, axis),
        keepdims,
        "int64",
    )


@operation
def count_nonzero(
    x: Operand,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """How many values are not zero, as int64. NaN counts, and -0.0 does not.

    >>> int(tk.count_nonzero([np.nan, -0.0, 2.0]))
    2
    """
    return _reduced("count_nonzero", x, axes_of(axis, x.ndim), keepdims, "int64")
