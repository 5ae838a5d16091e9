"""The primitives: the few things that a graph can compute, and what the caller must know of each.

What one computes is its tensor expression, a function of the same name in `expressions`.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

Kind = Literal["map", "view", "gather", "reduce", "scan", "window", "taps", "rank", "count"]
Combiner = Literal["sum", "mean", "moments", "least", "greatest", "first_least", "first_greatest"]


@dataclass(frozen=True)
class Primitive:
    name: str
    kind: Kind
    flops: int = 1
    """Nominal operations for each element."""
    arity: int = 1
    results: tuple[Literal["input", "result"], ...] = ("result",)
    """Whose dtype each of its results has."""
    combiners: tuple[Combiner, ...] = ()
    """For each result of a reduction or scan, how those for two parts of a slice are merged."""
    skips_nan: bool = False
    position_of: str = ""
    """For one that finds where an extreme lies, the reduction that gives that extreme."""
    parts: tuple[str, ...] = ()
    """For two windows in one, those two."""
    adds: bool = False
    """Whether it adds elements up, so that a float result's rounding depends on their order."""
    family: str = ""
    """That of its templates, if those are not its kind's. Such a primitive is never fused."""

    def checks(self, dtype: str) -> bool:
        """Whether its expression can find fault with an index, or with elements of that type."""
        is_search = bool(self.position_of) and self.skips_nan
        is_strict = self.kind == "window" and not self.skips_nan
        return self.name == "take" or ((is_search or is_strict) and "float" in dtype)

    def result_types(self, dtype: str, result: str) -> tuple[str, ...]:
        return tuple(dtype if source == "input" else result for source in self.results)


def _maps(names: str, arity: int, flops: int = 1) -> list[Primitive]:
    return [Primitive(name, "map", flops, arity) for name in names.split()]


def _reduction(name: str, flops: int, *combiners: Combiner, **facts: Any) -> Primitive:
    return Primitive(name, "reduce", flops, combiners=combiners, **facts)


_THERE_AND_BACK = ("moving_min", "moving_max")

PRIMITIVES = {
    each.name: each
    for each in (
        *_maps("convert", 1, flops=0),
        *_maps("negative absolute invert isnan sqrt halve", 1),
        *_maps("sign signbit floor ceil trunc rint", 1),
        *_maps("exp exp2 expm1 log log2 log10 log1p sin cos tanh", 1, flops=20),
        *_maps("arctan2 hypot", 2, flops=20),
        *_maps("power scalar_power", 2, flops=60),
        *_maps("floor_divide remainder fmod", 2, flops=10),
        *_maps("add subtract multiply divide minimum maximum fmin fmax", 2),
        *_maps("equal less less_equal bitwise_and bitwise_or bitwise_xor", 2),
        *_maps("left_shift right_shift copysign", 2),
        *_maps("distance relative_spread keep_gaps", 2),
        *_maps("saturating_add saturating_sub", 2, flops=2),
        *_maps("where", 3),
        _reduction("sum", 1, "sum", adds=True),
        _reduction("nansum", 2, "sum", skips_nan=True, adds=True),
        _reduction("mean", 1, "mean", adds=True),
        _reduction("nanmean", 3, "mean", skips_nan=True, adds=True),
        _reduction("var", 5, "moments", adds=True),
        _reduction("nanvar", 7, "moments", skips_nan=True, adds=True),
        _reduction("min", 1, "least"),
        _reduction("max", 1, "greatest"),
        _reduction("nanmin", 2, "least", skips_nan=True),
        _reduction("nanmax", 2, "greatest", skips_nan=True),
        _reduction("minmax", 2, "least", "greatest", results=("result", "result")),
        _reduction("argmin", 2, "first_least", position_of="min"),
        _reduction("argmax", 2, "first_greatest", position_of="max"),
        _reduction("nanargmin", 3, "first_least", skips_nan=True, position_of="nanmin"),
        _reduction("nanargmax", 3, "first_greatest", skips_nan=True, position_of="nanmax"),
        _reduction("count_nonzero", 2, "sum"),
        _reduction("nancount", 2, "sum", skips_nan=True),
        _reduction(
            "stats",
            7,
            "least",
            "greatest",
            "mean",
            "moments",
            results=("input", "input", "result", "result"),
            adds=True,
        ),
        Primitive("cumsum", "scan", combiners=("sum",), adds=True),
        Primitive("cummin", "scan", combiners=("least",)),
        Primitive("cummax", "scan", combiners=("greatest",)),
        Primitive("nancummin", "scan", combiners=("least",), skips_nan=True),
        Primitive("nancummax", "scan", combiners=("greatest",), skips_nan=True),
        Primitive("slice", "view", 0),
        Primitive("repeat", "view", 0),
        Primitive("bits", "view", 0),
        Primitive("positions", "gather", 0, arity=0),
        Primitive("take", "gather", 0, arity=2),
        Primitive("concatenate", "gather", 0, arity=2),
        Primitive("correlate", "taps", 2, arity=2, adds=True),
        Primitive("rank", "rank", 50, arity=2, results=("result", "result")),
        Primitive("nanrank", "rank", 50, arity=2, results=("result", "result"), skips_nan=True),
        Primitive("moving_min", "window", 3),
        Primitive("moving_max", "window", 3),
        Primitive("moving_mean", "window", 4, adds=True),
        Primitive("moving_median", "window", 30, family="median"),
        Primitive("opening", "window", 6, parts=_THERE_AND_BACK),
        Primitive("closing", "window", 6, parts=_THERE_AND_BACK[::-1]),
        Primitive("nanopening", "window", 6, parts=_THERE_AND_BACK, skips_nan=True),
        Primitive("nanclosing", "window", 6, parts=_THERE_AND_BACK[::-1], skips_nan=True),
        *(Primitive(f"box_{op}", "window", 6, family="box") for op in ("min", "max")),
        *(Primitive(f"box_{op}", "window", 12, family="box") for op in ("opening", "closing")),
        Primitive("bincount", "count"),
        Primitive("byte_histogram", "count"),
        Primitive("histogram", "count", 6),
        Primitive("edge_histogram", "count", 6),
    )
}
