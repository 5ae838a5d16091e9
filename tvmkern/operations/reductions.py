"""Reductions. `axis` is an int or, except for `arg*`, a tuple; None means every axis."""

from __future__ import annotations

from typing import Any

from numpy.typing import DTypeLike

from ..dispatch import dispatch
from ..planning import reductions
from .operation import Axes, Dims, Operand, Out, Where, operation


def _seed(initial: float | None) -> list[float] | None:
    return None if initial is None else [initial]


@operation
def sum(
    x: Operand,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    dtype: DTypeLike | None = None,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The sum; 0 if empty. Integers accumulate in 64 bits unless `dtype` says otherwise.

    >>> int(tk.sum(np.int32([2**31 - 1, 1])))
    2147483648
    """
    return dispatch(reductions.total, (x,), (axis, keepdims, "sum", dtype), out, device)


@operation
def nansum(
    x: Operand,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    dtype: DTypeLike | None = None,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The sum, with NaN counting as 0.

    >>> float(tk.nansum([1.0, np.nan, 2.0]))
    3.0
    """
    return dispatch(reductions.total, (x,), (axis, keepdims, "nansum", dtype), out, device)


@operation
def mean(
    x: Operand,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The mean; float64 for integers. An empty axis is a `ValueError`.

    >>> tk.mean([[1, 2], [3, 5]], axis=1).tolist()
    [1.5, 4.0]
    """
    return dispatch(reductions.mean, (x,), (axis, keepdims, "mean"), out, device)


@operation
def nanmean(
    x: Operand,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The mean of what is not NaN; NaN for a slice of nothing else.

    >>> float(tk.nanmean([1.0, np.nan, 2.0]))
    1.5
    """
    return dispatch(reductions.mean, (x,), (axis, keepdims, "nanmean"), out, device)


@operation
def var(
    x: Operand,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    ddof: float = 0,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The variance, with `n - ddof` as divisor. It is stable for data far from zero.

    >>> float(tk.var(np.float32([1, 3]) + 1e6))
    1.0
    """
    return dispatch(reductions.variance, (x,), (axis, keepdims, "var", ddof, False), out, device)


@operation
def std(
    x: Operand,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    ddof: float = 0,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The square root of `var`.

    >>> float(tk.std([1, 5]))
    2.0
    """
    return dispatch(reductions.variance, (x,), (axis, keepdims, "var", ddof, True), out, device)


@operation
def nanvar(
    x: Operand,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    ddof: float = 0,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The variance of what is not NaN; NaN if there are no more than `ddof` such values.

    >>> float(tk.nanvar([1.0, np.nan, 5.0]))
    4.0
    """
    return dispatch(reductions.variance, (x,), (axis, keepdims, "nanvar", ddof, False), out, device)


@operation
def nanstd(
    x: Operand,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    ddof: float = 0,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The square root of `nanvar`.

    >>> float(tk.nanstd([1.0, np.nan, 5.0]))
    2.0
    """
    return dispatch(reductions.variance, (x,), (axis, keepdims, "nanvar", ddof, True), out, device)


@operation
def min(
    x: Operand,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    initial: float | None = None,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The least value, or NaN if there is one. An empty axis needs `initial`.

    >>> tk.min([[3, 1], [2, 4]], axis=0).tolist()
    [2, 1]
    """
    return dispatch(reductions.extreme, (x,), (axis, keepdims, "min", _seed(initial)), out, device)


@operation
def max(
    x: Operand,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    initial: float | None = None,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The greatest value, or NaN if there is one. An empty axis needs `initial`.

    >>> float(tk.max([1.0, np.nan, 2.0]))
    nan
    """
    return dispatch(reductions.extreme, (x,), (axis, keepdims, "max", _seed(initial)), out, device)


@operation
def nanmin(
    x: Operand,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    initial: float | None = None,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The least value that is not NaN; `initial`, or else NaN, if there is none.

    >>> float(tk.nanmin([np.nan, 2.0, 3.0]))
    2.0
    """
    return dispatch(
        reductions.extreme, (x,), (axis, keepdims, "nanmin", _seed(initial)), out, device
    )


@operation
def nanmax(
    x: Operand,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    initial: float | None = None,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The greatest value that is not NaN; `initial`, or else NaN, if there is none.

    >>> float(tk.nanmax([np.nan], initial=-np.inf))
    -inf
    """
    return dispatch(
        reductions.extreme, (x,), (axis, keepdims, "nanmax", _seed(initial)), out, device
    )


@operation
def minmax(
    x: Operand, axis: Axes = None, *, keepdims: bool = False, device: Where = None, dim: Dims = None
) -> tuple[Any, Any]:
    """`(min, max)`, from one read of the data.

    >>> [int(bound) for bound in tk.minmax([3, 1, 2])]
    [1, 3]
    """
    low, high = dispatch(reductions.minmax, (x,), (axis, keepdims), None, device)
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
    return dispatch(reductions.place, (x,), (axis, keepdims, "argmin"), out, device)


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
    return dispatch(reductions.place, (x,), (axis, keepdims, "argmax"), out, device)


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
    return dispatch(reductions.place, (x,), (axis, keepdims, "nanargmin"), out, device)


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
    return dispatch(reductions.place, (x,), (axis, keepdims, "nanargmax"), out, device)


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
    return dispatch(reductions.count_nonzero, (x,), (axis, keepdims), out, device)
