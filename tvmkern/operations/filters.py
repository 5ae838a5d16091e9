"""Linear filters along one axis: SciPy's functions of these names. Integer input gives float64."""

from __future__ import annotations

import math
from typing import Any, Literal, get_args

import numpy as np

from ..language import arguments, dtypes
from ..language.functions import converted, table, uniform
from ..language.loops import States, iterate
from ..language.places import (
    concatenate,
    correlate_within,
    offset,
    positions,
    repeated,
    sliced,
    take,
)
from ..language.tracer import Scalar, Tracer, where
from . import filter_design, reductions
from .filter_design import Mode, WindowFit
from .further_lines import beside, on_host
from .operation import Coefficients, Dims, Operand, Out, Where, operation

SavgolMode = Literal["interp", Mode]


@operation
def correlate1d(
    x: Operand,
    weights: Coefficients,
    axis: int = -1,
    *,
    mode: Mode = "reflect",
    cval: float = 0.0,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """A filter with weights of your own: each result is the weighted sum of its neighbours.

    `weights[len(weights) // 2]` falls on the element itself. `mode` says what lies beyond the ends
    of `a b c d`: `b a | a b` ("reflect"), `a a | a b` ("nearest"), `c b | a b` ("mirror"),
    `c d | a b` ("wrap"), or `cval` ("constant").

    >>> tk.correlate1d([1, 2, 4, 8], [-1, 0, 1]).tolist()
    [1.0, 3.0, 6.0, 4.0]
    """
    y, axis = _lines(x, axis, mode, Mode)
    if isinstance(weights, Tracer):
        taps = converted(beside("weights", weights, y, axis), y.dtype)
    else:
        taps = table(on_host("weights", weights), y.dtype, y, axis)
    if not taps.shape[axis]:
        raise ValueError("weights must not be empty")
    return _result(_filtered(y, taps, axis, taps.shape[axis] // 2, mode, cval), x)


@operation
def gaussian_filter1d(
    x: Operand,
    sigma: float,
    axis: int = -1,
    *,
    order: int = 0,
    mode: Mode = "reflect",
    cval: float = 0.0,
    truncate: float = 4.0,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """Gaussian smoothing with a standard deviation of `sigma` channels, or a derivative of it.

    `order` counts the derivatives, and the Gaussian is cut off at `truncate` deviations. `mode` and
    `cval` are as for `correlate1d`.

    >>> tk.gaussian_filter1d([0, 0, 0, 10, 0, 0, 0], 1).round(1).tolist()
    [0.0, 0.5, 2.4, 4.0, 2.4, 0.5, 0.0]
    """
    sigma, order = arguments.positive("sigma", sigma), arguments.count("order", order)
    if not 0 <= (truncate := arguments.number("truncate", truncate)) < math.inf:
        raise ValueError(f"truncate must be finite and at least 0, not {truncate}")
    y, axis = _lines(x, axis, mode, Mode)
    radius = int(truncate * sigma + 0.5)
    taps = table(filter_design.gaussian(sigma, order, radius), y.dtype, y, axis)
    return _result(_filtered(y, taps, axis, radius, mode, cval), x)


@operation
def savgol_filter(
    x: Operand,
    window_length: int,
    polyorder: int,
    deriv: int = 0,
    delta: float = 1.0,
    axis: int = -1,
    *,
    mode: SavgolMode = "interp",
    cval: float = 0.0,
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """Savitzky-Golay smoothing: the polynomial fitted to each window, or a derivative of it.

    `deriv` counts the derivatives, for channels that lie `delta` apart. With "interp", the first
    and the last window's polynomials serve the ends. The other modes are as for `correlate1d`.

    >>> tk.savgol_filter([1, 4, 9, 16, 25], 3, 2, deriv=1).round(9).tolist()
    [2.0, 4.0, 6.0, 8.0, 10.0]
    """
    length = arguments.count("window_length", window_length, 1)
    order, deriv = arguments.count("polyorder", polyorder), arguments.count("deriv", deriv)
    if order >= length:
        raise ValueError(f"polyorder must be less than window_length={length}, not {order}")
    delta = arguments.number("delta", delta)
    if deriv and not 0 < abs(delta) < math.inf:
        raise ValueError(f"delta must be finite and other than 0, not {delta}")
    y, axis = _lines(x, axis, mode, SavgolMode)
    if mode == "interp" and length > y.shape[axis]:
        raise ValueError(
            f"window_length must be at most the line's {y.shape[axis]} elements with "
            f"mode='interp', not {length}"
        )
    fit, delta = WindowFit(length, order), delta if deriv else 1
    taps = table(fit.derivatives([fit.centre], deriv, delta).T @ fit.basis, y.dtype, y, axis)
    if mode != "interp":
        return _result(_filtered(y, taps, axis, (length - 1) // 2, mode, cval), x)
    arguments.number("cval", cval)
    half, ends = length // 2, _fitted_ends(y, axis, fit, deriv, delta)
    middle = sliced(correlate_within(y, taps, axis), axis, 1 - length % 2, y.shape[axis] - 2 * half)
    smooth = concatenate(sliced(ends, axis, 0, half), middle, axis)
    return _result(concatenate(smooth, sliced(ends, axis, length - half, half), axis), x)


def _lines(x: Tracer, axis: Any, mode: Any, modes: Any) -> tuple[Tracer, int]:
    """The input as float32 or float64, and the axis of its lines."""
    arguments.one_of("mode", mode, get_args(modes))
    if x.dtype == "bool":
        raise TypeError("x must hold numbers, not bool; use x.view(np.uint8)")
    working = dtypes.working_type(dtypes.mean_type(x.dtype))
    return converted(x, working), arguments.one_axis(axis, x.ndim)


def _result(filtered: Tracer, x: Tracer) -> Tracer:
    return converted(filtered, dtypes.mean_type(x.dtype))


def _filtered(y: Tracer, taps: Tracer, axis: int, before: int, mode: str, cval: Any) -> Tracer:
    """`before` of the taps fall on earlier places than their result's."""
    n, count, cval = y.shape[axis], taps.shape[axis], float(arguments.number("cval", cval))
    if not n:
        return y
    after = count - 1 - before
    beyond = np.r_[-before:0, n : n + after + 1]  # with one to spare, so that it is never empty
    sources = table(filter_design.sources(beyond, n, mode), "int64", y, axis)
    is_constant: Any = Scalar(np.bool_(mode == "constant"))
    margins = where(is_constant, Scalar(cval), take(y, sources, axis, is_checked=False))
    padded = concatenate(sliced(margins, axis, 0, before), y, axis)
    padded = concatenate(padded, sliced(margins, axis, before, after), axis)
    return correlate_within(padded, taps, axis)


def _fitted_ends(y: Tracer, axis: int, fit: WindowFit, deriv: int, delta: float) -> Tracer:
    """The first half of the first window's polynomial, and the second half of the last one's."""
    n, (terms, length) = y.shape[axis], fit.basis.shape
    half = length // 2
    windows = [sliced(y, axis, start, length) for start in (0, n - length)]
    basis = table(fit.basis, y.dtype, y, axis)
    values = table(fit.derivatives(np.arange(length), deriv, delta), y.dtype, y, axis)
    within: Any = positions(axis, y.ndim, length)

    def add_term(states: States) -> tuple[States, Tracer]:
        ends, term = states
        row = term * offset(length) + within
        polynomial, value = (take(each, row, axis, is_checked=False) for each in (basis, values))
        first, last = (reductions.sum(each * polynomial, axis, keepdims=True) for each in windows)
        ends += where(within < offset(half), first, last) * value
        return [ends, term + 1], term + 1 == offset(terms)

    nothing = repeated(uniform(0, y.dtype, y.ndim), axis, y.ndim, length)
    return iterate(add_term, [nothing, uniform(0, "int64", y.ndim)], axis, terms)[0]
