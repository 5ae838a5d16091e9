"""Users' kernels, as a user writes them, and the same work in whole-array libraries."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import tvmkern as tk

LENGTH, LOW, HIGH, WINDOW, RATE = 1015, 200, 800, 101, 0.1


def snv(y: Any) -> Any:
    return (y - y.mean()) / y.std()


def centroid(y: Any, shift: Any) -> Any:
    return (y * shift).sum() / y.sum()


def logsumexp(y: Any) -> Any:
    top = y.max()
    return top + np.log(np.exp(y - top).sum())


def softmax(y: Any) -> Any:
    powers = np.exp(y - y.max())
    return powers / powers.sum()


def running_maximum(y: Any) -> Any:
    return np.maximum.accumulate(y)


def squared_differences(y: Any) -> Any:
    return (np.diff(y) ** 2).sum()


def band(y: Any, shift: Any, low: int = LOW, high: int = HIGH) -> Any:
    return np.trapezoid(y[low:high], shift[low:high])


def moving_average(y: Any, rate: float = RATE) -> Any:
    return tk.recur(lambda state, value: state + rate * (value - state), y[0], y)


def peak(y: Any, window: int = WINDOW) -> Any:
    return np.argmax(tk.white_tophat(y, window))


KERNELS = {
    each.__name__: tk.kernel(each)
    for each in (
        snv,
        centroid,
        logsumexp,
        softmax,
        running_maximum,
        squared_differences,
        band,
        moving_average,
        peak,
    )
}
TAKE_SHIFT = ("centroid", "band")


def ours(name: str, x: Any, shift: Any, axis: int) -> Callable[[], Any]:
    if name == "white_tophat":
        return lambda: tk.white_tophat(x, WINDOW, axis)
    arrays = (x, shift) if name in TAKE_SHIFT else (x,)
    return lambda: KERNELS[name](*arrays, axis=axis)


def along(axis: int, start: int | None, stop: int | None) -> tuple[slice, ...]:
    return (*[slice(None)] * axis, slice(start, stop))


def whole_array(xp: Any, axis: int, opening: Any, accumulate: Any) -> dict[str, Any]:
    """For NumPy, CuPy and jax.numpy. Each takes the spectra, and the shift laid along `axis`."""
    kept = {"axis": axis, "keepdims": True}
    inside = along(axis, LOW, HIGH)

    def logsumexp(x: Any, _: Any) -> Any:
        top = x.max(**kept)
        return top.squeeze(axis) + xp.log(xp.exp(x - top).sum(axis))

    def softmax(x: Any, _: Any) -> Any:
        powers = xp.exp(x - x.max(**kept))
        return powers / powers.sum(**kept)

    def band(x: Any, shift: Any) -> Any:
        early, late = along(axis, LOW, HIGH - 1), along(axis, LOW + 1, HIGH)
        return (xp.diff(shift[inside], axis=axis) * (x[early] + x[late])).sum(axis) / 2

    return {
        "snv": lambda x, _: (x - x.mean(**kept)) / x.std(**kept),
        "centroid": lambda x, shift: (x * shift).sum(axis) / x.sum(axis),
        "logsumexp": logsumexp,
        "softmax": softmax,
        "running_maximum": lambda x, _: accumulate(x),
        "squared_differences": lambda x, _: (xp.diff(x, axis=axis) ** 2).sum(axis),
        "band": band,
        "peak": lambda x, _: (x - opening(x)).argmax(axis),
        "white_tophat": lambda x, _: x - opening(x),
    }


def filtered(lfilter: Any, xp: Any, x: Any, axis: int) -> Any:
    """The moving average by SciPy's, or CuPy's, recursive filter."""
    forward, back = xp.asarray([RATE], x.dtype), xp.asarray([1, RATE - 1], x.dtype)
    return lfilter(forward, back, x, axis, x[along(axis, 0, 1)] * (1 - RATE))[0]
