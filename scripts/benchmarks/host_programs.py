"""The CPU's peers for users' kernels: NumPy with SciPy, and a loop under Numba's `guvectorize`."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numba
import numpy as np
import scipy
from scipy import ndimage, signal

from . import programs
from .programs import HIGH, LOW, RATE, TAKE_SHIFT, WINDOW


class Peers:
    def __init__(self, flat: Any, shift: Any) -> None:
        self._flat, self._shift = flat, shift
        self.versions = {each.__name__: each.__version__ for each in (np, scipy, numba)}
        self.copy = partial(np.copyto, np.empty_like(flat), flat)

    def wait(self) -> None:
        pass

    take = staticmethod(np.take)

    def calls(self, name: str, shape: tuple[int, int], axis: int) -> dict[str, Callable[[], Any]]:
        x, shift = self._flat.reshape(shape), np.expand_dims(self._shift, 1 - axis)
        size = (1, WINDOW) if axis else (WINDOW, 1)
        opening = partial(ndimage.grey_opening, size=size, mode="nearest")
        forms = programs.whole_array(np, axis, opening, partial(np.maximum.accumulate, axis=axis))
        forms["moving_average"] = lambda x, _: programs.filtered(signal.lfilter, np, x, axis)
        arrays = (x, self._shift) if name in TAKE_SHIFT else (x,)
        axes = [*[(axis,), (0,)][: len(arrays)], (axis,) if name in _LINES else ()]
        return {
            "NumPy": partial(forms[name], x, shift),
            "Numba": partial(_compiled(name, is_dense=axis == 1), *arrays, axes=axes),
        }


_LINES = ("snv", "softmax", "running_maximum", "moving_average", "white_tophat")


@cache
def _compiled(name: str, is_dense: bool) -> Any:
    """Sums may be reordered, as ours are, so that Numba can vectorise them."""
    inputs = 1 + (name in TAKE_SHIFT)
    line = "float32[::1]" if is_dense else "float32[:]"
    types = [line] * inputs + ["int64[:]" if name == "peak" else line]
    shapes = f"{','.join(['(n)'] * inputs)}->({'n' * (name in _LINES)})"
    options = {"fastmath": {"reassoc", "contract", "nsz"}}
    return numba.guvectorize([f"void({', '.join(types)})"], shapes, **options)(globals()[name])


def snv(y: Any, out: Any) -> None:
    total = squares = np.float32(0)
    for value in y:
        total += value
    mean = total / np.float32(len(y))
    for value in y:
        squares += (value - mean) ** 2
    std = np.sqrt(squares / np.float32(len(y)))
    for j in range(len(y)):
        out[j] = (y[j] - mean) / std


def centroid(y: Any, shift: Any, out: Any) -> None:
    moment = total = np.float32(0)
    for j in range(len(y)):
        moment += y[j] * shift[j]
        total += y[j]
    out[0] = moment / total


def logsumexp(y: Any, out: Any) -> None:
    top, total = y.max(), np.float32(0)
    for value in y:
        total += math.exp(value - top)
    out[0] = top + math.log(total)


def softmax(y: Any, out: Any) -> None:
    top, total = y.max(), np.float32(0)
    for j in range(len(y)):
        out[j] = math.exp(y[j] - top)
        total += out[j]
    for j in range(len(y)):
        out[j] /= total


def running_maximum(y: Any, out: Any) -> None:
    top = y[0]
    for j in range(len(y)):
        out[j] = top = max(top, y[j])


def squared_differences(y: Any, out: Any) -> None:
    total = np.float32(0)
    for j in range(len(y) - 1):
        total += (y[j + 1] - y[j]) ** 2
    out[0] = total


def band(y: Any, shift: Any, out: Any) -> None:
    total = np.float32(0)
    for j in range(LOW, HIGH - 1):
        total += (shift[j + 1] - shift[j]) * (y[j] + y[j + 1])
    out[0] = total / 2


def moving_average(y: Any, out: Any) -> None:
    state, rate = y[0], np.float32(RATE)
    for j in range(len(y)):
        out[j] = state = state + rate * (y[j] - state)


@numba.njit
def _moving_max(y: Any) -> Any:
    """By van Herk's method."""
    padded = np.full((len(y) // WINDOW + 2) * WINDOW, -np.inf, np.float32)
    padded[WINDOW // 2 : WINDOW // 2 + len(y)] = y
    prefix, suffix = padded.copy(), padded
    for first in range(0, len(padded), WINDOW):
        for j in range(1, WINDOW):
            early, late = first + j, first + WINDOW - 1 - j
            prefix[early] = max(prefix[early], prefix[early - 1])
            suffix[late] = max(suffix[late], suffix[late + 1])
    return np.maximum(suffix[: len(y)], prefix[WINDOW - 1 : WINDOW - 1 + len(y)])


def white_tophat(y: Any, out: Any) -> None:
    out[:] = y - _moving_max(-_moving_max(-y))


def peak(y: Any, out: Any) -> None:
    out[0] = np.argmax(y - _moving_max(-_moving_max(-y)))
