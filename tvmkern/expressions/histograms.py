"""Counts over the middle axis of `x`, into the scalar `bins` bins. Bin -1 is not counted."""

from __future__ import annotations

from collections.abc import Callable

from tvm import te, tirx

from .reducers import below
from .scalars import Expr, bits, cast, dtype_of, element_type, like, select, widen, working
from .scope import Outputs, Scope


def _counts(x: te.Tensor, scope: Scope, bin_of: Callable[[Expr, Expr], Expr]) -> Outputs:
    bins = scope.scalar("bins", "int32")
    outer, n, inner = x.shape
    found = te.compute(x.shape, lambda o, j, c: bin_of(x(o, j, c), bins), "bin", "bin")
    j = below(n)

    def count(o: Expr, c: Expr, b: Expr) -> Expr:
        return te.sum(cast("int64", tirx.EQ(found(o, j, c), cast("int32", b))), j)

    return [te.compute([outer, inner, bins], count, scope.names[0], "histogram")]


def bincount(x: te.Tensor, scope: Scope) -> Outputs:
    def bin_of(value: Expr, bins: Expr) -> Expr:
        wide = cast("uint64" if bits(dtype_of(value)) == 64 else "uint32", value)
        return select(wide < cast(dtype_of(wide), bins), cast("int32", value), like(bins, -1))

    return _counts(x, scope, bin_of)


def byte_histogram(x: te.Tensor, scope: Scope) -> Outputs:
    """A byte has few values, so `table` simply lists each one's bin."""
    table = te.placeholder([256], "int32", "table")
    return _counts(x, scope, lambda value, bins: table(cast("int32", value)))


def histogram(x: te.Tensor, scope: Scope) -> Outputs:
    """Equal bins between `low` and `high`, with the last one closed.

    Scaling finds the bin. Only within `margin` (in bins) of an edge can rounding have misled it,
    by one bin at most, and there the table `edges` decides. `below` and `above` are the bins of
    values outside the range.
    """
    dtype, real = element_type(x), working(scope.result)
    low, high, scale, margin = (
        scope.scalar(name, real) for name in ("low", "high", "scale", "margin")
    )

    def bin_of(raw: Expr, bins: Expr) -> Expr:
        edges = te.placeholder([bins + 1], real, "edges")
        value = cast(real, widen(raw))
        # What lies outside the range, and NaN, is placed on an outer edge.
        place, zero, end = (value - low) * scale, like(low, 0), cast(real, bins)
        place = select(place > zero, place, zero)
        place = select(place < end, place, end)
        guess = cast("int32", place)
        fraction = place - cast(real, guess)
        doubtful = (fraction <= margin) | (fraction >= like(low, 1) - margin)

        near = tirx.min(guess, bins - 1)
        too_high = cast("int32", value < edges(near))
        too_low = cast("int32", (value >= edges(near + 1)) & (near < bins - 1))
        too_small, too_large = value < low, value > high
        if dtype in ("int64", "uint64"):  # they round as floats, so the range is tested before
            too_small |= raw < scope.scalar("first", dtype)
            too_large |= raw > scope.scalar("last", dtype)
        exact = select(tirx.isnan(value), like(bins, -1), near - too_high + too_low)
        exact = select(too_large, scope.scalar("above", "int32"), exact)
        return tirx.if_then_else(
            doubtful, select(too_small, scope.scalar("below", "int32"), exact), guess
        )

    return _counts(x, scope, bin_of)
