"""Counts over the middle axis of `x`, into the scalar `bins` bins. Bin -1 is not counted.

With `weights`, a bin has the sum of its elements' weights, in the dtype of the row's detail.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from tvm import te, tirx

from .cells import cell_of, distance_key
from .reducers import below
from .scalars import (
    Expr,
    bits,
    cast,
    dtype_of,
    element_type,
    is_float,
    like,
    select,
    widen,
    working,
)
from .scope import Outputs, Scope

Weights: TypeAlias = "te.Tensor | None"


def _counts(
    x: te.Tensor, scope: Scope, bin_of: Callable[[Expr, Expr], Expr], weights: Weights = None
) -> Outputs:
    bins = scope.scalar("bins", "int32")
    found = te.compute(x.shape, lambda o, j, c: bin_of(x(o, j, c), bins), "bin", "bin")
    return _totals(found, scope, weights)


def _totals(found: te.Tensor, scope: Scope, weights: Weights) -> Outputs:
    (outer, n, inner), bins = found.shape, scope.scalar("bins", "int32")
    j = below(n)
    if weights is not None:
        terms = te.compute(
            found.shape, lambda o, j, c: cast(scope.detail, weights(o, j, c)), "weight", "weight"
        )

    def total(o: Expr, c: Expr, b: Expr) -> Expr:
        is_in_bin = tirx.EQ(found(o, j, c), cast("int32", b))
        if weights is None:
            return te.sum(cast("int64", is_in_bin), j)
        return te.sum(select(is_in_bin, terms(o, j, c), tirx.const(0, scope.detail)), j)

    return [te.compute([outer, inner, bins], total, scope.names[0], "histogram")]


def bincount(x: te.Tensor, scope: Scope, weights: Weights = None) -> Outputs:
    def bin_of(value: Expr, bins: Expr) -> Expr:
        wide = cast("uint64" if bits(dtype_of(value)) == 64 else "uint32", value)
        return select(wide < cast(dtype_of(wide), bins), cast("int32", value), like(bins, -1))

    return _counts(x, scope, bin_of, weights)


def byte_histogram(x: te.Tensor, scope: Scope, weights: Weights = None) -> Outputs:
    """A byte has few values, so `table` simply lists each one's bin."""
    table = te.placeholder([256], "int32", "table")
    return _counts(x, scope, lambda value, bins: table(cast("int32", value)), weights)


def histogram(x: te.Tensor, scope: Scope, weights: Weights = None) -> Outputs:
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

    return _counts(x, scope, bin_of, weights)


def edge_histogram(x: te.Tensor, scope: Scope, weights: Weights = None) -> Outputs:
    """Bins of any widths between `low` and `high`, with the last one closed.

    A value's bin is the number of `edges` at or below it; that sorted table leaves out the outer
    two. The table `cells` tells how many lie before the value's cell, and no cell has more than
    `span`, so only that many are compared.
    """
    real = scope.result
    low, high = (scope.scalar(name, real) for name in ("low", "high"))
    origin = scope.scalar("origin", "float64" if real == "float64" else "float32")
    bins, span, first_key, shift, last_cell = (
        scope.scalar(name, "int32") for name in ("bins", "span", "first_key", "shift", "last_cell")
    )
    cells = te.placeholder([last_cell + 1], "int32", "cells")
    edges, k = te.placeholder([bins + span], real, "edges"), below(cast("int64", span))

    def value(*place: Expr) -> Expr:
        return cast(real, widen(x(*place)))

    def before_cell(o: Expr, j: Expr, c: Expr) -> Expr:
        return cells(cell_of(distance_key(value(o, j, c), origin), first_key, shift, last_cell))

    def within_cell(o: Expr, j: Expr, c: Expr) -> Expr:
        edge = edges(start(o, j, c) + cast("int32", k.var))
        return te.sum(cast("int32", tirx.LE(edge, value(o, j, c))), k)

    def bin_of(o: Expr, j: Expr, c: Expr) -> Expr:
        own, found = value(o, j, c), tirx.min(start(o, j, c) + passed(o, j, c), bins - 1)
        found = select(own < low, scope.scalar("below", "int32"), found)
        found = select(own > high, scope.scalar("above", "int32"), found)
        return select(tirx.isnan(own), like(bins, -1), found) if is_float(real) else found

    start = te.compute(x.shape, before_cell, "start", "start")
    passed = te.compute(x.shape, within_cell, "search", "search")
    return _totals(te.compute(x.shape, bin_of, "bin", "bin"), scope, weights)
