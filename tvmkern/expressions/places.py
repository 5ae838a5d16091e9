"""Choosing and arranging the elements of lines, and filters. Each has the scope's `shape`.

Place 0 of a line can always be read, even if the line is empty.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tvm import te, tirx

from . import maps
from .reducers import SUM, Values, below
from .reductions import run_type
from .scalars import Expr, cast, dtype_of, is_float, like, select, widen
from .scope import Outputs, Scope

_ZERO = tirx.const(0, "int64")


def element(x: Any, o: Expr, j: Expr, c: Expr) -> Expr:
    """A line's element. A value, or a plain expression, is the same at every place."""
    if not isinstance(x, te.Tensor):
        return x
    return x(o, _ZERO if isinstance(x.shape[1], tirx.IntImm) else j, c)


def _stage(scope: Scope, body: Callable[[Expr, Expr, Expr], Expr]) -> te.Tensor:
    return te.compute(scope.shape, lambda o, j, c: body(o, j, c), scope.names[0], "map")


def _nearest(place: Expr, x: te.Tensor) -> Expr:
    return tirx.max(tirx.min(place, x.shape[1] - 1), _ZERO)


def slice(x: te.Tensor, scope: Scope) -> Outputs:
    start = scope.scalar("start", "int64")
    step = tirx.const(int(scope.detail), "int64") if scope.detail else scope.scalar("step", "int64")
    return [_stage(scope, lambda o, j, c: element(x, o, start + j * step, c))]


def repeat(x: Any, scope: Scope) -> Outputs:
    return [_stage(scope, lambda o, j, c: element(x, o, _ZERO, c))]


def positions(scope: Scope) -> Outputs:
    return [_stage(scope, lambda o, j, c: j)]


def bits(x: te.Tensor, scope: Scope) -> Outputs:
    def retyped(value: Expr) -> Expr:
        is_cast = not (is_float(scope.result) or is_float(dtype_of(value)))
        return cast(scope.result, value) if is_cast else tirx.reinterpret(scope.result, value)

    return [_stage(scope, lambda o, j, c: retyped(element(x, o, j, c)))]


def take(x: te.Tensor, index: Any, scope: Scope) -> Outputs:
    def place(o: Expr, j: Expr, c: Expr) -> Expr:
        given = element(index, o, j, c)
        return given + select(given < _ZERO, x.shape[1], _ZERO)

    def is_outside(o: Expr, j: Expr, c: Expr) -> Expr:
        return tirx.Or(place(o, j, c) < _ZERO, x.shape[1] <= place(o, j, c))

    taken = _stage(scope, lambda o, j, c: element(x, o, _nearest(place(o, j, c), x), c))
    return [taken, te.compute(scope.shape, is_outside, "outside", "check")]


def concatenate(first: te.Tensor, second: te.Tensor, scope: Scope) -> Outputs:
    def joined(o: Expr, j: Expr, c: Expr) -> Expr:
        early = element(first, o, _nearest(j, first), c)
        late = element(second, o, _nearest(j - first.shape[1], second), c)
        return select(j < first.shape[1], early, late)

    return [_stage(scope, joined)]


def correlate(x: te.Tensor, weights: te.Tensor, scope: Scope) -> Outputs:
    """Only the places of `x` from the scalar `first` up to `stop` count."""
    first, stop, result = (
        scope.scalar("first", "int64"),
        scope.scalar("stop", "int64"),
        scope.result,
    )
    total = run_type(result, result) if is_float(result) else f"uint{64 if '64' in result else 32}"

    def taps(o: Expr, j: Expr, c: Expr) -> Values:
        k = below(weights.shape[1])
        factors = (widen(each) for each in (element(x, o, j + k, c), element(weights, o, k, c)))
        product = cast(total, maps.multiply(*factors, result))
        return SUM([select(tirx.And(first <= j + k, j + k < stop), product, like(product, 0))], k)

    sums = te.compute(scope.shape, taps, "taps", "taps")
    return [_stage(scope, lambda o, j, c: cast(result, sums(o, j, c)))]
