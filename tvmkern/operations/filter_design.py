"""The numbers that filters are run with, computed on the host in float64."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from numpy.polynomial import hermite_e, legendre

from .further_lines import Numbers

Mode = Literal["reflect", "nearest", "mirror", "wrap", "constant"]


def sources(places: Any, n: int, mode: str) -> Any:
    """For places beyond a line of `n` elements, those whose values they have."""
    if mode in ("nearest", "constant"):
        return places.clip(0, n - 1)
    if mode == "wrap":
        return places % n
    repeats_end = mode == "reflect"
    period = 2 * n if repeats_end else max(2 * n - 2, 1)
    phase = places % period
    return np.where(phase < n, phase, period - repeats_end - phase)


def gaussian(sigma: float, order: int, radius: int) -> Numbers:
    """The weights that give a derivative of the smoothed line."""
    t = np.arange(-radius, radius + 1) / sigma
    bell = np.exp(-0.5 * t * t)
    weights: Numbers = hermite_e.hermeval(t, [0] * order + [1]) * bell / bell.sum() / sigma**order
    return weights


class WindowFit:
    """The least-squares polynomial through a window, as a sum of orthonormal ones."""

    def __init__(self, length: int, order: int) -> None:
        self._order, self.centre = order, (length - 1) / 2
        self._scale = 1 / max(self.centre, 1)
        columns, self._triangle = np.linalg.qr(self._legendre(np.arange(length), 0, 1))
        self.basis: Numbers = columns.T
        """A row for each polynomial, with its values in the window."""

    def derivatives(self, places: Any, deriv: int, delta: float) -> Numbers:
        """A row for each polynomial, with a derivative of it at the places, `delta` apart."""
        found: Any = np.linalg.solve(self._triangle.T, self._legendre(places, deriv, delta).T)
        return found  # type: ignore[no-any-return]

    def _legendre(self, places: Any, deriv: int, delta: float) -> Any:
        series = legendre.legder(np.eye(self._order + 1), deriv, self._scale / delta)
        return legendre.legval((np.asarray(places) - self.centre) * self._scale, series).T
