"""Several neighbouring windows at once, for a minimum or maximum."""

from __future__ import annotations

from collections.abc import Callable

from .kernel import Cells, KernelBuilder
from .values import Expr, const, dtype_of, smaller

Value = list[Expr]
"""A term, in one register or several."""


def neighbouring_windows(
    k: KernelBuilder,
    count: int,
    radius: Expr,
    read: Callable[[Expr], Value],
    join: Callable[..., Value],
    wanted: Expr | None = None,
) -> list[Value]:
    """Those that start at the offsets 0 to `count` - 1. `count` is odd, and at most the window.

    Each is a suffix of the first `count` terms, a middle that all share, and a prefix of the terms
    after that (van Herk's method). If fewer are `wanted`, nothing past those is read.
    """
    dtype, reach = dtype_of(radius), k.let(2 * radius)
    *others, last = (read(const(i, dtype)) for i in range(count))
    suffixes = [last]
    for term in reversed(others):
        suffixes.insert(0, join(term, suffixes[0]))
    middle = Cells(k, last)
    with k.loop(const(count, dtype), reach, 2) as offset:
        middle.set(join(middle.get(), read(offset), read(offset + 1)))
    prefix = middle.get()
    found = [join(suffixes[0], prefix)]
    ends = [
        read(reach + (i if wanted is None else smaller(wanted - 1, i))) for i in range(1, count)
    ]
    for suffix, end in zip(suffixes[1:], ends, strict=True):
        prefix = join(prefix, end)
        found.append(join(suffix, prefix))
    return found
