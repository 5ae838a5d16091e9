"""The Whittaker smoother, and the baselines that reweight it: pybaselines' of these names.

They solve in float64 whatever the input, since float32 cannot hold both a weight and the penalty.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..language import arguments, dtypes
from ..language.banded import solve_penalized
from ..language.functions import converted, uniform
from ..language.graph import nodes_of
from ..language.loops import States, iterate
from ..language.tracer import Scalar, Tracer, where
from .fitting import EPSILON, FitPolicy, finite, has_weight, spectra, stopping_rule, total
from .further_lines import beside, check_length
from .operation import Dims, LineOperand, Operand, Out, Where, operation
from .windows import Policy

_LAST_STEEPENING = 50.0
"""After so many steps, airPLS's weights grow no steeper."""


class _Fit:
    """Spectra in float64, and the rule by which each one's reweighting stops."""

    def __init__(
        self, x: Tracer, axis: int, nan_policy: Policy, lam: float, tol: float, max_iter: int
    ) -> None:
        self._lam = arguments.positive("lam", lam)
        tol, self._max_iter = stopping_rule(tol, max_iter)
        self.tol: Any = Scalar(tol)
        y, self._axis = spectra(x, axis, nan_policy, "float64")
        self._result = dtypes.mean_type(x.dtype)
        self._has_weight = has_weight(y, nan_policy)
        self.y: Any = self.without_gaps(y)

    def without_gaps(self, line: Any) -> Any:
        """With 0 where a NaN is omitted."""
        return where(self._has_weight, line, 0)

    def total(self, terms: Any) -> Any:
        return total(terms, self._axis)

    def has_settled(self, old: Any, new: Any) -> Any:
        change, size = (np.sqrt(self.total(each * each)) for each in (new - old, old))
        return change / np.maximum(size, EPSILON) < self.tol

    def baseline(self, reweight: Callable[[Any, Any, Any], tuple[Any, Any]]) -> Tracer:
        """Smooth until `weights, done = reweight(residual, weights, step)` is done.

        The first weights are all 1, and so is the first step's number.
        """

        def advance(states: States) -> tuple[States, Tracer]:
            _, weights, step = states
            baseline = solve_penalized(self.y, weights, self._lam, self._axis)
            weights, done = reweight(self.without_gaps(self.y - baseline), weights, step)
            return [baseline, weights, step + 1], done

        starts = [self.y, self._has_weight.astype("float64"), uniform(1, "float64", self.y.ndim)]
        return converted(iterate(advance, starts, self._axis, self._max_iter + 1)[0], self._result)


@operation
def whittaker_smooth(
    x: Operand,
    lam: float,
    axis: int = -1,
    *,
    weights: LineOperand = None,
    nan_policy: FitPolicy = "raise",
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The Whittaker smoother: the curve nearest to a spectrum, with a penalty `lam` on bending.

    It minimises `sum(weights * (x - z)**2) + lam * sum(diff(z, 2)**2)`. `weights` is one line for
    all the spectra, or one for each. The curve runs smoothly through places of no weight.

    >>> tk.whittaker_smooth([1, 2, 50, 4, 5], 100, weights=[1, 1, 0, 1, 1]).round(9).tolist()
    [1.0, 2.0, 3.0, 4.0, 5.0]
    """
    lam = arguments.positive("lam", lam)
    y, axis = spectra(x, axis, nan_policy, "float64")
    counts = has_weight(y, nan_policy)
    if weights is None:
        weights = counts.astype("float64")
    else:
        weights = _checked_weights(weights, y, axis, nan_policy)
        weights = where(counts & has_weight(weights, nan_policy), weights, 0)
    smooth = solve_penalized(where(counts, y, 0), weights, lam, axis)
    return converted(smooth, dtypes.mean_type(x.dtype))


def _checked_weights(weights: Tracer, y: Tracer, axis: int, nan_policy: Policy) -> Tracer:
    """Those that an iteration computes are not checked, which would slow down its every step."""
    weights = beside("weights", weights, y, axis)
    check_length("weights", weights.shape[axis], y, axis)
    if nan_policy == "raise" and all(node.op != "state" for node in nodes_of([weights.value])):
        weights = finite(weights, axis)
    return converted(weights, "float64")


@operation
def asls_baseline(
    x: Operand,
    axis: int = -1,
    *,
    lam: float = 1e6,
    p: float = 0.01,
    max_iter: int = 50,
    tol: float = 1e-3,
    nan_policy: FitPolicy = "raise",
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The asymmetric least squares baseline (AsLS) of Eilers and Boelens.

    It is a Whittaker smoother in which points above the curve have the small weight `p`. Each
    spectrum stops once its weights change by less than `tol`, or after `max_iter + 1` solves.

    >>> tk.asls_baseline([2, 2, 2, 9, 2, 2, 2], p=1e-4).round(2).tolist()
    [2.0, 2.0, 2.0, 2.0, 2.0, 2.0, 2.0]
    """
    if not 0 < (p := arguments.number("p", p)) < 1:
        raise ValueError(f"p must lie between 0 and 1, not {p}")
    fit = _Fit(x, axis, nan_policy, lam, tol, max_iter)

    def reweight(residual: Any, weights: Any, _: Any) -> tuple[Any, Any]:
        new = fit.without_gaps(where(residual > 0, Scalar(p), Scalar(1 - p)))
        return new, fit.has_settled(weights, new)

    return fit.baseline(reweight)


@operation
def arpls_baseline(
    x: Operand,
    axis: int = -1,
    *,
    lam: float = 1e5,
    max_iter: int = 50,
    tol: float = 1e-3,
    nan_policy: FitPolicy = "raise",
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The asymmetrically reweighted penalized least squares baseline (arPLS) of Baek et al.

    It runs through the middle of the noise, which it estimates from the points below it. Each
    spectrum stops as for `asls_baseline`, or when fewer than two points lie below.

    >>> tk.arpls_baseline([2.1, 1.9, 2, 2, 9, 2, 2, 1.9, 2.1]).round().tolist()
    [2.0, 2.0, 2.0, 2.0, 2.0, 2.0, 2.0, 2.0, 2.0]
    """
    fit = _Fit(x, axis, nan_policy, lam, tol, max_iter)

    def reweight(residual: Any, weights: Any, _: Any) -> tuple[Any, Any]:
        is_below = residual < 0
        count = fit.total(is_below.astype("float64"))
        mean = fit.total(where(is_below, residual, 0)) / count
        deviation: Any = where(is_below, residual - mean, 0)
        std = np.sqrt(fit.total(deviation * deviation) / (count - 1))
        std = where(std == 0, EPSILON, std)
        new = fit.without_gaps(1 / (1 + np.exp(2 / std * (residual - (2 * std - mean)))))
        return new, (count < 2) | fit.has_settled(weights, new)

    return fit.baseline(reweight)


@operation
def airpls_baseline(
    x: Operand,
    axis: int = -1,
    *,
    lam: float = 1e6,
    max_iter: int = 50,
    tol: float = 1e-3,
    nan_policy: FitPolicy = "raise",
    out: Out = None,
    device: Where = None,
    dim: Dims = None,
) -> Any:
    """The adaptive iteratively reweighted penalized least squares baseline (airPLS) of Zhang et al.

    Only points below it have weight, the deeper the more. Each spectrum stops once their depths
    add up to less than `tol` of its own magnitudes, or when fewer than two are left.

    >>> tk.airpls_baseline([2, 2, 2, 9, 2, 2, 2]).round(2).tolist()
    [2.0, 2.0, 2.0, 2.0, 2.0, 2.0, 2.0]
    """
    fit = _Fit(x, axis, nan_policy, lam, tol, max_iter)
    magnitude = fit.total(abs(fit.y))

    def reweight(residual: Any, _: Any, step: Any) -> tuple[Any, Any]:
        is_below = residual < 0
        count = fit.total(is_below.astype("float64"))
        depth = -fit.total(where(is_below, residual, 0))
        new = where(is_below, np.exp(-np.minimum(step, _LAST_STEEPENING) / depth * residual), 0)
        return new, (count < 2) | (depth / magnitude < fit.tol)

    return fit.baseline(reweight)
