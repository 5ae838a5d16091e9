"""Derive the minimax polynomials of the mathematical functions, by Remez's exchange algorithm.

python scripts/fit_polynomials.py > tvmkern/expressions/numerics/coefficients.py
ruff format tvmkern/expressions/numerics
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from mpmath import mp

mp.dps = 60
_GRID = 1200
_EXCHANGES = 8


class Problem(NamedTuple):
    """Find the P for which `leading + factor * P` has the least relative error from `function`."""

    formula: str
    function: Callable[[Any], Any]
    leading: Callable[[Any], Any]
    factor: Callable[[Any], Any]
    interval: tuple[float, float]
    degrees: tuple[int, int]
    """For float32 and float64."""


def _over_root(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """An odd function over its argument, as a function of that argument's square."""
    return lambda z: function(mp.sqrt(z)) / mp.sqrt(z)


def _one(_: Any) -> int:
    return 1


def _same(x: Any) -> Any:
    return x


def _square(x: Any) -> Any:
    return x * x


# Each interval is a little wider than range reduction leaves in exact arithmetic.
_HALF_LN2, _EIGHTH_TURN_SQUARED = (-0.3467, 0.3467), (0, 0.787**2)
PROBLEMS = {
    "exp": Problem("exp r = 1 + r P(r)", mp.exp, _one, _same, _HALF_LN2, (4, 10)),
    "expm1": Problem("exp r - 1 = r + r² P(r)", mp.expm1, _same, _square, _HALF_LN2, (5, 10)),
    "log": Problem(
        "log(1 + f) = f + f² P(f)", mp.log1p, _same, _square, (-0.2929, 0.4143), (7, 19)
    ),
    "artanh": Problem(
        "3 artanh s = s (3 + s² + s⁴ P(s²))",
        _over_root(lambda s: 3 * mp.atanh(s)),
        lambda z: 3 + z,
        _square,
        (0, 0.1716**2),
        (2, 6),
    ),
    "sin": Problem(
        "sin r = r + r³ P(r²)", _over_root(mp.sin), _one, _same, _EIGHTH_TURN_SQUARED, (2, 5)
    ),
    "cos": Problem(
        "cos r = 1 + r² P(r²)",
        lambda z: mp.cos(mp.sqrt(z)),
        _one,
        _same,
        _EIGHTH_TURN_SQUARED,
        (3, 6),
    ),
    "arctan": Problem("arctan t = t + t³ P(t²)", _over_root(mp.atan), _one, _same, (0, 1), (7, 19)),
}


def minimax(problem: Problem, degree: int) -> tuple[list[Any], Any]:
    """The coefficients, the constant term first, and the greatest relative error."""
    low, high = map(mp.mpf, problem.interval)
    nodes = (mp.cospi((i + 0.5) / _GRID) for i in range(_GRID))
    grid = [(low + high) / 2 + (high - low) / 2 * node for node in nodes]
    targets = [(problem.function(x) - problem.leading(x)) / problem.factor(x) for x in grid]
    weights = [abs(problem.factor(x) / problem.function(x)) for x in grid]
    reference = [int((i + 0.25) * _GRID / (degree + 2)) for i in range(degree + 2)]
    for _ in range(_EXCHANGES):
        rows = [
            [*(grid[at] ** power for power in range(degree + 1)), (-1) ** i / weights[at]]
            for i, at in enumerate(reference)
        ]
        *coefficients, _level = mp.lu_solve(rows, [targets[at] for at in reference])
        errors = [
            (mp.polyval(coefficients[::-1], x) - target) * weight
            for x, target, weight in zip(grid, targets, weights, strict=True)
        ]
        reference = _peaks(errors)
    return coefficients, max(map(abs, errors))


def _peaks(errors: list[Any]) -> list[int]:
    """Where the error is greatest within each stretch of one sign."""
    stretches = itertools.groupby(range(len(errors)), lambda at: errors[at] > 0)
    return [max(stretch, key=lambda at: abs(errors[at])) for _, stretch in stretches]


def main() -> None:
    print(
        '"""Minimax polynomials, constant term first. `scripts/fit_polynomials.py` writes this."""'
    )
    print("\nCOEFFICIENTS = {")
    for name, problem in PROBLEMS.items():
        print(f'    # {problem.formula}\n    "{name}": {{')
        for dtype, degree in zip((np.float32, np.float64), problem.degrees, strict=True):
            coefficients, error = minimax(problem, degree)
            listed = ", ".join(str(dtype(each)) for each in coefficients)
            print(f"        # relative error {float(error):.1e}")
            print(f'        "{dtype.__name__}": ({listed}),')
        print("    },")
    print("}")


if __name__ == "__main__":
    main()
