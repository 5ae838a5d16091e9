"""The index arithmetic that strips and bands share.

They count in 32 bits and never test a load. An index outside the array is moved to its last
element, and whatever was read beyond a line's ends is clipped afterwards.
"""

from __future__ import annotations

from collections.abc import Callable

from ...builder.formula import INNER, OUTER, Formula, N, least
from ...builder.values import Expr, cast, smaller
from ..lines import GROUP
from ..workgroup import Workgroup

COUNTABLE = (OUTER * N * INNER < 2**32) & (N * INNER < 2**31 - 2**20)


def within(k: Workgroup, index: Expr, count: Formula) -> Expr:
    """An unsigned index that may have wrapped, kept below `count`."""
    return cast("int64", smaller(index, k.size(count - 1, "uint32")))


def best_crew(threads: int, cost: Callable[[int], Formula]) -> Formula:
    """The size of equal crews, in whole groups of threads, at which `cost` is least."""
    sizes = {threads // count // GROUP * GROUP for count in range(1, threads // GROUP + 1)}
    return least(*(cost(size) * threads + size - 1 for size in sorted(sizes))) % threads + 1
