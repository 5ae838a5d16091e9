"""Counts over the middle axis of `x`, into the scalar `bins` bins. Bin -1 is not counted."""

from __future__ import annotations

from collections.abc import Callable

from tvm import te, tirx

from .scalars import Expr, bits, cast, dtype_of, like, lines, select, widen, working

Outputs = list[te.Tensor]


def _counts(dtype: str, bin_of: Callable[[Expr, Expr], Expr]) -> Outputs:
    x, bins = lines(dtype), te.var("bins", "int32")
    outer, n, inner = x.shape
    found = te.compute(x.shape, lambda o, j, c: bin_of(x(o, j, c), bins), "bin", "bin")
    j = te.reduce_axis((tirx.const(0, "int64"), n), "j")

    def count(o: Expr, c: Expr, b: Expr) -> Expr:
        return te.sum(cast("int64", tirx.EQ(found(o, j, c), cast("int32", b))), j)

    return [te.compute([outer, inner, bins], count, "out", "histogram")]


def bincount(dtype: str, result: str) -> Outputs:
    def bin_of(value: Expr, bins: Expr) -> Expr:
        wide = cast("uint64" if bits(dtype) == 64 else "uint32", value)
        return select(wide < cast(dtype_of(wide), bins), cast("int32", value), like(bins, -1))

    return _counts(dtype, bin_of)


def byte_histogram(dtype: str, result: str) -> Outputs:
    """A byte has few values, so `table` simply lists each one's bin."""
    table = te.placeholder([256], "int32", "table")
    return _counts(dtype, lambda value, bins: table(cast("int32", value)))


def histogram(dtype: str, result: str) -> Outputs:
    """Equal bins between `low` and `high`, with the last one closed.

    Scaling finds the bin. Only within `margin` (in bins) of an edge can rounding have misled it,
    by one bin at most, and there the table `edges` decides. `below` and `above` are the bins of
    values outside the range.
    """
    real = working(result)
    low, high, scale, margin = (te.var(name, real) for name in ("low", "high", "scale", "margin"))

    def bin_of(raw: Expr, bins: Expr) -> Expr:
        edges = te.placeholder([bins + 1], real, "edges")
        value = cast(real, widen(raw))
        not_low, not_high = value >= low, value <= high
        too_small, too_large = value < low, value > high
        if dtype in ("int64", "uint64"):  # they round as floats, so the range is tested before
            too_small |= raw < te.var("first", dtype)
            too_large |= raw > te.var("last", dtype)
            not_low, not_high = ~too_small, ~too_large
        inside = not_low & not_high
        place = select(inside, (value - low) * scale, like(low, 0.5))
        guess = tirx.min(cast("int32", place), bins - 1)
        fraction = place - cast(real, guess)
        doubtful = (fraction <= margin) | (fraction >= like(low, 1) - margin)
        too_high = cast("int32", value < edges(guess))
        too_low = cast("int32", (value >= edges(guess + 1)) & (guess < bins - 1))
        exact = tirx.if_then_else(doubtful, guess - too_high + too_low, guess)
        above = select(too_large, te.var("above", "int32"), like(bins, -1))
        return select(inside, exact, select(too_small, te.var("below", "int32"), above))

    return _counts(dtype, bin_of)
