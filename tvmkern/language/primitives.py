"""The primitives: the few things that a graph can compute, and what the caller must know of each.

What one computes is its tensor expression, a function of the same name in `expressions`.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Kind = Literal["map", "reduce", "scan", "window", "count"]


@dataclass(frozen=True)
class Primitive:
    name: str
    kind: Kind
    flops: int = 1
    """Nominal operations for each element."""
    arity: int = 1
    results: tuple[Literal["input", "result"], ...] = ("result",)
    """Whose dtype each of its results has."""
    skips_nan: bool = False
    position_of: str = ""
    """For one that finds where an extreme lies, the reduction that gives that extreme."""
    parts: tuple[str, ...] = ()
    """For two windows in one, those two."""
    adds: bool = False
    """Whether it adds elements up, so that a float result's rounding depends on their order."""

    def result_types(self, dtype: str, result: str) -> tuple[str, ...]:
        return tuple(dtype if source == "input" else result for source in self.results)


def _maps(names: str, arity: int, flops: int = 1) -> list[Primitive]:
    return [Primitive(name, "map", flops, arity) for name in names.split()]


_THERE_AND_BACK = ("moving_min", "moving_max")

PRIMITIVES = {
    each.name: each
    for each in (
        *_maps("convert", 1, flops=0),
        *_maps("negative absolute invert isnan sqrt halve", 1),
        *_maps("exp log", 1, flops=20),
        *_maps("add subtract multiply divide minimum maximum fmin fmax", 2),
        *_maps("equal less less_equal bitwise_and bitwise_or", 2),
        *_maps("distance relative_spread keep_gaps", 2),
        *_maps("saturating_add saturating_sub", 2, flops=2),
        *_maps("where", 3),
        Primitive("sum", "reduce", adds=True),
        Primitive("nansum", "reduce", 2, skips_nan=True, adds=True),
        Primitive("mean", "reduce", adds=True),
        Primitive("nanmean", "reduce", 3, skips_nan=True, adds=True),
        Primitive("var", "reduce", 5, adds=True),
        Primitive("nanvar", "reduce", 7, skips_nan=True, adds=True),
        Primitive("min", "reduce"),
        Primitive("max", "reduce"),
        Primitive("nanmin", "reduce", 2, skips_nan=True),
        Primitive("nanmax", "reduce", 2, skips_nan=True),
        Primitive("minmax", "reduce", 2, results=("result", "result")),
        Primitive("argmin", "reduce", 2, position_of="min"),
        Primitive("argmax", "reduce", 2, position_of="max"),
        Primitive("nanargmin", "reduce", 3, skips_nan=True, position_of="nanmin"),
        Primitive("nanargmax", "reduce", 3, skips_nan=True, position_of="nanmax"),
        Primitive("count_nonzero", "reduce", 2),
        Primitive("stats", "reduce", 7, results=("input", "input", "result", "result"), adds=True),
        Primitive("cumsum", "scan", adds=True),
        Primitive("moving_min", "window", 3),
        Primitive("moving_max", "window", 3),
        Primitive("moving_mean", "window", 4, adds=True),
        Primitive("opening", "window", 6, parts=_THERE_AND_BACK),
        Primitive("closing", "window", 6, parts=_THERE_AND_BACK[::-1]),
        Primitive("nanopening", "window", 6, parts=_THERE_AND_BACK, skips_nan=True),
        Primitive("nanclosing", "window", 6, parts=_THERE_AND_BACK[::-1], skips_nan=True),
        Primitive("bincount", "count"),
        Primitive("byte_histogram", "count"),
        Primitive("histogram", "count", 6),
    )
}
